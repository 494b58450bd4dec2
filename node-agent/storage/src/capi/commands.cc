#include "capi/handles.h"
#include "tune/json_forms.h"

namespace kaiso::storage {
namespace {

Status Unknown(std::string_view command) { return Status::InvalidArgument(std::format("unknown command {}", command)); }

Status Reply(std::string json, std::string* reply) {
  *reply = std::move(json);
  return Status::OK();
}

std::string Drain(Events& events) {
  constexpr std::array<std::string_view, 3> kSeverityNames{"info", "warn", "error"};
  Json json = Json::array();
  for (const Event& event : events.Drain()) {
    json.push_back({{"level", kSeverityNames[static_cast<size_t>(event.severity)]}, {"message", event.message}});
  }
  return Dump(json);
}

Status Run(Node& node, std::string_view command, const Json& argument, std::string* reply) {
  if (command == "report") return Reply(node.Report(), reply);
  if (command == "drain_events") return Reply(Drain(node.tiers().events()), reply);
  if (command == "instances") return Reply(Dump(node.instances().Labels()), reply);
  if (command == "drop_instance") return node.instances().Drop(argument.get<std::string>());
  if (command == "join_cluster") return node.JoinCluster(argument.get<std::string>());
  if (command == "profile") return node.Profile(argument.get<std::string>());
  if (command == "settle") return node.Settle();
  if (command == "set_keyspace") return node.instances().SetKeyspace(argument.at("label"), argument.at("keyspace"));
  if (command == "lost_instances") return Reply(Dump(node.instances().OnFailedDevices()), reply);
  if (command == "add_device") return node.AddDevice(argument.at("tier"), argument.at("path"), argument.at("capacity"));
  if (command == "resize_device") return node.devices().Resize(argument.at("device"), argument.at("capacity"));
  if (command == "drain_device") return node.devices().Drain(argument.get<std::string>());
  if (command == "undrain_device") return node.devices().Undrain(argument.get<std::string>());
  if (command == "remove_device") return node.devices().Remove(argument.get<std::string>());
  if (command == "health") {
    const Health health = node.health();
    return Reply(Dump({{"problem", health.problem}, {"full", health.full}}), reply);
  }
  if (command == "identity") {
    const Identity identity = node.identity();
    return Reply(Dump({{"nodeId", identity.node_id}, {"clusterId", identity.cluster_id}}), reply);
  }
  if (command == "apply_scheme") {
    Scheme scheme;
    KAISO_RETURN_IF_ERROR(ParseScheme(argument, node.tiers().tiers(), &scheme));
    return node.ApplyScheme(scheme);
  }
  if (command == "set_starting") {
    node.SetStarting(argument.get<bool>());
    return Status::OK();
  }
  if (command == "set_read_combining") {
    node.values().reads().SetCombining(argument.get<bool>());
    return Status::OK();
  }
  if (command == "set_model_delays") {
    for (const auto& device : node.tiers().devices()) {
      if (device->model != nullptr) device->model->SetDelays(argument.get<bool>());
    }
    return Status::OK();
  }
  return Unknown(command);
}

Status Run(Baseline& baseline, std::string_view command, const Json& argument, std::string* reply) {
  if (command == "report") return Reply(baseline.Report(), reply);
  if (command == "drain_events") return Reply(Drain(baseline.events()), reply);
  if (command == "settle") return Status::OK();  // Its files never move.
  if (command != "set_model_delays") return NotForBaselines();
  baseline.SetModelDelays(argument.get<bool>());
  return Status::OK();
}

}  // namespace
}  // namespace kaiso::storage

using namespace kaiso::storage;

kaiso_result kaiso_node_call(kaiso_node* node, kaiso_bytes command, kaiso_bytes arguments) {
  return Guarded([&](std::string* reply) {
    return ParseJson(ViewOf(arguments), ViewOf(command), [&](const Json& argument) {
      return node->node ? Run(*node->node, ViewOf(command), argument, reply)
                        : Run(*node->baseline, ViewOf(command), argument, reply);
    });
  });
}
