#include <atomic>
#include <filesystem>
#include <thread>

#include "rig.h"

namespace kaiso::storage {
namespace {

const std::vector<RigTier> kTwoTiers{{"fast", 256 * kMiB, DriverKind::kPmem}, {"slow"}};

// Checks, on the disk, that every table lies on the tier that its level should have.
void ExpectPlacedByLevel(const Rig& rig, int cut) {
  std::vector<rocksdb::LiveFileMetaData> tables;
  rig.db->db().GetLiveFilesMetaData(&tables);
  for (const rocksdb::LiveFileMetaData& table : tables) {
    EXPECT_EQ(rig.FilesOn(table.level < cut ? "fast" : "slow", table.relative_filename).size(), 1)
        << table.relative_filename << " of L" << table.level;
  }
  EXPECT_EQ(rig.TablesOn("fast") + rig.TablesOn("slow"), tables.size());
}

TEST(Placement, WritesTheLogAndEachLevelToItsTier) {
  Rig rig(kTwoTiers);
  ASSERT_OK(rig.Open());
  ASSERT_OK(rig.node->ApplyScheme(rig.SchemeOf(0, 1, 1)));
  Contents contents;
  ASSERT_OK(Load(*rig.db, 0, 3000, &contents));
  ASSERT_OK(rig.db->Compact());
  ASSERT_OK(Load(*rig.db, 0, 100, &contents, 1));
  ASSERT_OK(rig.db->Flush());
  ASSERT_OK(rig.db->WaitForCompactions());
  ExpectPlacedByLevel(rig, 1);  // Nothing has been moved: Settle was never called.
  EXPECT_EQ(rig.TablesOn("fast"), 1);
  EXPECT_EQ(rig.FilesOn("fast", ".log").size(), 1);
  EXPECT_EQ(rig.FilesOn("slow", ".log").size(), 0);
  EXPECT_TRUE(Holds(*rig.db, contents));
}

TEST(Placement, WritesALevelsNextFileWhereANewSchemeSays) {
  Rig rig(kTwoTiers);
  ASSERT_OK(rig.Open());
  Contents contents;
  for (const int cut : {1, 0}) {
    ASSERT_OK(rig.node->ApplyScheme(rig.SchemeOf(0, cut, 1)));
    ASSERT_OK(Load(*rig.db, 0, 50, &contents, cut));
    ASSERT_OK(rig.db->Flush());
    EXPECT_EQ(rig.TablesOn("fast"), 1);  // Nothing moves, so each table lies where it was written.
    EXPECT_EQ(rig.TablesOn("slow"), 1 - cut);
  }
  EXPECT_TRUE(Holds(*rig.db, contents));
}

TEST(Placement, FollowsATrivialMoveWithARealOne) {
  Rig rig(kTwoTiers);
  ASSERT_OK(rig.Open());
  ASSERT_OK(rig.node->ApplyScheme(rig.SchemeOf(0, 1, 1)));
  Contents contents;
  for (int first = 0; first < 400; first += 100) {  // Four tables that do not overlap.
    ASSERT_OK(Load(*rig.db, first, first + 100, &contents));
    ASSERT_OK(rig.db->Flush());
  }
  ASSERT_OK(rig.db->WaitForCompactions());
  ASSERT_EQ(rig.TablesOn("fast"), 4);
  ASSERT_OK(rig.node->Settle());
  EXPECT_GT(rig.TablesOn("slow"), 0);
  ExpectPlacedByLevel(rig, 1);
  EXPECT_TRUE(Holds(*rig.db, contents));
}

TEST(Placement, MovesTablesUnderAnOpenIteratorAndKeepsTheSchemeAcrossARestart) {
  Rig rig(kTwoTiers);
  ASSERT_OK(rig.Open());
  Contents contents;
  ASSERT_OK(Load(*rig.db, 0, 2000, &contents));
  ASSERT_OK(rig.db->Compact());
  Contents seen;
  bool more = false;
  const auto move_meanwhile = [&](std::string_view key, const Value& value) {
    if (seen.size() % 500 == 0) {
      const int cut = seen.size() % 1000 == 0 ? 0 : kLevels;
      EXPECT_OK(rig.node->ApplyScheme(rig.SchemeOf(0, cut, 1)));
      EXPECT_OK(rig.node->Settle());
      ExpectPlacedByLevel(rig, cut);
    }
    return seen.emplace(key, value.bytes).second;
  };
  ASSERT_OK(rig.db->Scan({}, move_meanwhile, &more));
  EXPECT_TRUE(seen == contents);

  const Scheme last = rig.SchemeOf(1, 3, 0);
  ASSERT_OK(rig.node->ApplyScheme(last));
  ASSERT_OK(rig.Open());
  EXPECT_TRUE(*rig.node->tiers().scheme() == last);
}

TEST(Placement, CountsAndMovesHardLinksTogether) {
  Rig rig(kTwoTiers);
  ASSERT_OK(rig.Open());
  Contents contents;
  ASSERT_OK(Load(*rig.db, 0, 2000, &contents));
  ASSERT_OK(rig.db->Compact());
  ASSERT_OK(rig.node->instances().Checkpoint("db", *rig.db, "copy"));
  ASSERT_OK(rig.Open());
  ASSERT_OK(rig.node->ApplyScheme(rig.SchemeOf(0, 0, 1)));
  ASSERT_OK(rig.node->Settle());

  EXPECT_EQ(rig.TablesOn("fast"), 0);
  for (const auto& [path, size] : rig.FilesOn("slow", ".sst")) {
    EXPECT_EQ(std::filesystem::hard_link_count(rig.PathOf("slow") + "/" + path), 2) << path;
  }
  EXPECT_THAT(rig.node->tiers().devices()[1]->space.Used(),
              testing::AllOf(testing::Gt(2'000'000), testing::Lt(2'500'000)));
  std::unique_ptr<Engine> copy;
  ASSERT_OK(rig.node->instances().Open("copy", Instances::IfAbsent::kFail, &copy));
  EXPECT_TRUE(Holds(*copy, contents));
}

TEST(Placement, KeepsEachInstanceToOneDeviceOfATier) {
  Rig rig({{.name = "disks", .devices = 2}});
  ASSERT_OK(rig.Open());
  std::unique_ptr<Engine> other;
  ASSERT_OK(rig.node->instances().Open("other", Instances::IfAbsent::kCreate, &other));
  Contents contents;
  ASSERT_OK(Load(*rig.db, 0, 1000, &contents));
  ASSERT_OK(Load(*other, 0, 1000, &contents));
  EXPECT_TRUE(std::filesystem::exists(rig.PathOf("disks", 0) + "/db.1/CURRENT"));
  EXPECT_FALSE(std::filesystem::exists(rig.PathOf("disks", 1) + "/db.1"));
  EXPECT_TRUE(std::filesystem::exists(rig.PathOf("disks", 1) + "/other.2/CURRENT"));
  EXPECT_FALSE(std::filesystem::exists(rig.PathOf("disks", 0) + "/other.2"));
}

TEST(Placement, MigratesNoFasterThanTheSchemesRate) {
  Rig rig(kTwoTiers);
  ASSERT_OK(rig.Open());
  Contents contents;
  ASSERT_OK(Load(*rig.db, 0, 2000, &contents));
  ASSERT_OK(rig.db->Compact());
  Scheme scheme = rig.SchemeOf(0, 0, 1);
  scheme.migration_bytes_per_second = 2'000'000;
  ASSERT_OK(rig.node->ApplyScheme(scheme));
  const Clock::time_point start = Clock::now();
  ASSERT_OK(rig.node->Settle());
  EXPECT_GT(Seconds(Clock::now() - start).count(), 0.8);  // The last table's bytes are not waited for.
  EXPECT_EQ(rig.TablesOn("fast"), 0);
}

// Notes the most table writes that were ever inside the kernel at once.
class OverlapCounter : public System {
 public:
  int Write(int fd, uint64_t offset, std::string_view data) override {
    if (data.size() < 100 * kKiB) return System::Write(fd, offset, data);
    const int now = ++inside_;
    if (now > most) most = now;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    --inside_;
    return System::Write(fd, offset, data);
  }

  std::atomic<int> most = 0;

 private:
  std::atomic<int> inside_ = 0;
};

TEST(Placement, HoldsFlushesCompactionsAndMigrationsTogetherToTheWriterLimit) {
  for (const uint32_t limit : {0, 1}) {
    OverlapCounter system;
    Rig rig(kTwoTiers, system);
    ASSERT_OK(rig.Open());
    Contents contents;
    ASSERT_OK(Load(*rig.db, 0, 2000, &contents));
    Scheme scheme = rig.SchemeOf(0, 0, 1);
    scheme.tiers[1].writer_limit = limit;
    ASSERT_OK(rig.node->ApplyScheme(scheme));
    std::jthread moving([&] { EXPECT_OK(rig.node->Settle()); });
    ASSERT_OK(Load(*rig.db, 0, 2000, &contents, 1));
    moving.join();
    EXPECT_EQ(system.most == 1, limit == 1) << system.most << " writers under a limit of " << limit;
  }
}

TEST(Placement, FollowsTheLocalRuleAsTheLoadTurnsFromWritesToReads) {
  Rig rig({{"fast", 4 * kMiB, DriverKind::kPmem}, {"slow"}});
  rig.config.tune_in_background = true;
  ASSERT_OK(rig.Open());
  Contents contents;
  ASSERT_OK(Load(*rig.db, 0, 8000, &contents));
  ASSERT_OK(rig.db->WaitForCompactions());
  ASSERT_OK(rig.node->Settle());
  EXPECT_THAT(rig.node->tiers().scheme()->reason, testing::HasSubstr("does not fit"));
  const Clock::time_point deadline = Clock::now() + std::chrono::minutes(2);
  while (rig.node->tiers().scheme()->reason.find("only reads") == std::string::npos || rig.CopiesOn("fast") == 0) {
    for (int key = 0; key < 500; ++key) ASSERT_EQ(Get(*rig.db, KeyOf(key)), contents[KeyOf(key)]);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    ASSERT_TRUE(Clock::now() < deadline) << rig.node->Report();
  }
}

}  // namespace
}  // namespace kaiso::storage
