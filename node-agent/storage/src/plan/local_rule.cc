#include "plan/local_rule.h"

#include <algorithm>
#include <format>
#include <span>

namespace kaiso::storage {
namespace {

constexpr double kNearPeak = 0.9;
constexpr double kPastPeak = 0.75;
constexpr double kReadOnlyWriteShare = 0.001;
constexpr double kFewWritesShare = 0.25;
constexpr double kUsableShare = 0.92;          // The rest covers the free-space mark and the hold-back.
constexpr double kPeakKeptEachSecond = 0.998;  // It halves in about six minutes.
constexpr uint64_t kCacheSteps = 16;
constexpr uint64_t kLeastTierForTechniques = 32 * kMiB;
constexpr uint64_t kMostOverflowBytes = 16 * kGiB;

// The thresholds for bringing a level onto a tier, and the easier ones for leaving it there.
struct Thresholds {
  double upper_level_fit;  // The share of the level that must fit. The rest spills.
  double last_level_fit;   // All of it: a cache picks the hot part of the bulk better than a spill does.
  double writers;          // As a share of the peak.
};
constexpr Thresholds kToEnter{0.75, 1.1, 1.0};
constexpr Thresholds kToStay{0.4, 1.0, 1.5};

double PeakOf(const RuleTier& tier) { return static_cast<double>(tier.peak_writers) * tier.devices; }

class Rule {
 public:
  explicit Rule(const RuleInput& input) : input_(input), planned_bytes_(input.tiers.size()) {
    for (TierIndex tier = 0; tier < input.tiers.size(); ++tier) {
      if (input.tiers[tier].role == TierRole::kData) data_tiers_.push_back(tier);
    }
    const Workload& load = input.workload;
    read_only_ = load.writes_per_second < load.reads_per_second * kReadOnlyWriteShare;
    for (int level = 0; level < kLevels; ++level) bytes_[level] = load.levels[level].bytes;
    if (!read_only_) bytes_[0] = std::max(bytes_[0], std::min(input.level0_bytes, Room(fastest()) / 4));
  }

  Scheme Apply() {
    scheme_.log_tier = fastest();
    planned_bytes_[fastest()] = input_.log_bytes;
    ChooseTechniques();
    ChooseOverflow();
    PlaceByCapacity(PlaceOnFastest());
    for (TierIndex tier = 0; tier < input_.tiers.size(); ++tier) {
      scheme_.tiers.push_back({.cache_bytes = CacheBytes(tier), .writer_limit = WriterLimit(tier)});
    }
    return scheme_;
  }

 private:
  TierIndex fastest() const { return data_tiers_.front(); }

  uint64_t Room(TierIndex tier) const {
    return SubtractOrZero(ShareOf(input_.tiers[tier].capacity_bytes, kUsableShare), planned_bytes_[tier]);
  }

  bool IsOnFastest(int level) const { return input_.previous && input_.previous->level_tiers[level] == fastest(); }

  const Thresholds& ThresholdsFor(int level) const { return IsOnFastest(level) ? kToStay : kToEnter; }

  double WritersToExpect(int level, double present) const {
    if (IsOnFastest(level) || WritesAreFew(fastest())) return present;
    return std::max(present, input_.writer_peaks.Through(level));
  }

  bool EverythingFits() const {
    uint64_t total = 0;
    for (const uint64_t bytes : bytes_) total += bytes;
    return ShareOf(total, ThresholdsFor(kLastLevel).last_level_fit) <= Room(fastest());
  }

  // Returns the first level that does not go there.
  int PlaceOnFastest() {
    const RuleTier& tier = input_.tiers[fastest()];
    const bool give_way = read_only_ && !EverythingFits();
    double writers = input_.workload.log_writers;
    int upper_levels = 2;  // L0 and the level that it merges into are on every write's path.
    for (int level = 0; level < kLevels; ++level) {
      const Thresholds& needed = ThresholdsFor(level);
      writers += input_.workload.levels[level].writers;
      if (level > 0 && data_tiers_.size() > 1) {
        if (give_way) return Stop(level, "the load only reads, so the other levels give way to hot files");
        const double fit = level == kLastLevel ? needed.last_level_fit : needed.upper_level_fit;
        if (ShareOf(bytes_[level], fit) > Room(fastest())) return Stop(level, std::format("L{} does not fit", level));
        const double peak = PeakOf(tier);
        if (upper_levels <= 0 && peak > 0 && WritersToExpect(level, writers) > peak * needed.writers) {
          return Stop(level, std::format("L{} would take it past its peak of {} writers", level, peak));
        }
      }
      scheme_.level_tiers[level] = fastest();
      planned_bytes_[fastest()] += bytes_[level];
      if (bytes_[level] > 0) --upper_levels;
    }
    scheme_.reason = std::format("{} takes the log and every level", tier.name);
    return kLevels;
  }

  int Stop(int level, const std::string& cause) {
    const std::string levels = level == 1 ? "L0" : std::format("L0 to L{}", level - 1);
    scheme_.reason = std::format("{} takes the log and {}; {}", input_.tiers[fastest()].name, levels, cause);
    return level;
  }

  // Each level starts on the first slower tier with room left, and spills from there.
  void PlaceByCapacity(int first_level) {
    size_t next = 1;
    for (int level = first_level; level < kLevels; ++level) {
      while (next + 1 < data_tiers_.size() && Room(data_tiers_[next]) == 0) ++next;
      scheme_.level_tiers[level] = data_tiers_[next];
      planned_bytes_[data_tiers_[next]] += bytes_[level];
    }
  }

  // Then L0 and the logs seldom want their room back, and the cache may have whatever data leaves.
  bool WritesAreFew(TierIndex tier) const {
    const bool were = input_.previous && input_.previous->tiers[tier].cache_bytes == input_.tiers[tier].capacity_bytes;
    return input_.workload.writes_per_second < input_.workload.reads_per_second * kFewWritesShare * (were ? 2 : 1);
  }

  uint64_t CacheBytes(TierIndex tier) const {
    const uint64_t capacity = input_.tiers[tier].capacity_bytes;
    if (tier >= data_tiers_.back()) return 0;
    if (input_.tiers[tier].role == TierRole::kCache || WritesAreFew(tier)) return capacity;
    const uint64_t step = capacity / kCacheSteps;
    if (input_.previous) {
      const uint64_t before = input_.previous->tiers[tier].cache_bytes;
      if (std::max(before, Room(tier)) - std::min(before, Room(tier)) < 2 * step) return before;
    }
    return RoundDown(Room(tier), step);
  }

  void ChooseTechniques() {
    const auto large = [](const RuleTier& tier) { return tier.capacity_bytes >= kLeastTierForTechniques; };
    // These act only where they gain, so they are on wherever there is a faster tier to speak of.
    scheme_.block_cache = scheme_.cache_indexes = scheme_.keep_heat =
        std::ranges::any_of(std::span(input_.tiers).first(data_tiers_.back()), large);
    const bool tiered = data_tiers_.size() > 1 && large(input_.tiers[fastest()]);
    scheme_.informed_compaction = scheme_.reverse_compaction = tiered;
    // These take the cache's room in order to spare a slower tier's writes.
    scheme_.deferred_compaction = tiered && !EverythingFits() && !WritesAreFew(fastest());
    // It takes all of that room, which pays only where writes outnumber reads.
    const bool staged = input_.previous && input_.previous->staging_compaction;
    const Workload& load = input_.workload;
    scheme_.staging_compaction =
        scheme_.deferred_compaction && load.writes_per_second >= load.reads_per_second * (staged ? 1.5 : 2);
    // With one tier, a pile spares that tier's own writes, at the reads' cost.
    if (data_tiers_.size() == 1 && large(input_.tiers[fastest()])) {
      const bool deferred = input_.previous && input_.previous->deferred_compaction;
      scheme_.deferred_compaction = load.writes_per_second >= load.reads_per_second * (deferred ? 0.5 : 0.75);
    }
  }

  void ChooseOverflow() {
    uint64_t largest = 0;
    for (const TierIndex tier : data_tiers_) largest = std::max(largest, input_.tiers[tier].capacity_bytes);
    if (largest >= kLeastTierForTechniques) scheme_.overflow_bytes = std::min(largest / 4, kMostOverflowBytes);
  }

  uint32_t WriterLimit(TierIndex tier) const {
    const uint32_t peak = input_.tiers[tier].peak_writers;
    // The log never waits, so one place is kept for it.
    return tier == fastest() && peak > 1 ? peak - 1 : peak;
  }

  const RuleInput& input_;
  std::vector<TierIndex> data_tiers_;
  std::vector<uint64_t> planned_bytes_;
  std::array<uint64_t, kLevels> bytes_{};
  bool read_only_ = false;
  Scheme scheme_;
};

}  // namespace

void WriterPeaks::Note(const std::vector<RuleTier>& tiers, const Workload& workload) {
  // A stalled device can show any number of writers, and that must not keep a level away for an hour.
  const double most = 2 * PeakOf(*std::ranges::find(tiers, TierRole::kData, &RuleTier::role));
  double writers = workload.log_writers;
  for (int level = 0; level < kLevels; ++level) {
    writers += workload.levels[level].writers;
    writers_[level] = std::max(std::min(writers, most), writers_[level] * kPeakKeptEachSecond);
  }
}

uint32_t PeakWriters(const DeviceProfile& profile) {
  double best = 0;
  for (const ProfilePoint& point : profile.writes) best = std::max(best, point.ops_per_second);
  uint32_t peak = 0;
  bool falls = false;
  for (const ProfilePoint& point : profile.writes) {
    if (point.ops_per_second >= best * kNearPeak) {
      peak = point.concurrency;
      falls = false;
    } else if (point.ops_per_second <= best * kPastPeak) {
      falls = true;
    }
  }
  return falls ? peak : 0;
}

Scheme ApplyLocalRule(const RuleInput& input) { return Rule(input).Apply(); }

}  // namespace kaiso::storage
