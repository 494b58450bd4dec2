#include "capi/handles.h"

#include <algorithm>
#include <cstdlib>

namespace kaiso::storage {

kaiso_code CodeOf(const Status& status) {
  if (status.ok()) return KAISO_OK;
  if (status.IsNotFound()) return KAISO_NOT_FOUND;
  if (status.IsInvalidArgument() || status.IsNotSupported()) return KAISO_INVALID;
  if (status.IsNoSpace()) return KAISO_NO_SPACE;
  if (status.IsCorruption()) return KAISO_CORRUPT;
  return status.IsBusy() ? KAISO_BUSY : KAISO_IO_ERROR;
}

kaiso_result ResultOf(const Status& status, std::string_view data) {
  const std::string message = status.ok() ? "" : MessageOf(status);
  if (!status.ok()) data = message;
  if (data.empty()) return {CodeOf(status), nullptr, 0};
  auto* copy = static_cast<char*>(std::malloc(data.size()));
  if (copy == nullptr) return {KAISO_IO_ERROR, nullptr, 0};
  std::ranges::copy(data, copy);
  return {CodeOf(status), copy, data.size()};
}

}  // namespace kaiso::storage

using namespace kaiso::storage;

kaiso_result kaiso_node_open(kaiso_bytes config, kaiso_node** node) {
  return Guarded([&](std::string*) {
    NodeConfig parsed;
    KAISO_RETURN_IF_ERROR(ParseNodeConfig(ViewOf(config), &parsed));
    auto opened = std::make_unique<kaiso_node>();
    KAISO_RETURN_IF_ERROR(parsed.baseline.empty() ? Node::Open(System::Real(), parsed, &opened->node)
                                                  : Baseline::Open(parsed, &opened->baseline));
    *node = opened.release();
    return Status::OK();
  });
}

void kaiso_node_close(kaiso_node* node) { delete node; }

kaiso_result kaiso_node_put_record(kaiso_node* node, kaiso_bytes name, kaiso_bytes content) {
  return Guarded([&](std::string*) {
    return node->node ? node->node->PutRecord(std::string(ViewOf(name)), ViewOf(content)) : NotForBaselines();
  });
}

kaiso_result kaiso_node_get_record(kaiso_node* node, kaiso_bytes name) {
  return Guarded([&](std::string* content) {
    return node->node ? node->node->GetRecord(std::string(ViewOf(name)), content) : NotForBaselines();
  });
}

kaiso_result kaiso_instance_open(kaiso_node* node, kaiso_bytes label, kaiso_if_absent if_absent,
                                 kaiso_instance** instance) {
  return Guarded([&](std::string*) {
    auto opened = std::make_unique<kaiso_instance>(node, std::string(ViewOf(label)));
    static_assert(KAISO_CREATE_VLOG == static_cast<int>(Instances::IfAbsent::kCreateVlog));
    if (node->node == nullptr && if_absent == KAISO_CREATE_VLOG)
      return Status::InvalidArgument("a baseline is plain RocksDB");
    KAISO_RETURN_IF_ERROR(
        node->node
            ? node->node->instances().Open(opened->label, static_cast<Instances::IfAbsent>(if_absent), &opened->engine)
            : node->baseline->OpenInstance(opened->label, if_absent != KAISO_FAIL, &opened->engine));
    *instance = opened.release();
    return Status::OK();
  });
}

void kaiso_instance_close(kaiso_instance* instance) { delete instance; }
