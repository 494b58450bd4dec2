#include "plan/local_rule.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace kaiso::storage {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

DeviceProfile WritesOf(const std::vector<double>& ops_by_doubling) {
  DeviceProfile profile;
  for (const double ops : ops_by_doubling) profile.writes.push_back({1U << profile.writes.size(), ops});
  return profile;
}

// Keigo's machine and its 200 GiB data set, in its own level numbers: 128 GiB of pmem that
// peaks at 4 writers, over NVMe. The paper gives no writer counts, so here the log and the
// flush count as one each, and the compaction threads spread evenly over L1 to L4.
RuleInput KeigoWith(int background_threads) {
  RuleInput input{.tiers = {{"pmem", TierRole::kData, 128 * kGiB, 1, 4}, {"nvme", TierRole::kData, 1600 * kGiB, 1, 16}},
                  .workload = {.reads_per_second = 1e5, .writes_per_second = 1e5, .log_writers = 1},
                  .log_bytes = 256 * kMiB};
  const std::array<uint64_t, 5> bytes{256 * kMiB, 256 * kMiB, 2560 * kMiB, 25 * kGiB, 172 * kGiB};
  for (int level = 0; level < 5; ++level) {
    input.workload.levels[level] = {bytes[level], level == 0 ? 1.0 : (background_threads - 1) / 4.0};
  }
  return input;
}

// A shard with dynamic level sizes: 1 GiB in L4 to L6.
RuleInput Usual(uint64_t fast_bytes) {
  RuleInput input{.tiers = {{"fast", TierRole::kData, fast_bytes}, {"slow", TierRole::kData, 100 * kGiB}},
                  .workload = {.reads_per_second = 1000, .writes_per_second = 1000},
                  .log_bytes = 32 * kMiB,
                  .level0_bytes = 64 * kMiB};
  input.workload.levels[4].bytes = 24 * kMiB;
  input.workload.levels[5].bytes = 100 * kMiB;
  input.workload.levels[6].bytes = 900 * kMiB;
  return input;
}

TEST(PeakWriters, IsWhereTheCurveTopsBeforeItFalls) {
  EXPECT_EQ(PeakWriters(WritesOf({250, 400, 500, 340, 226, 194, 188})), 4);
  EXPECT_EQ(PeakWriters(WritesOf({250, 500, 480, 460, 300, 200, 200})), 8);
}

TEST(PeakWriters, IsNoLimitWhereMoreWritersDoLittleHarm) {
  EXPECT_EQ(PeakWriters(WritesOf({40, 80, 140, 200, 235, 210, 210})), 0);
  EXPECT_EQ(PeakWriters(WritesOf({100, 50, 100, 100})), 0);
  EXPECT_EQ(PeakWriters({}), 0);
}

TEST(LocalRule, GivesKeigosSchemes) {
  for (const auto& [threads, last_on_pmem] : {std::pair{1, 3}, {2, 3}, {4, 2}, {8, 1}, {16, 1}}) {
    const Scheme scheme = ApplyLocalRule(KeigoWith(threads));
    EXPECT_EQ(scheme.log_tier, 0);
    for (int level = 0; level < kLevels; ++level) {
      EXPECT_EQ(scheme.level_tiers[level], level <= last_on_pmem ? 0 : 1) << threads << " threads, L" << level;
    }
    EXPECT_THAT(scheme.reason, HasSubstr(threads <= 2 ? "does not fit" : "peak of 4 writers"));
  }
}

TEST(LocalRule, MakesKeigosLeftoverPmemACacheAndKeepsAPlaceForTheLog) {
  const Scheme scheme = ApplyLocalRule(KeigoWith(4));
  EXPECT_EQ(scheme.tiers[0].cache_bytes, 112 * kGiB);
  EXPECT_EQ(scheme.tiers[1].cache_bytes, 0);
  EXPECT_EQ(scheme.tiers[0].writer_limit, 3);
  EXPECT_EQ(scheme.tiers[1].writer_limit, 16);
}

TEST(LocalRule, CountsTheWritersThatEachDeviceOfATierTakes) {
  RuleInput input = KeigoWith(8);
  input.tiers[0].devices = 2;
  EXPECT_THAT(ApplyLocalRule(input).level_tiers, ElementsAre(0, 0, 0, 0, 1, 1, 1));
}

class LevelThatLeftACrowdedTier : public testing::Test {
 protected:
  void SetUp() override {
    input_.tiers[0].peak_writers = 4;
    ASSERT_EQ(TierOfL6After(1, /*writers=*/5), 1);
  }

  TierIndex TierOfL6After(int seconds, double writers) {
    input_.workload.log_writers = input_.workload.levels[6].writers = writers / 2;
    Scheme scheme;
    for (; seconds > 0; --seconds) {
      input_.writer_peaks.Note(input_.tiers, input_.workload);
      input_.previous = scheme = ApplyLocalRule(input_);
    }
    return scheme.level_tiers[6];
  }

  RuleInput input_ = Usual(2 * kGiB);
};

TEST_F(LevelThatLeftACrowdedTier, ComesBackAfterMinutesOfCalmAndNotInALull) {
  EXPECT_EQ(TierOfL6After(60, /*writers=*/2), 1);
  EXPECT_EQ(TierOfL6After(120, /*writers=*/2), 0);
}

TEST_F(LevelThatLeftACrowdedTier, ComesBackWithinSixMinutesOfAnyCrowd) {
  ASSERT_EQ(TierOfL6After(1, /*writers=*/500), 1);
  EXPECT_EQ(TierOfL6After(360, /*writers=*/2), 0);
}

TEST_F(LevelThatLeftACrowdedTier, ComesBackAtOnceWhenWritesBecomeFew) {
  input_.workload.writes_per_second = 50;
  EXPECT_EQ(TierOfL6After(1, /*writers=*/0.2), 0);
}

TEST_F(LevelThatLeftACrowdedTier, IsNotSentAwayAgainByAPastPeak) {
  ASSERT_EQ(TierOfL6After(1, /*writers=*/12), 1);
  input_.workload.writes_per_second = 50;
  ASSERT_EQ(TierOfL6After(1, /*writers=*/0.2), 0);
  input_.workload.writes_per_second = 1000;
  EXPECT_EQ(TierOfL6After(1, /*writers=*/2), 0);
}

TEST(LocalRule, PlacesLevelsWhileTheyFit) {
  EXPECT_THAT(ApplyLocalRule(Usual(128 * kMiB)).level_tiers, ElementsAre(0, 0, 0, 0, 0, 1, 1));
  EXPECT_THAT(ApplyLocalRule(Usual(256 * kMiB)).level_tiers, ElementsAre(0, 0, 0, 0, 0, 0, 1));
  EXPECT_THAT(ApplyLocalRule(Usual(2 * kGiB)).level_tiers, testing::Each(0));
}

TEST(LocalRule, GivesTheTierToHotFilesUnderReadsUnlessEverythingFits) {
  RuleInput input = Usual(256 * kMiB);
  input.workload.writes_per_second = 0;
  const Scheme scheme = ApplyLocalRule(input);
  EXPECT_THAT(scheme.level_tiers, ElementsAre(0, 1, 1, 1, 1, 1, 1));
  EXPECT_EQ(scheme.tiers[0].cache_bytes, 256 * kMiB);
  input.tiers[0].capacity_bytes = 2 * kGiB;
  EXPECT_THAT(ApplyLocalRule(input).level_tiers, testing::Each(0));
}

TEST(LocalRule, LendsTheCacheAllSpareRoomWhileWritesAreFew) {
  RuleInput input = Usual(256 * kMiB);
  input.workload.writes_per_second = 300;
  EXPECT_LT(ApplyLocalRule(input).tiers[0].cache_bytes, 64 * kMiB);
  input.workload.writes_per_second = 200;
  input.previous = ApplyLocalRule(input);
  EXPECT_THAT(input.previous->level_tiers, ElementsAre(0, 0, 0, 0, 0, 0, 1));
  EXPECT_EQ(input.previous->tiers[0].cache_bytes, 256 * kMiB);
  input.workload.writes_per_second = 300;
  EXPECT_EQ(ApplyLocalRule(input).tiers[0].cache_bytes, 256 * kMiB);
  input.workload.writes_per_second = 600;
  EXPECT_LT(ApplyLocalRule(input).tiers[0].cache_bytes, 64 * kMiB);
}

TEST(LocalRule, DefersOnASoleTierWhileWritesAreAboutAsManyAsReads) {
  RuleInput input = Usual(256 * kMiB);
  input.tiers.erase(input.tiers.begin());
  const auto defers_at = [&](double writes_per_read) {
    input.workload.writes_per_second = writes_per_read * input.workload.reads_per_second;
    input.previous = ApplyLocalRule(input);
    EXPECT_FALSE(input.previous->staging_compaction);
    return input.previous->deferred_compaction;
  };
  EXPECT_FALSE(defers_at(0.6));
  EXPECT_TRUE(defers_at(1));
  EXPECT_TRUE(defers_at(0.6));
  EXPECT_FALSE(defers_at(0.4));
}

TEST(LocalRule, DefersAndStagesOnlyWhereASlowerTierIsWrittenMuch) {
  RuleInput input = Usual(256 * kMiB);
  input.workload.writes_per_second = 600;
  EXPECT_TRUE(ApplyLocalRule(input).deferred_compaction && !ApplyLocalRule(input).staging_compaction);
  input.workload.writes_per_second = 2 * input.workload.reads_per_second;
  const auto stages = [&] {
    return ApplyLocalRule(input).staging_compaction && ApplyLocalRule(input).deferred_compaction;
  };
  EXPECT_TRUE(stages());
  input.tiers[0].capacity_bytes = 2 * kGiB;
  EXPECT_FALSE(stages());
  input.tiers[0].capacity_bytes = 256 * kMiB;
  input.workload.writes_per_second = 100;
  EXPECT_FALSE(stages());
  const Scheme reading = ApplyLocalRule(input);
  EXPECT_TRUE(reading.keep_heat && reading.informed_compaction && reading.reverse_compaction && reading.block_cache);
  input.tiers.pop_back();
  const Scheme lone = ApplyLocalRule(input);
  EXPECT_FALSE(lone.keep_heat || lone.informed_compaction || lone.reverse_compaction || lone.block_cache);
}

TEST(LocalRule, UsesMiddleTiersAndKeepsDataOffCacheTiers) {
  RuleInput input = Usual(96 * kMiB);
  input.tiers.insert(input.tiers.begin() + 1, {"middle", TierRole::kData, 100 * kMiB});
  input.tiers.insert(input.tiers.begin(), {"local", TierRole::kCache, kGiB});
  const Scheme scheme = ApplyLocalRule(input);
  EXPECT_EQ(scheme.log_tier, 1);
  EXPECT_THAT(scheme.level_tiers, ElementsAre(1, 1, 1, 1, 1, 2, 3));
  EXPECT_EQ(scheme.tiers[0].cache_bytes, kGiB);
}

TEST(LocalRule, PutsEverythingOnALoneTier) {
  RuleInput input = Usual(64 * kMiB);
  input.tiers.pop_back();
  EXPECT_THAT(ApplyLocalRule(input).level_tiers, testing::Each(0));
}

TEST(LocalRule, DoesNotFlapWhileALevelSwellsAndShrinks) {
  for (uint64_t middle = 40 * kMiB; middle < 400 * kMiB; middle += 5 * kMiB) {
    RuleInput input = Usual(256 * kMiB);
    int changes = 0;
    for (int tick = 0; tick < 10; ++tick) {
      input.workload.levels[5].bytes = ShareOf(middle, tick % 2 == 0 ? 0.8 : 1.2);
      const Scheme scheme = ApplyLocalRule(input);
      if (input.previous && input.previous->level_tiers != scheme.level_tiers) ++changes;
      input.previous = scheme;
    }
    EXPECT_LE(changes, 1) << "L5 around " << middle;
  }
}

}  // namespace
}  // namespace kaiso::storage
