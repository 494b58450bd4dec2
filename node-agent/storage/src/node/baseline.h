#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/rate.h"
#include "engine/lsm.h"
#include "node/node_config.h"

namespace kaiso::storage {

// Plain RocksDB, with Kaiso's options but its own file system, on the first device of each
// tier. Benchmarks measure against it, and tests compare answers with it.
class Baseline {
 public:
  static Status Open(const NodeConfig& config, std::unique_ptr<Baseline>* baseline);

  Status OpenInstance(const std::string& label, bool create, std::unique_ptr<Engine>* engine);
  void SetModelDelays(bool on);
  // The parts of a StorageReport that apply.
  std::string Report();
  Events& events() { return events_; }

 private:
  struct Tier {
    TierConfig config;
    std::shared_ptr<DeviceModel> model;  // Or null.
    Rate writers;
  };

  Baseline(const NodeConfig& config, std::vector<Tier> tiers);
  void SampleWriters();

  const std::string kind_;
  std::vector<Tier> tiers_;
  Events events_;
  KeyspaceActivity activity_;
  LsmPool pool_;
  std::mutex writers_mutex_;
  Clock::time_point sampled_at_ = Clock::now();
  Periodic sampling_;
};

}  // namespace kaiso::storage
