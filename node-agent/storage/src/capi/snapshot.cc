#include "base/json.h"
#include "capi/handles.h"

struct kaiso_export {
  kaiso::storage::Export pinned;
};

struct kaiso_import {
  std::unique_ptr<kaiso::storage::Instances::Import> import;
};

namespace kaiso::storage {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CheckpointFile, name, bytes, level)
}  // namespace kaiso::storage

using namespace kaiso::storage;

kaiso_result kaiso_export_open(kaiso_instance* instance, kaiso_export** out) {
  return Guarded([&](std::string* files) {
    if (instance->owner->node == nullptr) return NotForBaselines();
    auto opened = std::make_unique<kaiso_export>();
    KAISO_RETURN_IF_ERROR(
        instance->owner->node->instances().BeginExport(instance->label, *instance->engine, &opened->pinned));
    *files = Dump(opened->pinned.files());
    *out = opened.release();
    return Status::OK();
  });
}

kaiso_result kaiso_export_read(kaiso_export* out, char* bytes, size_t size) {
  return Guarded([&](std::string*) { return out->pinned.Read({bytes, size}); });
}

void kaiso_export_close(kaiso_export* out) { delete out; }

kaiso_result kaiso_import_open(kaiso_node* node, kaiso_bytes label, kaiso_bytes files, kaiso_import** in) {
  return Guarded([&](std::string*) {
    if (node->node == nullptr) return NotForBaselines();
    return ParseJson(ViewOf(files), "the snapshot's list of files", [&](const Json& list) {
      auto opened = std::make_unique<kaiso_import>();
      KAISO_RETURN_IF_ERROR(node->node->instances().BeginImport(
          std::string(ViewOf(label)), list.get<std::vector<CheckpointFile>>(), &opened->import));
      *in = opened.release();
      return Status::OK();
    });
  });
}

kaiso_result kaiso_import_write(kaiso_import* in, kaiso_bytes bytes) {
  return Guarded([&](std::string*) { return in->import->Write(ViewOf(bytes)); });
}

kaiso_result kaiso_import_finish(kaiso_import* in) {
  return Guarded([&](std::string*) { return in->import->Finish(); });
}

void kaiso_import_close(kaiso_import* in) { delete in; }
