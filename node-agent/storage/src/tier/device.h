#pragma once

#include <array>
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

// One folder of a tier. Its plain fields do not change once it is in use.
struct Device {
  Device(const TierConfig& its_tier, TierIndex its_tier_index, DeviceIndex its_index, const DeviceConfig& config)
      : tier(its_tier),
        tier_index(its_tier_index),
        index(its_index),
        path(config.path),
        id(config.id),
        standing(config.standing),
        absent(!config.absence.empty()),
        space(config.capacity_bytes),
        problem_(config.absence) {}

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
  bool left_out() const { return gone() || (tier.role == TierRole::kCache && space.closed()); }
  // Nothing may touch it.
  bool gone() const { return absent || standing >= Standing::kFailed; }
  bool works() const { return !gone() && problem().empty(); }
  // Its files move away, and it takes new ones only when no other device can.
  bool leaving() const { return absent || shunned || standing != Standing::kActive; }
  bool usable() const { return !leaving() && works(); }
  DeviceCosts costs() const;
  void SetCosts(const DeviceCosts& costs);
  // Without cached copies.
  uint64_t data_bytes() const { return SubtractOrZero(space.Used(), space.Used(Use::kCache)); }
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

  std::atomic<Standing> standing;
  std::atomic<bool> absent;            // It could not be read at the start, and has not been since.
  std::atomic<int> failed_probes = 0;  // In a row.
  std::atomic<bool> slow = false;
  std::atomic<bool> shunned = false;  // It is slow, and the others have room for its files.

  Space space;
  WriterGate gate;
  WriterMeter writers;
  std::atomic<uint64_t> reads = 0;
  std::atomic<uint64_t> cache_reads = 0;  // Those of them that cached copies and blocks served.
  std::atomic<uint64_t> block_reads = 0;  // Those of them that blocks served.
  std::atomic<uint64_t> index_reads = 0;  // Of cached tails, as tables were opened.
  std::atomic<uint64_t> background_read_bytes = 0;
  std::atomic<uint64_t> written_bytes = 0;
  std::atomic<uint64_t> syncs = 0;  // Finished ones.

 private:
  mutable std::mutex problem_mutex_;
  std::string problem_;
  mutable std::mutex costs_mutex_;
  DeviceCosts costs_;
};

using Devices = std::vector<Device*>;
using DeviceByTier = std::array<DeviceIndex, kMaxTiers>;

}  // namespace kaiso::storage
