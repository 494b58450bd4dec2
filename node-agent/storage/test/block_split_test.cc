#include "plan/block_split.h"

#include <cmath>
#include <iostream>
#include <numeric>
#include <random>

#include "plan/local_rule.h"
#include "rig.h"
#include "tier/block_cache.h"

namespace kaiso::storage {
namespace {

// 8 MiB, of which one has nearly all of the reads.
SplitTable Patchy(double heat, KeyspaceId keyspace = 0) {
  return {8 * kMiB, heat, {.parts = {{16, kMiB}}, .mean = 2}, 8, keyspace};
}

SplitTable Even(double heat) { return {8 * kMiB, heat}; }

uint64_t BlockBytes(const std::vector<SplitTable>& tables, uint64_t budget,
                    std::map<KeyspaceId, TierShare> shares = {}) {
  return SplitCache(tables, {budget, budget, std::move(shares)}).block_bytes;
}

TEST(SplitCache, GivesTheRoomToWhatGainsMoreForEachByte) {
  EXPECT_EQ(BlockBytes({Patchy(1000), Even(2000)}, 8 * kMiB), kMiB);
  EXPECT_EQ(BlockBytes({Patchy(1000), Even(20'000)}, 8 * kMiB), 0);
}

TEST(SplitCache, CopiesWholeTablesIntoRoomThatBlocksLeave) {
  const Split split = SplitCache(std::vector{Patchy(1000), Patchy(2000)}, {9 * kMiB, 9 * kMiB});
  EXPECT_TRUE(split.tables[0].by_blocks);
  EXPECT_FALSE(split.tables[1].by_blocks);
}

TEST(SplitCache, KeepsToSharesAndToTheMemory) {
  const std::vector tables{Patchy(1000, 1), Patchy(9000, 2)};
  const auto wanted = [&](const SplitBudget& budget) {
    const Split split = SplitCache(tables, budget);
    return std::pair(split.tables[0].least_count <= 16, split.tables[1].least_count <= 16);
  };
  EXPECT_EQ(wanted({kMiB, kMiB}), std::pair(false, true));
  EXPECT_EQ(wanted({kMiB, kMiB, {{1, {.min_bytes = kMiB}}}}), std::pair(true, false));
  EXPECT_EQ(wanted({kMiB, kMiB, {{2, {.max_bytes = 0}}}}), std::pair(true, false));
  EXPECT_EQ(wanted({4 * kMiB, kMiB}), std::pair(false, true));
}

TEST(SplitCache, IsTurnedOnByTheLocalRuleForAFasterTierOfSomeSize) {
  const auto on = [](std::vector<RuleTier> tiers) { return ApplyLocalRule({.tiers = std::move(tiers)}).block_cache; };
  const RuleTier slow{"slow", TierRole::kData, 8 * kGiB};
  EXPECT_TRUE(on({{"fast", TierRole::kCache, kGiB}, slow}));
  EXPECT_FALSE(on({{"fast", TierRole::kData, 8 * kMiB}, slow}));
  EXPECT_FALSE(on({slow}));
}

// The benchmarks' shape, at a twentieth of their size but in the soak. It counts reads, and times nothing.
TEST(ZipfianGets, MissFarLessWithBlocksThanWithWholeFiles) {
  const uint64_t part = Rounds(1) > 1 ? 1 : 20;
  const auto records = static_cast<int>(1'000'000 / part);
  const uint64_t capacity = uint64_t{1040} * records / 4;
  Rig rig({{"fast", capacity, DriverKind::kPmem}, {"slow", 8 * kGiB}});
  rig.config.tiers[1].buffered = true;
  rig.config.engine = {.block_cache_bytes = 16 * kMiB / part,
                       .memtable_bytes = 16 * kMiB / part,
                       .table_file_bytes = 8 * kMiB / part,
                       .base_level_bytes = 32 * kMiB / part};
  ASSERT_OK(rig.Open());
  Scheme scheme = rig.SchemeOf(1, 0, 1, capacity);
  scheme.migration_bytes_per_second = 64 * kGiB;
  ASSERT_OK(rig.node->ApplyScheme(scheme));
  for (int number = 0; number < records; number += 1000) {
    std::vector<std::pair<std::string, std::string>> batch;
    for (int i = number; i < number + 1000; ++i) batch.emplace_back(KeyOf(i), ValueOf(i, 1028));
    std::vector<Write> writes;
    for (const auto& [key, value] : batch) writes.push_back({.key = {.bytes = key}, .value = {.bytes = value}});
    ASSERT_OK(rig.db->Apply(writes, 0));
  }
  ASSERT_OK(rig.db->Flush());
  ASSERT_OK(rig.db->WaitForCompactions());

  std::mt19937_64 random(TestSeed());
  std::vector<int> by_rank(records);
  std::iota(by_rank.begin(), by_rank.end(), 0);
  std::ranges::shuffle(by_rank, random);
  std::discrete_distribution<int> rank(records, 0.5, records + 0.5, [](double r) { return std::pow(r, -0.99); });
  BlockCache& blocks = rig.node->tiers().tables().blocks();
  const Device& slow = rig.node->tiers().DeviceAt(1);
  // Each round has a twentieth as many gets as there are records.
  const auto miss_share = [&](int rounds) {
    const uint64_t before = slow.reads;
    const int gets = records / 20;
    for (int round = 0; round < rounds; ++round) {
      for (int get = 0; get < gets; ++get) {
        const int number = by_rank[rank(random)];
        EXPECT_EQ(Get(*rig.db, KeyOf(number)), ValueOf(number, 1028));
        blocks.Write();
      }
      EXPECT_OK(rig.node->Settle());
    }
    return static_cast<double>(slow.reads - before) / (rounds * gets);
  };

  miss_share(4);
  const double with_files = miss_share(4);
  scheme.block_cache = scheme.cache_indexes = true;
  ASSERT_OK(rig.node->ApplyScheme(scheme));
  miss_share(40);
  const double with_blocks = miss_share(8);
  const uint64_t written = blocks.StoreOn(rig.node->tiers().DeviceAt(0)).written_bytes;
  std::cout << "misses: " << with_files << " with files, " << with_blocks << " with blocks, which wrote " << written
            << " bytes and take " << blocks.memory_bytes() << " of memory for " << capacity << '\n';
  EXPECT_LT(with_blocks * 1.35, with_files);
  EXPECT_LE(blocks.memory_bytes(), std::max(capacity / 100, kMiB));
}

}  // namespace
}  // namespace kaiso::storage
