#pragma once

#include <filesystem>
#include <format>

#include "fault/fault_system.h"
#include "fault/inspect.h"
#include "log/commit_log.h"

namespace kaiso::storage {

// A node as an agent has it: unlogged instances, a commit log and a record. The tiers "fast" and "slow" each have a
// second folder, which the config lists only if `devices` is 2.
class DeviceRig {
 public:
  explicit DeviceRig(int devices = 1, DriverKind fast = DriverKind::kPmem)
      : rig({{.name = "fast", .capacity_bytes = 8 * kMiB, .driver = fast, .devices = devices},
             {.name = "slow", .capacity_bytes = 8 * kMiB, .devices = devices}},
            system) {
    rig.config.engine.unlogged = true;
    for (TierConfig& tier : rig.config.tiers) {
      std::filesystem::create_directory(Path(tier.name, 1));
      for (DeviceConfig& device : tier.devices) device.path = std::filesystem::canonical(device.path);
    }
  }

  ~DeviceRig() { system.Heal(); }

  Status Open() {
    Close();
    KAISO_RETURN_IF_ERROR(rig.Open());
    KAISO_RETURN_IF_ERROR(CommitLog::Open(rig.node->tiers(), kMiB, &log));
    replayed.clear();
    for (std::optional<CommitLog::Record> record;; replayed.emplace_back(record->bytes)) {
      KAISO_RETURN_IF_ERROR(log->Next(&record));
      if (!record) return Status::OK();
    }
  }

  void Close() {
    log.reset();
    rig.Close();
  }

  // Adds a table, a record of the log, and a version of the node's record.
  Status Write(size_t record_bytes = 100) {
    const int first = static_cast<int>(contents.size());
    Contents written;
    KAISO_RETURN_IF_ERROR(Load(*rig.db, first, first + 20, &written));
    KAISO_RETURN_IF_ERROR(rig.db->Flush());
    contents.merge(written);
    CommitLog::Place place;
    KAISO_RETURN_IF_ERROR(log->Append(ValueOf(appended.size(), record_bytes), Claim::kOrdinary, &place));
    appended.push_back(ValueOf(appended.size(), record_bytes));
    KAISO_RETURN_IF_ERROR(rig.node->PutRecord("count", std::to_string(appended.size())));
    recorded = appended.size();
    return Status::OK();
  }

  Status Settle() {
    KAISO_RETURN_IF_ERROR(rig.node->Settle());
    return log->Evacuate({});
  }

  // Reopens the node, and says what it has lost of all that was acknowledged.
  std::string FindLoss() {
    if (const Status opened = Open(); !opened.ok()) return "it does not open: " + opened.ToString();
    for (const auto& [key, value] : contents) {
      if (Get(*rig.db, key) != value) return "it has lost " + key;
    }
    if (std::ranges::mismatch(appended, replayed).in1 != appended.end()) return "the commit log has lost records";
    appended = replayed;
    std::string count;
    const bool current = rig.node->GetRecord("count", &count).ok() && std::stoull(count) >= recorded;
    return current ? "" : "the node's record is stale";
  }

  DeviceKeeper& keeper() const { return rig.node->devices(); }
  // Spelled as the path of an added device is.
  std::string Root() const { return std::filesystem::canonical(rig.folder.path()); }
  std::string Path(const std::string& tier, int device = 0) const {
    return std::format("{}/{}-{}", Root(), tier, device);
  }
  // Or null.
  Device* At(const std::string& path) const {
    const Devices devices = rig.node->tiers().devices();
    const auto found = std::ranges::find(devices, path, &Device::path);
    return found == devices.end() ? nullptr : *found;
  }

  FaultSystem system;
  Rig rig;
  std::unique_ptr<CommitLog> log;
  Contents contents;
  std::vector<std::string> appended;
  std::vector<std::string> replayed;
  size_t recorded = 0;
};

}  // namespace kaiso::storage
