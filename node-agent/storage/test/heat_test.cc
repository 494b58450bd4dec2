// Heat by key range, and what it survives.
#include <format>
#include <numeric>

#include "base/document.h"
#include "heat_rig.h"
#include "plan/aging.h"
#include "plan/heat_map.h"

namespace kaiso::storage {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr int kHotFirst = 6000;
constexpr int kHotEnd = 8000;

TEST(HeatMap, SpreadsAWideTablesHeatOverWhatLiesBeneathIt) {
  const HeatMap map({{"a", "z", 100, 40}, {"a", "m", 100, 0}, {"m", "z", 200, 60}});
  EXPECT_DOUBLE_EQ(map.DensityAt("c"), 0.1);
  EXPECT_DOUBLE_EQ(map.DensityAt("m"), 0.4);
  EXPECT_EQ(map.DensityAt("z"), 0);
  EXPECT_EQ(map.DensityAt(""), 0);
}

TEST(HeatMap, OutlinesByBytes) {
  EXPECT_THAT(HeatMap({{"m", "z", 100, 90}, {"a", "m", 300, 30}}).Outline(4), ElementsAre(83, 83, 83, 750));
  EXPECT_THAT(HeatMap({{"a", "z", 100, 0}}).Outline(4), ElementsAre());
  EXPECT_THAT(HeatMap({}).Outline(4), ElementsAre());
}

// What is left of some heat after ten seconds of a load on 99 tables, whose own heat comes on top.
double LeftAfterTenSeconds(double old_heat, double reads_per_second) {
  double left = 1;
  double heat = old_heat;
  for (int round = 0; round < 20; ++round) {
    const double kept = HeatKept(0.5, reads_per_second / 2, heat, 99);
    left *= kept;
    heat = heat * kept + reads_per_second / 2;
  }
  return left;
}

TEST(HeatAging, HalvesInTenSecondsUnlessTheLoadIsLightOrHasFallen) {
  constexpr double kSteady = 100'000 * 10 / std::numbers::ln2;
  EXPECT_NEAR(LeftAfterTenSeconds(kSteady, 100'000), 0.5, 1e-9);
  EXPECT_NEAR(LeftAfterTenSeconds(kSteady, 60'000), 0.5, 1e-9);
  EXPECT_NEAR(LeftAfterTenSeconds(0, 100'000), 0.5, 1e-9);
  EXPECT_NEAR(LeftAfterTenSeconds(kSteady, 10'000), 0.12, 0.01);
  EXPECT_NEAR(LeftAfterTenSeconds(kSteady, 64), std::exp2(-0.1), 1e-9);
  EXPECT_EQ(LeftAfterTenSeconds(kSteady, 0), 1);
  EXPECT_EQ(HeatKept(0, 10, 10, 1), 1);
}

// The heat that the node holds for the keys [first, end).
double HeatOf(const Rig& rig, int first, int end) {
  double heat = 0;
  for (const auto& table : rig.node->tiers().tables().All()) {
    std::vector<HeatBucket> buckets;
    table->ranges.AppendBuckets(table->size, table->heat, &buckets);
    for (const HeatBucket& bucket : buckets) {
      if (bucket.end.substr(1) > KeyOf(first) && bucket.first.substr(1) < KeyOf(end)) heat += bucket.heat;
    }
  }
  return heat;
}

class HotRange : public testing::Test {
 protected:
  void Start(bool keep_heat) {
    rig_.scheme = rig_.SchemeOf(0, 1, 1, 3 * kMiB);
    rig_.scheme.keep_heat = keep_heat;
    ASSERT_OK(rig_.Fill());
    rig_.Read(kHotFirst, kHotEnd, 4000);
    ASSERT_OK(rig_.node->Settle());
  }

  void ExpectHeatOnTheRangeAlone(double about) const {
    const double all = HeatOf(rig_, 0, HeatRig::kKeys);
    EXPECT_NEAR(all, about, about / 4);
    EXPECT_GT(HeatOf(rig_, kHotFirst, kHotEnd), 0.98 * all);
  }

  double MissesAfterACompaction() {
    EXPECT_OK(rig_.db->Compact());
    EXPECT_OK(rig_.db->WaitForCompactions());
    EXPECT_OK(rig_.node->Settle());
    const double misses = rig_.Read(kHotFirst, kHotEnd, 1000);
    std::cout << "misses after a compaction: " << misses << '\n';
    return misses;
  }

  HeatRig rig_;
};

TEST_F(HotRange, IsFinerThanATable) {
  Start(/*keep_heat=*/true);
  ASSERT_OK(rig_.Flush([next = 0]() mutable { return 70 * next++; }));
  const double before = HeatOf(rig_, 0, 4000);
  rocksdb::ReadOptions past_memory(rocksdb::Env::IOActivity::kGet);
  past_memory.fill_cache = false;
  for (int get = 0; get < 500; ++get) {
    std::string value;
    ASSERT_OK(rig_.db->db().Get(past_memory, "d" + KeyOf(14000), &value));
  }
  ASSERT_OK(rig_.node->Settle());
  EXPECT_GE(HeatOf(rig_, 14000, 14001), 450);
  EXPECT_LE(HeatOf(rig_, 0, 4000), before);
}

TEST_F(HotRange, IsCachedAgainBeforeItsNextReadAfterACompaction) {
  Start(/*keep_heat=*/true);
  const double heat = HeatOf(rig_, 0, HeatRig::kKeys);
  ASSERT_OK(rig_.db->Compact());
  ASSERT_OK(rig_.db->WaitForCompactions());
  ExpectHeatOnTheRangeAlone(heat);
  EXPECT_GT(rig_.activity().heirs, 10);
  ASSERT_OK(rig_.node->Settle());
  const double misses = rig_.Read(kHotFirst, kHotEnd, 1000);
  std::cout << "misses after a compaction: " << misses << '\n';
  EXPECT_LT(misses, 0.05);
}

TEST_F(HotRange, IsForgottenInACompactionWithoutTheSwitch) {
  Start(/*keep_heat=*/false);
  EXPECT_GT(MissesAfterACompaction(), 0.9);
}

TEST_F(HotRange, EarnsNoCopiesWhereTablesAreReplacedBeforeTheyAreRead) {
  Start(/*keep_heat=*/true);
  ASSERT_OK(rig_.db->Compact());
  ASSERT_OK(rig_.db->WaitForCompactions());
  EXPECT_GT(MissesAfterACompaction(), 0.9);
  EXPECT_GT(HeatOf(rig_, kHotFirst, kHotEnd), 1000);
}

TEST_F(HotRange, SurvivesASplit) {
  Start(/*keep_heat=*/true);
  const double heat = HeatOf(rig_, 0, HeatRig::kKeys);
  ASSERT_OK(rig_.node->instances().Checkpoint("db", *rig_.db, "child"));
  rig_.db.reset();
  ASSERT_OK(rig_.node->instances().Drop("db"));
  ASSERT_OK(rig_.node->instances().Open("child", Instances::IfAbsent::kFail, &rig_.db));
  ASSERT_OK(rig_.db->Compact());
  ASSERT_OK(rig_.db->WaitForCompactions());
  ExpectHeatOnTheRangeAlone(heat);
}

TEST_F(HotRange, SurvivesARestart) {
  Start(/*keep_heat=*/true);
  const double heat = HeatOf(rig_, 0, HeatRig::kKeys);
  ASSERT_OK(rig_.Open());
  ExpectHeatOnTheRangeAlone(heat);
}

TEST_F(HotRange, IsLeftBehindWithAWarningIfItsRecordCannotBeRead) {
  Start(/*keep_heat=*/true);
  for (const auto& [content, cause] : {std::pair{"\x02", "format 2"}, {"\x01 torn", "cut short"}}) {
    rig_.Close();
    ASSERT_OK(WriteDocument(System::Real(), rig_.PathOf("fast") + "/heat", content));
    ASSERT_OK(rig_.Open());
    EXPECT_THAT(rig_.node->tiers().events().Drain(),
                testing::Contains(testing::Field(&Event::message, HasSubstr(cause))));
    EXPECT_EQ(HeatOf(rig_, 0, HeatRig::kKeys), 0);
  }
  EXPECT_TRUE(Holds(*rig_.db, rig_.contents));
}

TEST_F(HotRange, IsOutlinedInTheReport) {
  Start(/*keep_heat=*/true);
  rig_.db.reset();
  ASSERT_OK(rig_.node->instances().SetKeyspace("db", 7));
  ASSERT_OK(rig_.node->Settle());
  const std::vector<uint32_t> outline = rig_.node->tuner().snapshot().workload.keyspaces.at(0).range_heat;
  ASSERT_EQ(outline.size(), 16);
  EXPECT_GT(std::reduce(outline.begin() + 6, outline.begin() + 9), 970);
}

TEST(KeyBounds, TakeLargeValuesAndLongKeysWithOnePrefix) {
  HeatRig rig;
  rig.scheme.keep_heat = true;
  ASSERT_OK(rig.Open());
  ASSERT_OK(rig.node->ApplyScheme(rig.scheme));
  for (int number = 0; number < 40; ++number) {
    const std::string key = std::string(number < 20 ? 8000 : 1, 'k') + KeyOf(number);
    ASSERT_OK(Put(*rig.db, key, rig.contents[key] = ValueOf(number, number % 7 == 0 ? 100'000 : 10)));
  }
  for (int pass = 0; pass < 2; ++pass) {
    ASSERT_OK(rig.db->Compact());
    ASSERT_OK(rig.db->WaitForCompactions());
    EXPECT_TRUE(Holds(*rig.db, rig.contents));
    ASSERT_OK(rig.node->Settle());
  }
  for (const auto& table : rig.node->tiers().tables().All()) {
    std::vector<HeatBucket> buckets;
    table->ranges.AppendBuckets(table->size, 1, &buckets);
    uint64_t bytes = 0;
    for (const HeatBucket& bucket : buckets) bytes += bucket.bytes;
    EXPECT_EQ(bytes, table->size);
  }
}

}  // namespace
}  // namespace kaiso::storage
