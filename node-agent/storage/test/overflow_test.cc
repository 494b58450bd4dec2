// Compaction is stopped here, so that a stall is sure to come. These count files and bytes, and time nothing.
#include "engine/steering.h"
#include "fault/inspect.h"
#include "fault/stopped_compactions.h"
#include "heat_rig.h"
#include "plan/stalls.h"

namespace kaiso::storage {
namespace {

class BatchWatcher : public System {
 public:
  void ReadMany(std::span<RawRead> reads) override {
    largest_batch = std::max(largest_batch, reads.size());
    System::ReadMany(reads);
  }

  size_t largest_batch = 0;
};

class Overflows : public testing::Test {
 protected:
  void Start(uint64_t overflow_bytes) {
    rig_.scheme.overflow_bytes = overflow_bytes;
    ASSERT_OK(rig_.Open());
    ASSERT_OK(rig_.node->ApplyScheme(rig_.scheme));
    stopped_.emplace();
  }

  // Adds a table to L0, of about 1 KB for each key.
  void Flush(int keys = 100) {
    ASSERT_OK(Load(*rig_.db, 0, keys, &rig_.contents, ++flushes_));
    ASSERT_OK(rig_.db->Flush());
    rig_.lsm().ReviewCompactions();
  }

  uint64_t DelayedRate() const {
    uint64_t rate = 0;
    rig_.db->db().GetIntProperty(rocksdb::DB::Properties::kActualDelayedWriteRate, &rate);
    return rate;
  }

  auto& totals() const { return rig_.activity().overflow; }

  BatchWatcher system_;
  HeatRig rig_{HeatRig::kUsualFastBytes, system_};
  std::optional<StoppedCompactions> stopped_;
  uint64_t flushes_ = 0;
};

TEST_F(Overflows, TakeWritesPastTheStopOnATierWithRoomAndDrainBack) {
  Start(32 * kMiB);
  while (flushes_ < 60) {
    Flush();
    ASSERT_EQ(DelayedRate(), 0) << flushes_;
  }
  EXPECT_EQ(rig_.TablesIn(0), 60);
  EXPECT_EQ(totals().replicas, 1);
  EXPECT_NEAR(totals().bytes, 43 * 106'000, 300'000);
  EXPECT_EQ(totals().stall_nanos, 0);
  EXPECT_GT(rig_.TablesOn("slow"), 20);
  EXPECT_GT(rig_.fast().space.Room(Use::kTable), 0) << "it must leave the fast tier its free space";
  EXPECT_TRUE(Holds(*rig_.db, rig_.contents));

  stopped_.reset();
  ASSERT_OK(rig_.db->WaitForCompactions());
  EXPECT_EQ(totals().replicas + totals().bytes, 0);
  EXPECT_EQ(totals().drained_bytes, totals().written_bytes);
  EXPECT_EQ(rig_.db->db().GetOptions().level0_slowdown_writes_trigger,
            rocksdb::Options().level0_slowdown_writes_trigger);
  EXPECT_FALSE(rig_.db->db().GetOptions().disable_auto_compactions);
  EXPECT_TRUE(Holds(*rig_.db, rig_.contents));
}

TEST_F(Overflows, AScanFetchesTheFirstBlockOfEverySlowTableInOneBatch) {
  Start(32 * kMiB);
  while (flushes_ < 60) Flush();
  for (const bool reverse : {false, true}) {
    system_.largest_batch = 0;
    const std::string start = KeyOf(10);
    const std::string end = KeyOf(reverse ? 50 : 90);  // The last blocks of the first scan stay in memory.
    Contents seen;
    bool more = false;
    const auto keep = [&](std::string_view key, const Value& value) { return seen.emplace(key, value.bytes).second; };
    ASSERT_OK(rig_.db->Scan({.start = start, .end = end, .reverse = reverse}, keep, &more));
    EXPECT_EQ(seen, Contents(rig_.contents.find(start), rig_.contents.find(end)));
    EXPECT_GT(system_.largest_batch, rig_.TablesOn("slow") / 2) << "memory has the blocks of a few";
  }
}

TEST_F(Overflows, WithoutOneRocksDbSlowsTheWriters) {
  Start(0);
  while (flushes_ < 20) Flush();
  EXPECT_GT(DelayedRate(), 0);
  EXPECT_EQ(totals().switches, 0);
}

TEST_F(Overflows, SlowWritersAndThenRefuseThemUntilThereIsRoom) {
  Start(2 * kMiB);
  while (totals().bytes < kMiB) Flush();
  EXPECT_EQ(totals().stall_nanos, 0);
  while (rig_.db->Refusal().ok() && flushes_ < 60) Flush();
  EXPECT_GT(totals().stall_nanos, 0);
  EXPECT_TRUE(rig_.db->Refusal().IsBusy());
  EXPECT_NEAR(totals().bytes, 2 * kMiB, 128 * kKiB);
  stopped_.reset();
  EXPECT_TRUE(Eventually([&] { return rig_.db->Refusal().ok() && totals().replicas == 0; }));
  EXPECT_TRUE(Holds(*rig_.db, rig_.contents));
}

TEST_F(Overflows, AreDrainedOnceTheyAreRead) {
  Start(32 * kMiB);
  const auto lazy = [&] { return rig_.db->db().GetOptions().disable_auto_compactions; };
  while (totals().replicas == 0) Flush();
  ASSERT_TRUE(lazy());
  EXPECT_TRUE(Holds(*rig_.db, rig_.contents));
  Flush();
  EXPECT_FALSE(lazy());
}

TEST_F(Overflows, LeaveTheRoomToRewriteAllOfLevel0) {
  Start(32 * kMiB);
  ASSERT_OK(rig_.node->devices().Resize(rig_.node->tiers().DeviceAt(1).id, 6 * kMiB));
  while (rig_.db->Refusal().ok() && flushes_ < 60) Flush();
  ASSERT_TRUE(rig_.db->Refusal().IsBusy());
  const int64_t room = rig_.fast().space.Room(Use::kTable) + rig_.node->tiers().DeviceAt(1).space.Room(Use::kTable);
  EXPECT_NEAR(room, flushes_ * 106'000 + totals().bytes, 400'000);
}

TEST_F(Overflows, WritersAreSlowedOnceCompactionOwesMoreThanTheTiersHaveFree) {
  Start(32 * kMiB);
  ASSERT_OK(rig_.node->devices().Resize(rig_.node->tiers().DeviceAt(1).id, 2 * kMiB));
  while (DelayedRate() == 0 && flushes_ < 60) Flush(200);
  EXPECT_LT(flushes_, 20) << "RocksDB alone would have waited for its count of files";
  const int64_t room = rig_.fast().space.Room(Use::kTable) + rig_.slow().space.Room(Use::kTable);
  EXPECT_NEAR(room, flushes_ * 212'000, 500'000);
  stopped_.reset();
  EXPECT_TRUE(Eventually([&] { return DelayedRate() == 0 && rig_.TablesIn(0) < 4; }));
  EXPECT_TRUE(Holds(*rig_.db, rig_.contents));
}

TEST_F(Overflows, WhatOtherInstancesOweCountsAgainstTheRoomButSlowsNoneThatOwesNothing) {
  Start(32 * kMiB);
  rig_.activity().owed_bytes += kGiB;
  Flush();
  EXPECT_EQ(DelayedRate(), 0);
  while (flushes_ < 4) Flush();
  EXPECT_GT(DelayedRate(), 0);
  stopped_.reset();
  rig_.db.reset();
  EXPECT_EQ(rig_.activity().owed_bytes, kGiB);
}

TEST_F(Overflows, RefuseNothingOnceAWriteHasFailed) {
  Start(2 * kMiB);
  while (rig_.db->Refusal().ok() && flushes_ < 60) Flush();
  ASSERT_TRUE(rig_.db->Refusal().IsBusy());
  Status failure = Status::IOError("the drain has failed");
  for (const auto& listener : rig_.db->db().GetOptions().listeners) {
    if (auto* steering = dynamic_cast<Steering*>(listener.get()))
      steering->OnBackgroundError(rocksdb::BackgroundErrorReason::kCompaction, &failure);
  }
  EXPECT_OK(rig_.db->Refusal());
}

TEST_F(Overflows, GoOnAfterARestart) {
  Start(32 * kMiB);
  while (flushes_ < 40) Flush();
  ASSERT_OK(rig_.Open());
  EXPECT_EQ(totals().replicas, 1);
  Flush();
  EXPECT_TRUE(Holds(*rig_.db, rig_.contents));
}

TEST(Stalls, AreSeenComingByAnyOfTheirThreeCauses) {
  const Backlog calm{.level0_files = 4, .slowdown_files = 20, .memtable_bytes = kMiB, .slowdown_pending_bytes = kGiB};
  EXPECT_TRUE(!StallIsComing(calm) && HasCaughtUp(calm));
  std::array backlogs{calm, calm, calm};
  backlogs[0].level0_files = 17;
  backlogs[1].flush_is_late = true;
  backlogs[2].pending_bytes = 800 * kMiB;
  for (const Backlog& backlog : backlogs) EXPECT_TRUE(StallIsComing(backlog) && !HasCaughtUp(backlog));
}

TEST(Stalls, SendTablesToTheTierWithRoomAndBandwidthToSpare) {
  std::array<OverflowTier, 2> tiers{{{0, 100, 900, 0}, {1, 1000, 400, 0}}};
  EXPECT_EQ(ChooseOverflowTier(tiers, 50), 0);
  EXPECT_EQ(ChooseOverflowTier(tiers, 500), 1);
  EXPECT_EQ(ChooseOverflowTier(tiers, 5000), std::nullopt);
  tiers[0].writers = 3;
  EXPECT_EQ(ChooseOverflowTier(tiers, 50), 1);
}

}  // namespace
}  // namespace kaiso::storage
