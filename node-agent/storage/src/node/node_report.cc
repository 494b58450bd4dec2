#include "node/node.h"
#include "profile/round.h"
#include "tier/block_cache.h"
#include "tune/json_forms.h"

namespace kaiso::storage {
namespace {

struct LevelTotals {
  std::array<uint64_t, kLevels> bytes{};
  std::array<uint32_t, kLevels> files{};
};

const char* StateOf(const Device& device) {
  if (device.standing == Standing::kFailed) return "DEVICE_STATE_FAILED";
  if (device.standing == Standing::kDraining) return "DEVICE_STATE_DRAINING";
  return device.slow ? "DEVICE_STATE_SLOW" : "DEVICE_STATE_ACTIVE";
}

Json DeviceJson(const Device& device, const Profiles& profiles, double mean_writers) {
  Json json = {{"id", device.id},
               {"path", device.path},
               {"capacityBytes", device.space.capacity()},
               {"usedBytes", device.space.Used()},
               {"notes", device.driver->Notes()},
               {"meanWriters", mean_writers},
               {"state", StateOf(device)}};
  if (device.slow) {
    json["notes"].push_back(device.shunned ? "far slower than its profile, so it is kept empty"
                                           : "far slower than its profile, but no other device has room for its files");
  }
  if (const std::string problem = device.problem(); device.standing == Standing::kFailed) {
    json["notes"].push_back("failed, and its replicas are lost" + (problem.empty() ? "" : ": " + problem));
  } else if (!problem.empty()) {
    json["notes"].push_back(device.left_out() ? "left out until it works: " + problem : problem);
  }
  if (profiles.IsMeasuring(device)) json["notes"].push_back("being measured, with scratch files that count as used");
  if (const auto profile = profiles.Of(device)) json["profile"] = ProfileJson(*profile);
  return json;
}

Json TierJson(const TierConfig& tier, const std::vector<Device*>& devices, const LevelTotals& levels,
              const BlockCache& blocks) {
  const auto sum = [&](auto count) {
    uint64_t total = 0;
    for (const Device* device : devices) total += device->standing == Standing::kFailed ? 0 : count(*device);
    return total;
  };
  const auto sum_of_stores = [&](auto count) {
    return sum([&](const Device& device) -> uint64_t {
      const BlockStore* store = blocks.FindStore(device);
      return store == nullptr ? 0 : count(*store);
    });
  };
  return {{"name", tier.name},
          {"driver", kDriverNames[static_cast<size_t>(tier.driver)]},
          {"role", kRoleNames[static_cast<size_t>(tier.role)]},
          {"capacityBytes", sum([](const Device& d) { return d.space.capacity(); })},
          {"usedBytes", sum([](const Device& d) { return d.space.Used(); })},
          {"logBytes", sum([](const Device& d) { return d.space.Used(Use::kLog); })},
          {"cacheBytes", sum([](const Device& d) { return d.space.Used(Use::kCache); })},
          {"reads", sum([](const Device& d) { return d.reads.load(); })},
          {"cacheReads", sum([](const Device& d) { return d.cache_reads.load(); })},
          {"blockBytes", sum_of_stores([](const BlockStore& s) { return s.bytes(); })},
          {"blockWrittenBytes", sum_of_stores([](const BlockStore& s) { return s.written_bytes.load(); })},
          {"blockReads", sum([](const Device& d) { return d.block_reads.load(); })},
          {"indexReads", sum([](const Device& d) { return d.index_reads.load(); })},
          {"writtenBytes", sum([](const Device& d) { return d.written_bytes.load(); })},
          {"volatile", std::ranges::any_of(devices, &Device::in_memory)},
          {"levelBytes", levels.bytes},
          {"levelFiles", levels.files}};
}

Json EngineJson(const std::vector<KeyspaceActivity*>& keyspaces) {
  const auto sum = [&](std::atomic<uint64_t> KeyspaceActivity::* counter) {
    uint64_t total = 0;
    for (const KeyspaceActivity* keyspace : keyspaces) total += keyspace->*counter;
    return total;
  };
  const auto seconds = [](uint64_t nanos) { return Seconds(std::chrono::nanoseconds(nanos)).count(); };
  return {{"memoryGets", sum(&KeyspaceActivity::memory_gets)},
          {"deviceGets", sum(&KeyspaceActivity::device_gets)},
          {"memoryStallSeconds", seconds(sum(&KeyspaceActivity::memory_stall_nanos))},
          {"compactionStallSeconds", seconds(sum(&KeyspaceActivity::compaction_stall_nanos))}};
}

Json OverflowJson(const Activity& activity) {
  const auto& overflow = activity.overflow;
  return {{"replicas", overflow.replicas.load()},
          {"bytes", overflow.bytes.load()},
          {"switches", overflow.switches.load()},
          {"writtenBytes", overflow.written_bytes.load()},
          {"drainedBytes", overflow.drained_bytes.load()},
          {"stallSeconds", Seconds(std::chrono::nanoseconds(overflow.stall_nanos)).count()}};
}

Json ValueLogJson(const Activity& activity) {
  const auto& values = activity.values;
  return {{"bufferBytes", values.buffer_bytes.load()},       {"garbageBytes", values.garbage_bytes.load()},
          {"reclaimedBytes", values.reclaimed_bytes.load()}, {"collectedBytes", values.collected_bytes.load()},
          {"regroupedBytes", values.regrouped_bytes.load()}, {"deviceReads", values.device_reads.load()},
          {"readBatches", values.read_batches.load()}};
}

}  // namespace

std::string Node::Report() {
  const std::vector<TierConfig>& configs = tiers_->tiers();
  std::vector<LevelTotals> levels(configs.size());
  for (const auto& table : tiers_->tables().All()) {
    LevelTotals& totals = levels[table->home()->device.tier_index];
    const int level = table->LevelOrLast();
    totals.bytes[level] += table->size;
    ++totals.files[level];
  }

  Tuner::Snapshot tuned = tuner_->snapshot();
  Json report = {{"scheme", SchemeJson(*tiers_->scheme(), configs)},
                 {"proposedScheme", SchemeJson(tuned.proposed, configs)},
                 {"workload", WorkloadJson(tuned.workload)},
                 {"migrations", mover_.totals().migrations.load()},
                 {"migratedBytes", mover_.totals().migrated_bytes.load()},
                 {"cacheFills", mover_.totals().cache_fills.load()},
                 {"cacheEvictions", tiers_->tables().evictions()},
                 {"blockMemoryBytes", tiers_->tables().blocks().memory_bytes()},
                 {"spills", tiers_->activity().spills.load()}};
  const Activity& activity = tiers_->activity();
  report.update({{"heatHeirs", activity.heirs.load()},
                 {"informedCompactions", activity.informed_compactions.load()},
                 {"reverseCompactions", activity.reverse_compactions.load()},
                 {"stagingCompactions", activity.staging_compactions.load()},
                 {"deferredTables", activity.deferred_tables.load()},
                 {"overflow", OverflowJson(activity)},
                 {"valueLog", ValueLogJson(activity)}});
  report.update(EngineJson(tiers_->activity().Keyspaces()));
  for (const Mover::Underway& copy : mover_.CopiesUnderway()) {
    report["moves"].push_back({{"fromTier", configs[copy.from].name},
                               {"toTier", configs[copy.to].name},
                               {"level", copy.level},
                               {"bytes", copy.bytes},
                               {"cacheFill", copy.cache_fill}});
  }
  report["workload"].update({{"cores", CoreCount()},
                             {"backgroundThreads", pool_.config().background_threads},
                             {"logReserveBytes", tuned.log_bytes},
                             {"level0ReserveBytes", tuned.level0_bytes}});
  for (TierIndex index = 0; index < configs.size(); ++index) {
    const std::vector<Device*> devices = tiers_->DevicesOf(index);
    Json tier = TierJson(configs[index], devices, levels[index], tiers_->tables().blocks());
    for (const Device* device : devices) {
      tier["devices"]
          .emplace_back(DeviceJson(*device, profiles_, tuned.mean_writers[device->index]))
          .update({{"replicas", instances_->CountOn(*device)}, {"emptied", keeper_->IsEmptied(*device)}});
    }
    report["tiers"].push_back(std::move(tier));
  }
  return Dump(report);
}

}  // namespace kaiso::storage
