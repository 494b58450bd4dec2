#include "base/json.h"
#include "capi/handles.h"

namespace kaiso::storage {
namespace {

Status ListTables(Engine& engine, std::string* reply) {
  Json list = Json::array();
  for (const auto& table : engine.Tables()) {
    list.push_back({{"name", table.name}, {"bytes", table.bytes}, {"level", table.level}});
  }
  *reply = Dump(list);
  return Status::OK();
}

// Keys are any bytes, so they come in hex.
Status CompactRange(Engine& engine, const Json& argument) {
  std::string start;
  std::string end;
  if (!rocksdb::Slice(argument.at("start").get<std::string>()).DecodeHex(&start) ||
      !rocksdb::Slice(argument.at("end").get<std::string>()).DecodeHex(&end)) {
    return Status::InvalidArgument("a range's keys must be in hex");
  }
  return engine.Compact({.start = start, .end = end});
}

Status Run(kaiso_instance& instance, std::string_view command, const Json& argument, std::string* reply) {
  if (command == "tables") return ListTables(*instance.engine, reply);
  if (command == "verify_table") return instance.engine->VerifyTable(argument.get<std::string>());
  if (command == "flush") return instance.engine->Flush();
  if (command == "compact") return instance.engine->Compact();
  if (command == "compact_range") return CompactRange(*instance.engine, argument);
  if (command == "wait_for_compactions") return instance.engine->WaitForCompactions();
  if (command != "checkpoint") return Status::InvalidArgument(std::format("unknown command {}", command));
  if (instance.owner->node == nullptr) return NotForBaselines();
  return instance.owner->node->instances().Checkpoint(instance.label, *instance.engine, argument.get<std::string>());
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
