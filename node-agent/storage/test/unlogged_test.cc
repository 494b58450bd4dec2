#include <filesystem>
#include <format>
#include <future>
#include <random>

#include "fault/fault_system.h"
#include "fault/inspect.h"

namespace kaiso::storage {
namespace {

using testing::HasSubstr;
constexpr auto kCreate = Instances::IfAbsent::kCreate;

class Unlogged : public testing::Test {
 protected:
  Unlogged() { rig_.config.engine.unlogged = true; }

  // Step N writes N to a counter, and a key of its own.
  Status Step(int number) {
    const std::string counter = std::to_string(number);
    const std::string key = KeyOf(number);
    const std::string value = ValueOf(number, 20'000);
    const std::vector<Write> writes{{.key = {.bytes = "steps"}, .value = {.bytes = counter}},
                                    {.key = {.bytes = key}, .value = {.bytes = value}}};
    return rig_.db->Apply(writes, 0);
  }

  static Contents After(int steps) {
    Contents contents;
    for (int number = 1; number <= steps; ++number) contents[KeyOf(number)] = ValueOf(number, 20'000);
    if (steps > 0) contents["steps"] = std::to_string(steps);
    return contents;
  }

  int DurableSteps() {
    int steps = 0;
    const Key key{.bytes = "steps"};
    const auto visit = [&](size_t, const Status& status, const Value& value) {
      if (status.ok()) steps = std::stoi(std::string(value.bytes));
      return true;
    };
    rig_.db->Get({&key, 1}, Engine::Waiting::kAllowed, visit, Engine::Seeing::kDurable);
    return steps;
  }

  FaultSystem system_;
  Rig rig_{{{"fast", 256 * kMiB, DriverKind::kPmem}, {"slow"}}, system_};
};

TEST_F(Unlogged, WritesNoLogAndKeepsOnlyWhatWasFlushed) {
  ASSERT_OK(rig_.Open());
  ASSERT_OK(Step(1));
  EXPECT_EQ(DurableSteps(), 0);
  ASSERT_OK(rig_.db->Flush());
  ASSERT_OK(Step(2));
  EXPECT_EQ(DurableSteps(), 1);
  EXPECT_TRUE(Holds(*rig_.db, After(2)));
  for (int start = 0; start < 3; ++start) ASSERT_OK(rig_.Open());
  EXPECT_TRUE(Holds(*rig_.db, After(1)));
  EXPECT_EQ(FindLeak(rig_), "");
}

TEST_F(Unlogged, APowerCutLeavesAPrefixWithAllThatWasSeenFlushed) {
  std::mt19937_64 random(TestSeed());
  system_.TrackDurability(rig_.folder.path());
  int durable = 0;
  for (int round = 0; round < Rounds(25); ++round) {
    system_.CutPowerAfter(static_cast<int>(random() % 150));
    if (rig_.Open().ok()) {
      for (int step = DurableSteps() + 1; !system_.interrupted() && Step(step).ok(); ++step) {
        if (random() % 3 == 0) rig_.db->Flush().PermitUncheckedError();
        durable = std::max(durable, DurableSteps());
      }
    }
    rig_.Close();
    system_.Reboot(random());
    ASSERT_OK(rig_.Open());
    ASSERT_GE(DurableSteps(), durable);
    ASSERT_TRUE(Holds(*rig_.db, After(DurableSteps())));
    rig_.Close();
  }
  EXPECT_GT(durable, 0);
}

TEST_F(Unlogged, CompactionDropsNothingByATimeThatIsNotFlushed) {
  ASSERT_OK(rig_.Open());
  ASSERT_OK(Put(*rig_.db, "key", "value", {.written_at_ms = 1, .expires_at_ms = 100}));
  ASSERT_OK(rig_.db->Flush());
  ASSERT_OK(Put(*rig_.db, "later", "value", {.written_at_ms = 100}));
  const rocksdb::Slice key("dkey");  // The memtable does not overlap this, so it is not flushed.
  rocksdb::CompactRangeOptions always;
  always.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kForce;
  ASSERT_OK(rig_.db->db().CompactRange(always, &key, &key));
  EXPECT_EQ(Get(*rig_.db, "key"), "value");

  ASSERT_OK(rig_.db->Flush());
  ASSERT_OK(Put(*rig_.db, "later", "value", {.written_at_ms = 101}));
  ASSERT_OK(rig_.db->db().CompactRange(always, &key, &key));
  EXPECT_THAT(Get(*rig_.db, "key"), HasSubstr("NotFound"));
}

TEST(ExpiryTime, FollowsFlushesThatNeverCatchUpWithTheWrites) {
  ExpiryTime time;
  for (int write = 1; write <= 100; ++write) {
    time.OnApplied(write, write);
    if (write % 10 == 0) time.OnDurable(write - 1);
    ASSERT_LT(time.ms(), write);
    ASSERT_GE(time.ms(), write - 20);
  }
}

TEST_F(Unlogged, ReclaimsWhatHasExpiredWhileIdle) {
  rig_.config.engine.reclaim_within = std::chrono::seconds(1);
  ASSERT_OK(rig_.Open());
  ASSERT_OK(Put(*rig_.db, "key", "value", {.expires_at_ms = 100}));
  ASSERT_TRUE(Eventually([&] { return rig_.lsm().MemtableBytes() == 0; }));
  ASSERT_OK(Put(*rig_.db, "tick", "", {.written_at_ms = 100}));
  EXPECT_TRUE(Eventually([&] { return Holds(*rig_.db, {{"tick", ""}}); }));
}

TEST_F(Unlogged, AManifestThatLostItsLastRecordIsRefused) {
  ASSERT_OK(rig_.Open());
  ASSERT_OK(Step(1));
  ASSERT_OK(rig_.db->Flush());
  rig_.Close();
  const std::string manifest = LastFile(rig_, "fast", "MANIFEST");
  const std::string whole = ReadFile(manifest);
  std::filesystem::resize_file(manifest, whole.size() - 1);
  EXPECT_THAT(rig_.Open().ToString(), HasSubstr("bytes that were synced"));
  rig_.Close();
  WriteFile(manifest, whole);
  ASSERT_OK(rig_.Open());
  EXPECT_TRUE(Holds(*rig_.db, After(1))) << "the refusal must leave the tables alone";
}

TEST_F(Unlogged, ResumesAfterNoSpaceWithEveryEarlierWrite) {
  ASSERT_OK(rig_.Open());
  int steps = 0;
  for (const std::string suffix : {".sst", ""}) {
    system_.Fail({.kinds = {Call::kCreate, Call::kAllocate, Call::kRename}, .suffix = suffix}, ENOSPC);
    Status status;
    while ((status = Step(steps + 1)).ok()) ++steps;
    ASSERT_TRUE(status.IsNoSpace()) << status.ToString();
    EXPECT_LT(DurableSteps(), steps);
    std::this_thread::sleep_for(std::chrono::milliseconds(700));  // For a resume to fail too.
    EXPECT_TRUE(Step(steps + 1).IsNoSpace());
    system_.Heal();
    ASSERT_TRUE(Eventually([&] { return Step(steps + 1).ok(); }));
    EXPECT_TRUE(Holds(*rig_.db, After(++steps)));
  }
  ASSERT_OK(rig_.db->Flush());
  ASSERT_OK(rig_.Open());
  EXPECT_TRUE(Holds(*rig_.db, After(steps)));
}

TEST_F(Unlogged, ACheckpointHasUnflushedWritesAndSurvivesAPowerCut) {
  system_.TrackDurability(rig_.folder.path());
  ASSERT_OK(rig_.Open());
  for (int step = 1; step <= 30; ++step) ASSERT_OK(Step(step));
  ASSERT_OK(rig_.node->instances().Checkpoint("db", *rig_.db, "child"));
  ASSERT_OK(Step(31));
  system_.CutPowerAfter(0);
  rig_.Close();
  system_.Reboot(TestSeed());
  ASSERT_OK(rig_.Open());
  ASSERT_OK(rig_.node->instances().Open("child", Instances::IfAbsent::kFail, &rig_.db));
  EXPECT_TRUE(Holds(*rig_.db, After(30)));
}

TEST_F(Unlogged, FlushesAndCheckpointsDoNotWaitForCompactions) {
  ASSERT_OK(rig_.Open());
  ASSERT_OK(rig_.db->db().SetOptions({{"level0_slowdown_writes_trigger", "4"}}));
  rig_.db->db().AbortAllCompactions();
  for (int step = 1; step <= 6; ++step) {
    ASSERT_OK(Step(step));
    ASSERT_OK(step < 6 ? rig_.db->Flush() : rig_.node->instances().Checkpoint("db", *rig_.db, "child"));
  }
  EXPECT_EQ(DurableSteps(), 6);
}

TEST_F(Unlogged, AHungCheckpointHoldsUpNoOtherInstance) {
  ASSERT_OK(rig_.Open());
  Instances& instances = rig_.node->instances();
  ASSERT_OK(Step(1));
  system_.Hang({.kinds = {Call::kCreate}, .suffix = ".sst"});
  auto checkpoint = std::async(std::launch::async, [&] { return instances.Checkpoint("db", *rig_.db, "child"); });
  system_.WaitUntilHung();

  std::unique_ptr<Engine> other;
  EXPECT_OK(instances.Open("other", kCreate, &other));
  other.reset();
  EXPECT_OK(instances.Open("other", kCreate, &other));
  EXPECT_THAT(instances.Labels(), testing::ElementsAre("db", "other"));
  EXPECT_TRUE(instances.Open("child", kCreate, &other).IsBusy());
  system_.Heal();
  EXPECT_OK(checkpoint.get());
}

TEST_F(Unlogged, ManyInstancesShareTheMemtableBudget) {
  constexpr uint64_t kBudget = 8 * kMiB;
  rig_.config.engine = {.memtable_budget_bytes = kBudget, .unlogged = true};
  ASSERT_OK(rig_.Open());
  std::vector<std::unique_ptr<Engine>> all(40);
  for (size_t i = 0; i < all.size(); ++i) {
    ASSERT_OK(rig_.node->instances().Open(std::format("i{}", i), kCreate, &all[i]));
    ASSERT_OK(Put(*all[i], "key", "value"));
  }
  const rocksdb::WriteBufferManager& memory = *rig_.db->db().GetDBOptions().write_buffer_manager;
  EXPECT_LT(memory.memory_usage(), all.size() * 16 * kKiB);

  system_.Hang({.kinds = {Call::kCreate}, .suffix = ".sst"});
  auto writing = std::async(std::launch::async, [&] {
    for (size_t i = 0; i < 200; ++i)
      EXPECT_OK(Put(*all[i % all.size()], KeyOf(static_cast<int>(i)), ValueOf(i, 100'000)));
  });
  EXPECT_TRUE(Eventually([&] { return memory.memory_usage() >= kBudget; }));
  EXPECT_EQ(writing.wait_for(std::chrono::milliseconds(500)), std::future_status::timeout)
      << "writers must wait for flushes";
  system_.Heal();
  writing.get();
  EXPECT_TRUE(Eventually([&] { return memory.memory_usage() < kBudget; }));
}

}  // namespace
}  // namespace kaiso::storage
