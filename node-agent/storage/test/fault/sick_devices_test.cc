#include <future>

#include "fault/fault_system.h"
#include "fault/inspect.h"

namespace kaiso::storage {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr auto kPmem = DriverKind::kPmem;

std::vector<std::string> NotesOf(Rig& rig, size_t device) {
  return rig.node->tiers().devices()[device]->driver->Notes();
}

TEST(Fallbacks, OnlyTheTierThatRefusesDirectIoGoesWithout) {
  FaultSystem system;
  Rig rig({{"fast"}, {"slow"}}, system);
  system.refuse_direct_io_under = rig.PathOf("slow");
  ASSERT_OK(rig.Open());
  ASSERT_OK(rig.node->ApplyScheme(rig.SchemeOf(0, 1, 1)));
  Contents contents;
  ASSERT_OK(Load(*rig.db, 0, 600, &contents));
  ASSERT_OK(rig.db->Compact());
  EXPECT_TRUE(Holds(*rig.db, contents));
  EXPECT_THAT(NotesOf(rig, 0), IsEmpty());
  EXPECT_THAT(NotesOf(rig, 1), ElementsAre(HasSubstr("refuses direct I/O")));
  EXPECT_THAT(rig.node->Report(), HasSubstr("refuses direct I/O"));
}

TEST(Fallbacks, AnOrdinaryFolderDeclaredAsPmemSaysSo) {
  Rig ordinary({{"fast", 8 * kMiB, kPmem}});
  ASSERT_OK(ordinary.Open());
  EXPECT_THAT(ordinary.node->Report(), HasSubstr("not persistent memory"));

  FaultSystem system;
  system.is_pmem = true;
  Rig real({{"fast", 8 * kMiB, kPmem}}, system);
  ASSERT_OK(real.Open());
  EXPECT_THAT(NotesOf(real, 0), IsEmpty());
}

TEST(Fallbacks, BatchesAreReadWithoutIoUringAndTablesWithoutMappings) {
  FaultSystem system;
  system.refuse_io_uring = true;
  system.Fail({{Call::kMapForReading}}, ENOMEM);
  Rig rig({{"fast", 8 * kMiB, kPmem}}, system);
  ASSERT_OK(rig.Open());
  Contents contents;
  ASSERT_OK(Load(*rig.db, 0, 200, &contents));
  ASSERT_OK(rig.db->Flush());
  std::vector<Key> keys;
  for (const auto& entry : contents) keys.push_back({.bytes = entry.first});
  Contents read;
  rig.db->Get(keys, Engine::Waiting::kAllowed, [&](size_t index, const Status& status, const Value& value) {
    read[std::string(keys[index].bytes)] = value.bytes;
    return status.ok();
  });
  EXPECT_TRUE(read == contents);
  EXPECT_THAT(rig.node->Report(), HasSubstr("vm.max_map_count"));
}

// A wait behind the hung device would hang the test.
TEST(SickDevices, AHungSlowTierHoldsUpNeitherTheLogNorReadsOfTheFastTier) {
  for (const bool migrates : {true, false}) {
    FaultSystem system;
    Rig rig({{"fast", 16 * kMiB, kPmem}, {"slow"}}, system);
    ASSERT_OK(rig.Open());
    ASSERT_OK(rig.node->ApplyScheme(rig.SchemeOf(0, 1, 1)));
    Contents contents;
    for (const uint64_t seed : {1, 2}) {
      ASSERT_OK(Load(*rig.db, 0, 100, &contents, seed));
      ASSERT_OK(rig.db->Flush());
    }
    if (migrates) {
      ASSERT_OK(rig.node->ApplyScheme(rig.SchemeOf(0, 0, 1)));
    }
    system.Hang({.under = rig.PathOf("slow")});
    auto stuck = std::async(std::launch::async, [&] { return migrates ? rig.node->Settle() : rig.db->Compact(); });
    system.WaitUntilHung();
    EXPECT_OK(rig.node->ApplyScheme(rig.SchemeOf(0, 1, 1)));
    EXPECT_OK(Load(*rig.db, 100, 900, &contents));  // Several logs and flushes.
    EXPECT_TRUE(Holds(*rig.db, contents));
    EXPECT_THAT(rig.node->Report(), HasSubstr("slow"));
    system.Heal();
    EXPECT_OK(stuck.get());
  }
}

TEST(SickDevices, AfterAFailedSyncNothingIsWrittenUntilAReopen) {
  for (const DriverKind driver : {kPmem, DriverKind::kPosix}) {
    FaultSystem system;
    Rig rig({{"fast", 8 * kMiB, driver}, {"slow"}}, system);
    ASSERT_OK(rig.Open());
    ASSERT_OK(Put(*rig.db, "before", "1"));
    system.Fail({.kinds = {Call::kSync}, .suffix = ".log"}, EIO);
    EXPECT_TRUE(Put(*rig.db, "during", "2").IsIOError());
    system.Heal();
    std::this_thread::sleep_for(std::chrono::milliseconds(700));  // Past the pool's next repair.
    EXPECT_FALSE(Put(*rig.db, "after", "3").ok());
    EXPECT_EQ(Get(*rig.db, "before"), "1");
    ASSERT_OK(rig.Open());
    EXPECT_EQ(Get(*rig.db, "before"), "1");
    EXPECT_THAT(Get(*rig.db, "after"), HasSubstr("NotFound"));
    EXPECT_OK(Put(*rig.db, "after", "3"));
  }
}

TEST(SickDevices, AnInstanceWhoseDropFailedTakesNoWritesThatARestartWouldRemove) {
  FaultSystem system;
  Rig rig({{"only"}}, system);
  ASSERT_OK(rig.Open());
  rig.db.reset();
  system.Fail({.kinds = {Call::kSync}, .suffix = rig.PathOf("only")}, EIO);
  EXPECT_FALSE(rig.node->instances().Drop("db").ok());
  system.Heal();
  EXPECT_THAT(rig.node->instances().Open("db", Instances::IfAbsent::kFail, &rig.db).ToString(),
              HasSubstr("drop it again"));
  EXPECT_OK(rig.node->instances().Drop("db"));
  EXPECT_EQ(FindLeak(rig), "");
}

TEST(Checkpoints, WritingToACopyAndDroppingItLeavesTheOriginalUntouched) {
  FaultSystem system;
  Rig rig({{"fast", 16 * kMiB, kPmem}, {"slow"}}, system);
  ASSERT_OK(rig.Open());
  Contents original;
  ASSERT_OK(Load(*rig.db, 0, 600, &original));
  ASSERT_OK(rig.node->instances().Checkpoint("db", *rig.db, "copy"));
  Contents copied = original;
  ASSERT_OK(Load(*rig.db, 0, 20, &original, 1));
  ASSERT_OK(rig.db->WaitForCompactions());
  const auto files = [&] {
    return std::pair(TreeOf(rig.PathOf("fast") + "/db.1"), TreeOf(rig.PathOf("slow") + "/db.1"));
  };
  const auto before = files();

  std::unique_ptr<Engine> copy;
  ASSERT_OK(rig.node->instances().Open("copy", Instances::IfAbsent::kFail, &copy));
  ASSERT_OK(Load(*copy, 300, 900, &copied, 2));
  ASSERT_OK(copy->Compact());
  EXPECT_TRUE(Holds(*copy, copied));
  copy.reset();
  ASSERT_OK(rig.node->instances().Drop("copy"));

  EXPECT_TRUE(files() == before);
  ASSERT_OK(rig.Open());
  EXPECT_TRUE(Holds(*rig.db, original));
  EXPECT_EQ(FindLeak(rig), "");
}

}  // namespace
}  // namespace kaiso::storage
