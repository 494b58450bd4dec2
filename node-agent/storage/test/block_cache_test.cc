#include <filesystem>

#include "block_rig.h"
#include "fault/inspect.h"

namespace kaiso::storage {
namespace {

TEST_P(BlockCacheTest, ServesScatteredKeysThatWholeFilesCannotAndFollowsThem) {
  Warm();
  EXPECT_LT(SlowReads(), kFewReads);
  EXPECT_GT(Fast().block_reads, kHotKeys / 2);
  Warm(20, kHotEvery, 24);
  EXPECT_LT(SlowReads(20), kFewReads);
  EXPECT_LE(Fast().space.Used(Use::kCache), kBudget);

  scheme_.block_cache = false;
  ASSERT_OK(rig_.node->ApplyScheme(scheme_));
  Warm(20);
  EXPECT_GT(SlowReads(20), kHotKeys / 2);
  EXPECT_THAT(rig_.FilesOn("fast", ".blocks"), testing::IsEmpty());
}

TEST_P(BlockCacheTest, LeavesAHotRangeToWholeFiles) {
  Warm(4000, 4);
  const uint64_t from_blocks = Fast().block_reads;
  EXPECT_LT(SlowReads(4000, 4), kFewReads);
  EXPECT_LT(Fast().block_reads - from_blocks, kHotKeys / 5);
}

TEST_P(BlockCacheTest, OutlastsScans) {
  Warm();
  const uint64_t written = Store().written_bytes;
  bool more = false;
  ASSERT_OK(rig_.db->Scan({}, [](std::string_view, const Value&) { return true; }, &more));
  // As for a compaction, whose reads are not a user's.
  ASSERT_OK(FromRocksDb(rig_.db->db().VerifyChecksum()));
  Blocks().Flush();
  EXPECT_EQ(Store().written_bytes, written);
  ASSERT_OK(rig_.node->Settle());
  // A scan made of gets reads every block, but each too seldom.
  for (int number = 2; number < kKeys; number += 4) {
    ASSERT_EQ(Get(*rig_.db, KeyOf(number)), contents_[KeyOf(number)]);
    Blocks().Write();
  }
  ASSERT_OK(rig_.node->Settle());
  EXPECT_LT(SlowReads(), kFewReads);
}

TEST_P(BlockCacheTest, ServesBatchesAndLookupsThatMayNotWait) {
  std::vector<std::string> names;
  for (int number = 0; number < kKeys; number += kHotEvery) names.push_back(KeyOf(number));
  std::vector<Key> keys;
  for (const std::string& name : names) keys.push_back({.bytes = name});
  const auto answered = [&](Engine::Waiting waiting) {
    size_t count = 0;
    for (size_t first = 0; first < keys.size(); first += 10) {
      rig_.db->Get(std::span(keys).subspan(first, 10), waiting,
                   [&](size_t index, const Status& status, const Value& value) {
                     EXPECT_TRUE(status.IsBusy() || (status.ok() && value.bytes == contents_[names[first + index]]));
                     count += status.ok() ? 1 : 0;
                     return true;
                   });
      Blocks().Write();
    }
    return count;
  };
  for (int pass = 0; pass < 6; ++pass) {
    EXPECT_EQ(answered(Engine::Waiting::kAllowed), kHotKeys);
    ASSERT_OK(rig_.node->Settle());
  }
  const uint64_t slow_reads = Slow().reads;
  EXPECT_EQ(answered(Engine::Waiting::kAllowed), kHotKeys);
  EXPECT_LT(Slow().reads - slow_reads, kFewReads);
  EXPECT_EQ(answered(Engine::Waiting::kForbidden) > kHotKeys / 2, GetParam() == DriverKind::kPmem);
}

TEST_P(BlockCacheTest, IsWarmAfterARestart) {
  Warm();
  ASSERT_OK(rig_.Open());
  ASSERT_OK(rig_.node->Settle());
  EXPECT_LT(SlowReads(), kFewReads);
  ASSERT_OK(rig_.node->Settle());
  EXPECT_LT(SlowReads(), kFewReads);
  EXPECT_EQ(FindLeak(rig_), "");
}

TEST_P(BlockCacheTest, NeverServesADamagedBlock) {
  Warm();
  rig_.Close();
  int damaged = 0;
  for (const auto& [name, size] : rig_.FilesOn("fast", ".blocks")) {
    const std::string path = JoinPath(rig_.PathOf("fast"), name);
    if (damaged % 4 == 3) {
      std::filesystem::resize_file(path, size / 2);
    } else {
      FlipBit(path, std::array<uint64_t, 3>{100, size - 20, size - 1}[damaged % 4], 0);
    }
    ++damaged;
  }
  ASSERT_OK(rig_.Open());
  EXPECT_GT(SlowReads(), kFewReads);
  EXPECT_THAT(rig_.node->tiers().events().Drain(),
              testing::Contains(testing::Field(&Event::message, testing::HasSubstr("dropped a cached block"))));
  EXPECT_TRUE(Holds(*rig_.db, contents_));
}

TEST_P(BlockCacheTest, NeverServesTheBlocksOfAnotherTableWithTheSameNumber) {
  Warm();
  const std::string cache = rig_.PathOf("fast") + "/cache";
  const std::string saved = rig_.folder.path() + "/saved";
  std::filesystem::copy(cache, saved);
  rig_.db.reset();
  ASSERT_OK(rig_.node->instances().Drop("db"));
  // The first may write a segment that had been waiting for room.
  ASSERT_OK(rig_.node->Settle());
  ASSERT_OK(rig_.node->Settle());
  EXPECT_EQ(Fast().space.Used(Use::kCache), 0);

  ASSERT_OK(rig_.Open());
  ASSERT_OK(Load(*rig_.db, 0, kKeys, &contents_, 1));
  ASSERT_OK(rig_.db->Compact());
  rig_.Close();
  std::filesystem::copy(saved, cache);
  ASSERT_OK(rig_.Open());
  EXPECT_GT(SlowReads(), kHotKeys / 2);
  EXPECT_EQ(Fast().block_reads, 0);
}

TEST_P(BlockCacheTest, FallsBackOnTheHomeWhenItsDeviceFails) {
  Warm();
  system_.Fail({{Call::kRead, Call::kCreate}, rig_.PathOf("fast"), ".blocks"}, EIO);
  Warm(20, kHotEvery, 12);
  EXPECT_TRUE(system_.struck());
  EXPECT_TRUE(Holds(*rig_.db, contents_));
  system_.Heal();
  rig_.node->tiers().tables().Abandon(Fast());
  EXPECT_GT(SlowReads(), kHotKeys / 2);
  EXPECT_EQ(Fast().space.Used(Use::kCache), 0);
}

TEST_P(BlockCacheTest, GivesItsSpaceBackToDataAtOnce) {
  Warm();
  ASSERT_GT(Store().bytes(), kMiB);
  Copy data(Fast(), Use::kTable);
  ASSERT_OK(rig_.node->tiers().Reserve(data, Fast().space.Room(Use::kTable)));
  EXPECT_LT(Store().bytes(), kMiB);
  EXPECT_GT(SlowReads(), kFewReads);
}

TEST_P(BlockCacheTest, KeepsToItsRateOfWear) {
  constexpr uint64_t kRate = 150;
  const Clock::time_point start = Clock::now();
  scheme_.tiers[0].block_write_bytes_per_second = kRate;
  ASSERT_OK(rig_.node->ApplyScheme(scheme_));
  Warm();
  EXPECT_GT(Store().written_bytes, 0);
  EXPECT_LE(Store().written_bytes, ShareOf(kRate, 3601 + Seconds(Clock::now() - start).count()));
}

TEST_P(BlockCacheTest, KeepsToAKeyspacesGreatestShare) {
  Warm();
  for (const uint64_t most : {kMiB, uint64_t{0}}) {
    scheme_.keyspaces[0].shares[0] = {.max_bytes = most};
    ASSERT_OK(rig_.node->ApplyScheme(scheme_));
    Warm();
    uint64_t held = 0;
    for (const auto& table : rig_.node->tiers().tables().All())
      held += table->blocks->census().bytes[0] + (table->cached() == nullptr ? 0 : table->size.load());
    EXPECT_LE(held, most);
    EXPECT_GE(held, most / 2);
  }
}

class CachedIndexes : public BlockCacheTest {
 protected:
  void SetUp() override {
    rig_.config.engine.table_file_bytes = kMiB;
    scheme_.cache_indexes = true;
    BlockCacheTest::SetUp();
  }
};

TEST_P(CachedIndexes, OpenTablesWithoutTheSlowTierWhichThenServesOneReadForAGet) {
  ASSERT_OK(rig_.Open());
  EXPECT_GT(Fast().index_reads, 0);
  EXPECT_EQ(Slow().background_read_bytes, 0);
  EXPECT_EQ(Get(*rig_.db, KeyOf(5000)), contents_[KeyOf(5000)]);
  EXPECT_EQ(Slow().reads, 1);

  scheme_.cache_indexes = false;
  ASSERT_OK(rig_.node->ApplyScheme(scheme_));
  ASSERT_OK(rig_.node->Settle());
  ASSERT_OK(rig_.Open());
  EXPECT_EQ(Fast().index_reads, 0);
  EXPECT_GT(Slow().background_read_bytes, 0);
}

TEST_P(CachedIndexes, GiveWayToTheHomeIfTheyAreAnotherTables) {
  // A sound tail under the right name, as if a table's number and size had been used twice.
  auto tables = rig_.node->tiers().tables().All();
  const auto by_size = [](const auto& table) { return table->size.load(); };
  std::shared_ptr<StoredFile> table = std::ranges::min(tables, {}, by_size);
  std::shared_ptr<StoredFile> other = std::ranges::max(tables, {}, by_size);
  const uint64_t start = RoundDown(table->tail_offset, kPageBytes);
  std::string tail(table->size - start, '\0');
  ASSERT_OK(other->home()->reader->Read(other->size - tail.size(), tail));
  for (size_t at = 0; at < tail.size(); at += 16 * kKiB)
    ASSERT_TRUE(Store().Keep(*table->tail, start + at, std::string_view(tail).substr(at, 16 * kKiB)));
  tables.clear();
  table = other = nullptr;
  ASSERT_OK(rig_.Open());
  EXPECT_TRUE(Holds(*rig_.db, contents_));
}

std::string NameOf(const testing::TestParamInfo<DriverKind>& driver) {
  return driver.param == DriverKind::kPmem ? "pmem" : "posix";
}

INSTANTIATE_TEST_SUITE_P(OnEachDriver, BlockCacheTest, testing::Values(DriverKind::kPmem, DriverKind::kPosix), NameOf);
INSTANTIATE_TEST_SUITE_P(OnEachDriver, CachedIndexes, testing::Values(DriverKind::kPmem, DriverKind::kPosix), NameOf);

}  // namespace
}  // namespace kaiso::storage
