#include <fstream>
#include <thread>

#include "fault/inspect.h"
#include "fault/log_rig.h"

namespace kaiso::storage {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

TEST(CommitLogUpkeep, AFailureThatTouchesNoFrameIsTriedAgain) {
  const std::vector<Calls> failures{{.kinds = {Call::kOpen}},
                                    {.kinds = {Call::kCreate}},
                                    {.kinds = {Call::kMapForWriting}},
                                    {.kinds = {Call::kRename}},
                                    {.kinds = {Call::kSync}, .suffix = "/log"},
                                    {.kinds = {Call::kSync}, .suffix = std::string(kStagedSuffix)}};
  for (const Calls& calls : failures) {
    LogRig r(DriverKind::kPmem);
    ASSERT_OK(r.Open());
    ASSERT_OK(r.AppendMany(14));
    r.system.Fail(calls, EMFILE);
    r.log->DropBefore(r.places[6].segment);
    r.records.erase(r.records.begin(), r.records.begin() + 6);
    EXPECT_TRUE(r.AppendMany(20).IsIOError());
    EXPECT_OK(r.log->Failure());
    r.system.Heal();
    ASSERT_OK(r.AppendMany(20));
    r.Kill();
    EXPECT_TRUE(r.ReplaysTheSame());
  }
}

TEST(CommitLogUpkeep, AFileThatCannotBeRemovedHoldsUpNothingAndGoesLater) {
  LogRig r;
  ASSERT_OK(r.Open());
  ASSERT_OK(r.AppendMany(20));
  r.system.Fail({.kinds = {Call::kUnlink}}, EIO);
  r.log->DropBefore(r.places.back().segment);
  ASSERT_OK(r.AppendMany(20));
  EXPECT_TRUE(r.system.struck());
  r.system.Heal();
  EXPECT_TRUE(Eventually([&] { return !r.IsOn("fast", r.places[0]) && !r.IsOn("fast", r.places[6]); }));
}

TEST(CommitLogUpkeep, VouchesForNewFramesOnceAndHoldsUpNoAppend) {
  LogRig r;
  std::atomic<int> tallies = 0;
  r.system.on_change = [&](Call call, const std::string& path) {
    if (call == Call::kSync && path == r.TallyPath()) ++tallies;
  };
  r.system.Hang({.kinds = {Call::kSync}, .suffix = ".tally"});
  ASSERT_OK(r.Open());
  ASSERT_OK(r.AppendMany(1));
  r.system.WaitUntilHung();
  EXPECT_OK(r.AppendMany(20));
  r.system.Heal();
  EXPECT_TRUE(Eventually([&] { return tallies == 2; }));
  std::this_thread::sleep_for(std::chrono::milliseconds(1500));
  EXPECT_EQ(tallies, 2);
  r.log.reset();
}

TEST(CommitLogUpkeep, FramesLostLongAfterTheirSyncAreNoTornTail) {
  LogRig r;
  ASSERT_OK(r.Open());
  ASSERT_OK(r.AppendMany(30, 50));
  const auto counts_all = [&] {
    uint64_t sequence = 0;
    std::ifstream(r.TallyPath(), std::ios::binary).read(reinterpret_cast<char*>(&sequence), sizeof(sequence));
    return sequence > r.records.size();
  };
  ASSERT_TRUE(Eventually(counts_all));
  r.Kill();
  const std::string path = r.PathOf(r.places[0]);
  WriteFile(path, std::string(fs::file_size(path), '\0'));
  EXPECT_THAT(r.Open().ToString(), HasSubstr("record 1 was synced"));

  // The old tally says nothing of a new log.
  r.log.reset();
  ASSERT_OK(CommitLog::Discard(*r.tiers));
  ASSERT_OK(r.Open());
  ASSERT_OK(r.AppendMany(1));
  r.Kill();
  EXPECT_TRUE(r.ReplaysTheSame());
}

TEST(CommitLogUpkeep, AFullFileSystemStillDropsAndReusesSegments) {
  // It has no room for a new segment, nor for a listing while the ballast is there.
  struct FullSystem : FaultSystem {
    int Write(int fd, uint64_t offset, std::string_view data) override {
      const std::string path = FileOf(fd).path;
      const bool refuses =
          full && path.ends_with(kStagedSuffix) && fs::exists(DirectoryOf(path) + "/commit-log.ballast");
      return refuses ? ENOSPC : FaultSystem::Write(fd, offset, data);
    }
    std::atomic<bool> full = false;
  } system;
  LogRig r;
  r.tiers.reset();
  ASSERT_OK(TierSet::Create(system, r.rig.config.tiers, &r.tiers));
  for (const auto& device : r.tiers->devices()) device->id = device->tier.name;
  ASSERT_OK(r.Open());
  ASSERT_OK(r.AppendMany(19));
  system.full = true;
  system.Fail({.kinds = {Call::kAllocate}, .suffix = ".segment"}, ENOSPC);
  for (int round = 0; round < 40; ++round) {
    // One at a time, since this file system never gives back what is removed.
    r.log->DropBefore(r.places.back().segment - 2);
    EXPECT_OK(r.AppendMany(1));
  }
  EXPECT_TRUE(Eventually([&] { return fs::exists(r.rig.PathOf("fast") + "/commit-log.ballast"); }));
  r.log.reset();
  r.tiers.reset();
}

TEST(CommitLogUpkeep, OneRecordThatDoesNotFitIsNoPressure) {
  LogRig r(DriverKind::kPosix, 4 * kMiB);
  ASSERT_OK(r.Open());
  ASSERT_OK(r.AppendMany(1, 100));
  EXPECT_TRUE(r.AppendMany(1, 8 * kMiB).IsNoSpace());
  EXPECT_EQ(r.log->pressure(), Pressure::kNone);
}

}  // namespace
}  // namespace kaiso::storage
