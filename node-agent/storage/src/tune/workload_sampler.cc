#include "tune/workload_sampler.h"

#include <algorithm>
#include <ctime>
#include <numeric>

#include "tier/block_index.h"

namespace kaiso::storage {
namespace {

// Fewer operations than this in a sample are a health check or a person, not a workload.
constexpr double kBusyOperations = 20;
constexpr size_t kMaxReportedKeyspaces = 32;

double Total(const std::atomic<uint64_t>& counter) { return static_cast<double>(counter.load()); }
double Total(const WriterMeter& meter) { return meter.total().count(); }

template <typename Part>
double Sum(std::span<KeyspaceActivity* const> keyspaces, Part part) {
  double sum = 0;
  for (const KeyspaceActivity* keyspace : keyspaces) sum += Total(std::invoke(part, *keyspace));
  return sum;
}

double ProcessorSeconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

struct LevelHeat {
  std::vector<FileHeat> files;
  std::vector<FileHeat> pieces;  // Of the files whose reads are patchy, and the others whole.

  void Add(const FileHeat& file, const std::vector<FileHeat>& its_pieces) {
    files.push_back(file);
    pieces.insert(pieces.end(), its_pieces.begin(), its_pieces.end());
    if (its_pieces.empty()) pieces.push_back(file);
  }
};
using HeatByLevel = std::array<LevelHeat, kLevels>;

void Describe(HeatByLevel& files, std::array<LevelWorkload, kLevels>& levels) {
  for (int level = 0; level < kLevels; ++level) {
    LevelHeat& heat = files[level];
    for (const FileHeat& file : heat.files) levels[level].bytes += file.bytes;
    levels[level].read_shares = ReadShares(heat.files);
    if (heat.pieces.size() > heat.files.size()) levels[level].block_shares = ReadShares(heat.pieces);
  }
}

// Many tables are fine enough as points, each at its middle key.
std::vector<uint32_t> RangeHeatOf(const std::vector<std::shared_ptr<StoredFile>>& tables) {
  constexpr size_t kParts = 16;
  constexpr size_t kMaxDetailedTables = 256;
  std::vector<HeatBucket> buckets;
  for (const auto& table : tables) {
    if (tables.size() <= kMaxDetailedTables) {
      table->ranges.AppendBuckets(table->size, table->heat, &buckets);
    } else if (const KeyBounds* bounds = table->ranges.bounds()) {
      const std::string& middle = bounds->keys[bounds->keys.size() / 2];
      buckets.push_back({middle, middle, table->size, table->heat});
    }
  }
  return HeatMap(std::move(buckets)).Outline(kParts);
}

}  // namespace

void WorkloadSampler::Window::Sample(Keyspaces keyspaces, Seconds elapsed, bool counted) {
  reads.Sample(Sum(keyspaces, &KeyspaceActivity::reads), elapsed, counted);
  writes.Sample(Sum(keyspaces, &KeyspaceActivity::writes), elapsed, counted);
  for (int level = 0; level < kLevels; ++level) {
    const auto sample = [&](Rate& rate, auto part) {
      const auto of_level = [&](const KeyspaceActivity& k) -> const auto& { return k.levels[level].*part; };
      rate.Sample(Sum(keyspaces, of_level), elapsed, counted);
    };
    sample(levels[level].writers, &KeyspaceActivity::Level::writers);
    sample(levels[level].written_bytes, &KeyspaceActivity::Level::written_bytes);
    sample(levels[level].reads, &KeyspaceActivity::Level::reads);
  }
}

template <typename Load>
void WorkloadSampler::Window::Fill(Load* load) const {
  load->reads_per_second = reads.per_second();
  load->writes_per_second = writes.per_second();
  for (int level = 0; level < kLevels; ++level) {
    load->levels[level].writers = levels[level].writers.per_second();
    load->levels[level].written_bytes_per_second = levels[level].written_bytes.per_second();
    load->levels[level].reads_per_second = levels[level].reads.per_second();
  }
}

WorkloadSampler::WorkloadSampler(TierSet& tiers, bool unlogged) : tiers_(tiers), unlogged_(unlogged) {
  processor_.Sample(ProcessorSeconds(), {}, /*counted=*/false);
}

void WorkloadSampler::Sample() {
  const Clock::time_point now = Clock::now();
  const Seconds elapsed = now - std::exchange(sampled_at_, now);
  Activity& activity = tiers_.activity();
  const std::vector<KeyspaceActivity*> keyspaces = activity.Keyspaces();
  const double operations = Sum(keyspaces, &KeyspaceActivity::reads) + Sum(keyspaces, &KeyspaceActivity::writes);
  const bool busy = operations - std::exchange(operations_, operations) >= kBusyOperations;
  has_been_busy_ |= busy;
  recent_.Sample(keyspaces, elapsed, true);
  busy_.Sample(keyspaces, elapsed, busy);
  const double in_log = Total(activity.log_writers);
  log_writers_.Sample(in_log, elapsed);
  busy_log_writers_.Sample(in_log, elapsed, busy);
  log_bytes_.Sample(Total(activity.log_bytes), elapsed);
  log_appends_.Sample(Total(activity.log_appends), elapsed);
  readers_.Sample(Sum(keyspaces, &KeyspaceActivity::readers), elapsed);
  callers_.Sample(Sum(keyspaces, &KeyspaceActivity::callers) + (unlogged_ ? in_log : 0), elapsed);
  processor_.Sample(ProcessorSeconds(), elapsed);
  for (const auto& device : tiers_.devices()) device_writers_[device->index].Sample(Total(device->writers), elapsed);

  Workload workload{.log_writers = log_writers_.per_second(),
                    .readers = readers_.per_second(),
                    .callers = callers_.per_second(),
                    .busy_cores = processor_.per_second(),
                    .log_bytes_per_second = log_bytes_.per_second(),
                    .log_appends_per_second = log_appends_.per_second()};
  recent_.Fill(&workload);
  SampleTables(keyspaces, &workload);
  SampleKeyspaces(elapsed, &workload);
  recent_workload_ = std::move(workload);
}

// Chooses the keyspaces to report, and gives them and the node's levels their sizes.
void WorkloadSampler::SampleTables(Keyspaces keyspaces, Workload* workload) const {
  std::vector<std::pair<int64_t, KeyspaceId>> by_size;
  for (const KeyspaceActivity* keyspace : keyspaces) {
    if (keyspace->id == 0 || keyspace->instances == 0) continue;
    const auto& bytes = keyspace->table_bytes;
    by_size.emplace_back(-std::accumulate(bytes.begin(), bytes.end(), int64_t{0}), keyspace->id);
  }
  std::ranges::sort(by_size);
  by_size.resize(std::min(by_size.size(), kMaxReportedKeyspaces));
  std::map<KeyspaceId, std::pair<KeyspaceWorkload, HeatByLevel>> reported;
  const std::vector<uint64_t> zeros(tiers_.tiers().size());
  for (const auto& [size, id] : by_size) reported[id].first = {.id = id, .table_bytes = zeros, .cache_bytes = zeros};

  HeatByLevel all;
  std::map<KeyspaceId, std::vector<std::shared_ptr<StoredFile>>> tables;
  for (const auto& table : tiers_.tables().All()) {
    const FileHeat file{table->size, table->heat};
    const int level = table->LevelOrLast();
    const std::vector<FileHeat> pieces = table->blocks->pieces();
    all[level].Add(file, pieces);
    const auto found = reported.find(table->keyspace().id);
    if (found == reported.end()) continue;
    auto& [keyspace, files] = found->second;
    files[level].Add(file, pieces);
    tables[keyspace.id].push_back(table);
    keyspace.logical_bytes += table->logical_bytes;
    keyspace.table_bytes[table->home()->device.tier_index] += file.bytes;
    if (const auto cached = table->cached()) keyspace.cache_bytes[cached->device.tier_index] += file.bytes;
    for (const auto& census : {table->blocks->census(), table->tail->census()}) {
      for (TierIndex tier = 0; tier < zeros.size(); ++tier) keyspace.cache_bytes[tier] += census.bytes[tier];
    }
  }
  Describe(all, workload->levels);
  for (auto& [id, entry] : reported) {
    Describe(entry.second, entry.first.levels);
    entry.first.range_heat = RangeHeatOf(tables[id]);
    workload->keyspaces.push_back(std::move(entry.first));
  }
}

void WorkloadSampler::SampleKeyspaces(Seconds elapsed, Workload* workload) {
  std::map<KeyspaceId, Window> kept;
  for (KeyspaceWorkload& keyspace : workload->keyspaces) {
    const bool known = kept.insert(by_keyspace_.extract(keyspace.id)).inserted;
    const std::array activity{&tiers_.activity().Of(keyspace.id)};
    kept[keyspace.id].Sample(activity, elapsed, /*counted=*/known);
    kept[keyspace.id].Fill(&keyspace);
  }
  by_keyspace_ = std::move(kept);
}

Workload WorkloadSampler::WhenBusy() const {
  Workload workload{.log_writers = busy_log_writers_.per_second(), .levels = recent_workload_.levels};
  busy_.Fill(&workload);
  return workload;
}

std::map<DeviceIndex, double> WorkloadSampler::MeanWriters() const {
  std::map<DeviceIndex, double> writers;
  for (const auto& [index, rate] : device_writers_) writers[index] = rate.per_second();
  return writers;
}

}  // namespace kaiso::storage
