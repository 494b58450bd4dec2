#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/file.h"
#include "driver/driver.h"
#include "driver/writer_meter.h"
#include "plan/moves.h"
#include "tier/space.h"
#include "tier/tier_config.h"
#include "tier/writer_gate.h"

namespace kaiso::storage {

// One folder of a tier. Its plain fields do not change once the tier set is open.
struct Device {
  Device(const TierConfig& its_tier, TierIndex its_tier_index, DeviceIndex its_index, const DeviceConfig& config)
      : tier(its_tier), tier_index(its_tier_index), index(its_index), path(config.path), space(config.capacity_bytes) {}

  // Runs a write to the device, once the gate lets it in. A write of no bytes is a sync.
  template <typename Write>
  Status Admit(Urgency urgency, uint64_t bytes, Write write) {
    const WriterGate::Pass pass(gate, urgency);
    const WriterMeter::Scope timed(writers);
    written_bytes.fetch_add(bytes, std::memory_order_relaxed);
    Status written = write();
    if (bytes == 0 && written.ok()) syncs.fetch_add(1, std::memory_order_relaxed);
    return written;
  }

  // Why the device does not work, or empty. A cache device with a problem is left out: it takes no copies.
  std::string problem() const;
  void SetProblem(std::string problem);
  bool left_out() const { return space.closed(); }
  // Leaves a cache device out for a fault of its own, and then returns OK. Otherwise it returns the status.
  Status Excuse(Status status);

  const TierConfig& tier;
  const TierIndex tier_index;
  const DeviceIndex index;
  const std::string path;
  std::string id;
  bool in_memory = false;
  File lock;                           // Taken anew when a cache device rejoins.
  std::shared_ptr<DeviceModel> model;  // Or null.
  std::unique_ptr<Driver> driver;

  Space space;
  WriterGate gate;
  WriterMeter writers;
  std::atomic<uint64_t> reads = 0;
  std::atomic<uint64_t> written_bytes = 0;
  std::atomic<uint64_t> syncs = 0;  // Finished ones.

 private:
  mutable std::mutex problem_mutex_;
  std::string problem_;
};

using Devices = std::vector<std::unique_ptr<Device>>;

}  // namespace kaiso::storage
