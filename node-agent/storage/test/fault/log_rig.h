#pragma once

#include <filesystem>
#include <format>
#include <memory>
#include <string>
#include <vector>

#include "fault/fault_system.h"
#include "log/commit_log.h"
#include "rig.h"

namespace kaiso::storage {

// A commit log on the tiers "fast" and "slow", whose segments are 64 KiB.
class LogRig {
 public:
  explicit LogRig(DriverKind driver = DriverKind::kPosix, uint64_t capacity_bytes = 64 * kMiB)
      : rig({{"fast", capacity_bytes, driver}, {"slow", capacity_bytes}}, system) {
    EXPECT_OK(TierSet::Create(system, rig.config.tiers, &tiers));
    for (const auto& device : tiers->devices()) device->id = device->tier.name;
  }

  // Closes the log first. Afterwards, `records` and `places` are what was replayed.
  Status Open() {
    log.reset();
    records.clear();
    places.clear();
    KAISO_RETURN_IF_ERROR(CommitLog::Open(*tiers, kMiB, &log));
    while (true) {
      std::optional<CommitLog::Record> record;
      KAISO_RETURN_IF_ERROR(log->Next(&record));
      if (!record) return Status::OK();
      records.emplace_back(record->bytes);
      places.push_back(record->place);
    }
  }

  Status Append(const std::string& record, Claim claim = Claim::kOrdinary) {
    CommitLog::Place place;
    KAISO_RETURN_IF_ERROR(log->Append(record, claim, &place));
    records.push_back(record);
    places.push_back(place);
    return Status::OK();
  }

  Status AppendMany(int count, size_t bytes = 10 * kKiB) {
    while (count-- > 0) KAISO_RETURN_IF_ERROR(Append(ValueOf(++values_, bytes)));
    return Status::OK();
  }

  // Closes the log as the end of its process would.
  void Kill() {
    system.CutPowerAfter(0);
    log.reset();
    system.Heal();
  }

  // Like Kill, as if it had come before the tally counted the last records.
  void KillAtOnce() {
    Kill();
    std::filesystem::remove(TallyPath());
  }

  std::string TallyPath() const { return rig.PathOf("fast") + "/commit-log.tally"; }

  ::testing::AssertionResult ReplaysTheSame() {
    const std::vector<std::string> before = records;
    if (const Status opened = Open(); !opened.ok()) return ::testing::AssertionFailure() << opened.ToString();
    if (records == before) return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << records.size() << " records differ from the " << before.size() << " wanted";
  }

  void MoveLogTo(TierIndex tier) {
    Scheme scheme = *tiers->scheme();
    scheme.log_tier = tier;
    tiers->SetScheme(scheme);
  }

  std::string PathOf(const CommitLog::Place& place, const std::string& tier = "fast") const {
    return std::format("{}/log/{:010}.segment", rig.PathOf(tier), place.segment);
  }

  bool IsOn(const std::string& tier, const CommitLog::Place& place) const {
    return std::filesystem::exists(PathOf(place, tier));
  }

  Space& SpaceOf(TierIndex tier) const { return tiers->devices()[tier]->space; }

  FaultSystem system;
  Rig rig;
  std::unique_ptr<TierSet> tiers;
  std::unique_ptr<CommitLog> log;
  std::vector<std::string> records;
  std::vector<CommitLog::Place> places;

 private:
  uint64_t values_ = 0;
};

}  // namespace kaiso::storage
