#include "base/json.h"
#include "capi/handles.h"
#include "engine/view.h"

namespace kaiso::storage {
namespace {

Status ListTables(Lsm& lsm, std::string* reply) {
  std::vector<rocksdb::LiveFileMetaData> tables;
  lsm.db().GetLiveFilesMetaData(&tables);
  Json list = Json::array();
  for (const auto& table : tables) {
    list.push_back({{"name", table.relative_filename}, {"bytes", table.size}, {"level", table.level}});
  }
  *reply = Dump(list);
  return Status::OK();
}

// Keys are any bytes, so they come in hex.
Status CompactRange(Lsm& lsm, const Json& argument) {
  std::string start;
  std::string end;
  if (!rocksdb::Slice(argument.at("start").get<std::string>()).DecodeHex(&start) ||
      !rocksdb::Slice(argument.at("end").get<std::string>()).DecodeHex(&end)) {
    return Status::InvalidArgument("a range's keys must be in hex");
  }
  return lsm.Compact({.start = start, .end = end});
}

Status Run(kaiso_instance& instance, std::string_view command, const Json& argument, std::string* reply) {
  if (command == "tables") return ListTables(*instance.lsm, reply);
  if (command == "verify_table") return VerifyTable(*instance.lsm, argument.get<std::string>());
  if (command == "flush") return instance.lsm->Flush();
  if (command == "compact") return instance.lsm->Compact();
  if (command == "compact_range") return CompactRange(*instance.lsm, argument);
  if (command == "wait_for_compactions") return instance.lsm->WaitForCompactions();
  if (command != "checkpoint") return Status::InvalidArgument(std::format("unknown command {}", command));
  if (instance.owner->node == nullptr) return NotForBaselines();
  return instance.owner->node->instances().Checkpoint(instance.label, *instance.lsm, argument.get<std::string>());
}

}  // namespace
}  // namespace kaiso::storage

using namespace kaiso::storage;

kaiso_result kaiso_instance_call(kaiso_instance* instance, kaiso_bytes command, kaiso_bytes arguments) {
  return Guarded([&](std::string* reply) {
    return ParseJson(ViewOf(arguments), ViewOf(command),
                     [&](const Json& argument) { return Run(*instance, ViewOf(command), argument, reply); });
  });
}
