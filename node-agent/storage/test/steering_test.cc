// Informed, reverse, deferred and staging compaction. These count bytes and reads, and time nothing.
#include <cmath>
#include <format>
#include <numeric>
#include <random>

#include "engine/leeway.h"
#include "engine/lsm.h"
#include "heat_rig.h"
#include "plan/compactions.h"

namespace kaiso::storage {
namespace {

using testing::ElementsAre;

constexpr int kKeys = HeatRig::kKeys;

std::function<int()> Uniform(uint64_t seed) {
  return [random = std::mt19937_64(seed)]() mutable { return static_cast<int>(random() % kKeys); };
}

std::function<int()> Zipfian(uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<int> by_rank(kKeys);
  std::iota(by_rank.begin(), by_rank.end(), 0);
  std::ranges::shuffle(by_rank, random);
  std::discrete_distribution<int> rank(kKeys, 0.5, kKeys + 0.5, [](double r) { return std::pow(r, -0.99); });
  return [=]() mutable { return by_rank[rank(random)]; };
}

// A pause of a second merges the pile too, so a busy machine may need more than one try.
void PileUp(HeatRig& rig, size_t files, const std::function<int()>& next) {
  for (int flush = 0; flush < 200 && rig.TablesIn(0) < files; ++flush) ASSERT_OK(rig.Flush(next));
  ASSERT_EQ(rig.TablesIn(0), files) << "the trigger is "
                                    << rig.db->db().GetOptions().level0_file_num_compaction_trigger;
}

TEST(DeferredCompaction, PilesUpPastRocksDbsStallWithinTheRoomAndLeavesNoDebtUnpaid) {
  HeatRig rig(128 * kMiB);
  ASSERT_OK(rig.Fill());
  // Only now, since a slightly smaller pile, sized while the tree still grew, would stand.
  rig.scheme.deferred_compaction = true;
  ASSERT_OK(rig.node->ApplyScheme(rig.scheme));
  const uint64_t slow_bytes = rig.slow().written_bytes;
  const std::function<int()> next = Uniform(TestSeed());
  rig.activity().Of(0).compaction_stall_nanos = 0;
  PileUp(rig, 26, next);
  EXPECT_EQ(rig.activity().Of(0).compaction_stall_nanos, 0);
  EXPECT_EQ(rig.activity().deferred_tables, 23);
  EXPECT_LT(rig.slow().written_bytes - slow_bytes, 256 * kKiB);
  EXPECT_TRUE(Holds(*rig.db, rig.contents));

  ASSERT_OK(rig.db->WaitForCompactions());
  EXPECT_EQ(rig.TablesIn(0), 0);
  EXPECT_EQ(rig.activity().deferred_tables, 0);
  EXPECT_TRUE(Holds(*rig.db, rig.contents));
}

Status FillSoleTier(HeatRig& rig) {
  rig.config.engine.short_pause = std::chrono::hours(1);
  rig.config.tiers.pop_back();
  rig.scheme.level_tiers.fill(0);
  rig.scheme.tiers.pop_back();
  rig.scheme.deferred_compaction = true;
  return rig.Fill();
}

TEST(DeferredCompaction, OnASoleTierTheWrittenInstancesShareWhatIdleOnesLeaveFree) {
  HeatRig rig(64 * kMiB);
  ASSERT_OK(FillSoleTier(rig));
  const Folder written(rig.node->tiers(), "written", {.homes = {&rig.fast()}});
  const uint64_t room = LeewayOf(written, rig.scheme, rig.config.engine, /*share=*/0.25).room_bytes;
  EXPECT_GT(room, 8 * kMiB);
  EXPECT_LE(room, rig.fast().space.Room(Use::kTable) / 4);
}

TEST(DeferredCompaction, OnASoleTierPilesUpUntilReadsHavePaidForTheMerge) {
  HeatRig rig(256 * kMiB);
  ASSERT_OK(FillSoleTier(rig));
  PileUp(rig, 12, Uniform(TestSeed()));
  EXPECT_EQ(rig.activity().deferred_tables, 9);
  for (int get = 0; get < 4000; ++get) ASSERT_EQ(Get(*rig.db, KeyOf(get)), rig.contents[KeyOf(get)]);
  ASSERT_OK(rig.db->WaitForCompactions(Engine::Deferred::kLeave));
  EXPECT_EQ(rig.TablesIn(0), 0);
  EXPECT_TRUE(Holds(*rig.db, rig.contents));
}

TEST(DeferredCompaction, OnASoleTierAShortPauseMergesThePile) {
  HeatRig rig(256 * kMiB);
  ASSERT_OK(FillSoleTier(rig));
  const std::function<int()> next = Uniform(TestSeed());
  const auto watch = [&] {
    dynamic_cast<Lsm&>(*rig.db).WatchForPause();
    EXPECT_OK(rig.db->WaitForCompactions(Engine::Deferred::kLeave));
    return rig.TablesIn(0);
  };
  for (const size_t files : {6, 7}) {
    PileUp(rig, files, next);
    EXPECT_EQ(watch(), files);
  }
  EXPECT_EQ(watch(), 0);
  EXPECT_TRUE(Holds(*rig.db, rig.contents));
}

TEST(DeferredCompaction, AboveASlowTierAShortPauseLeavesThePile) {
  HeatRig rig(128 * kMiB);
  rig.scheme.deferred_compaction = true;
  ASSERT_OK(rig.Fill());
  PileUp(rig, 10, Uniform(TestSeed()));
  for (int watch = 0; watch < 2; ++watch) dynamic_cast<Lsm&>(*rig.db).WatchForPause();
  ASSERT_OK(rig.db->WaitForCompactions(Engine::Deferred::kLeave));
  EXPECT_EQ(rig.TablesIn(0), 10);
}

TEST(DeferredCompaction, EndsWithItsSwitch) {
  HeatRig rig(128 * kMiB);
  rig.scheme.deferred_compaction = true;
  ASSERT_OK(rig.Fill());
  PileUp(rig, 10, Uniform(TestSeed()));
  rig.scheme.deferred_compaction = false;
  ASSERT_OK(rig.node->ApplyScheme(rig.scheme));
  ASSERT_OK(rig.db->WaitForCompactions(Engine::Deferred::kLeave));
  EXPECT_EQ(rig.TablesIn(0), 0);
  EXPECT_EQ(rig.db->db().GetOptions().level0_slowdown_writes_trigger,
            rocksdb::Options().level0_slowdown_writes_trigger);
}

TEST(StagingCompaction, MergesThePileOnTheFastTierOnceReadsHavePaidForIt) {
  HeatRig rig(128 * kMiB);
  rig.scheme.deferred_compaction = rig.scheme.staging_compaction = true;
  ASSERT_OK(rig.Fill());
  PileUp(rig, 10, Uniform(TestSeed()));
  // RocksDB would not open with these, and the pile's bound rests on its taking them later.
  EXPECT_LT(rig.db->db().GetOptions().level0_slowdown_writes_trigger,
            rig.db->db().GetOptions().level0_file_num_compaction_trigger);
  const auto slow_tables = rig.FilesOn("slow", ".sst");
  rig.Read(0, kKeys, 2000);
  ASSERT_OK(rig.db->WaitForCompactions(Engine::Deferred::kLeave));
  EXPECT_EQ(rig.TablesIn(0), 0);
  EXPECT_GE(rig.activity().staging_compactions, 1);
  EXPECT_EQ(rig.FilesOn("slow", ".sst"), slow_tables);
  EXPECT_TRUE(Holds(*rig.db, rig.contents));
}

TEST(StagingCompaction, LeavesLevelsWithTheirOwnCompressionAlone) {
  HeatRig rig(16 * kMiB);
  rig.scheme.staging_compaction = true;
  rig.scheme.compression[kLastLevel] = Compression::kZstd;
  ASSERT_OK(rig.Fill());
  EXPECT_EQ(rig.db->db().GetOptions().max_bytes_for_level_base, rig.config.engine.base_level_bytes);
}

struct Written {
  double fast;
  double slow;
};

// For each byte of zipfian updates, without the log.
Written WriteCosts(uint64_t seed, uint64_t fast_bytes, bool deferred, bool staging,
                   Compression last_level = Compression::kNone) {
  HeatRig rig(fast_bytes);
  rig.scheme.compression[kLastLevel] = last_level;
  rig.scheme.deferred_compaction = deferred;
  rig.scheme.staging_compaction = staging;
  EXPECT_OK(rig.Fill());
  const uint64_t spills = rig.activity().spills;
  const std::function<int()> next = Zipfian(seed);
  const auto run = [&](int flushes) {
    for (int flush = 0; flush < flushes; ++flush) EXPECT_OK(rig.Flush(next));
    return std::pair<double, double>(rig.fast().written_bytes - rig.activity().log_bytes, rig.slow().written_bytes);
  };
  constexpr int kFlushes = 150;
  const auto [fast_before, slow_before] = run(kFlushes / 2);
  const auto [fast, slow] = run(kFlushes);
  EXPECT_TRUE(Holds(*rig.db, rig.contents));
  const Written written{(fast - fast_before) / (kFlushes * 220'000.0), (slow - slow_before) / (kFlushes * 220'000.0)};
  std::cout << "deferred " << deferred << ", staging " << staging << ": " << written.fast << " fast, " << written.slow
            << " slow, " << rig.activity().spills - spills << " spills\n";
  return written;
}

TEST(StagingCompaction, KeepsOverwrittenDataOffTheSlowTier) {
  const uint64_t seed = TestSeed();
  EXPECT_LT(WriteCosts(seed, 8 * kMiB, false, true).slow, 0.7 * WriteCosts(seed, 8 * kMiB, false, false).slow);
}

TEST(DeferredCompaction, SparesWrites) {
  const uint64_t seed = TestSeed();
  const Written without = WriteCosts(seed, 16 * kMiB, false, false);
  // A level with its own compression rules out short steps. The values are random, so they take as much room.
  const Written piled = WriteCosts(seed, 16 * kMiB, true, false, Compression::kZstd);
  EXPECT_LT(piled.fast + piled.slow, 0.95 * (without.fast + without.slow));
  EXPECT_LT(WriteCosts(seed, 16 * kMiB, true, false).slow, 0.6 * piled.slow);
}

// Reads go to the newest values of one range, while writes come everywhere.
double MissesWhileShedding(uint64_t seed, bool informed) {
  HeatRig rig(8 * kMiB);
  rig.scheme.keep_heat = true;
  rig.scheme.informed_compaction = informed;
  EXPECT_OK(rig.Fill());
  constexpr int kHotKeys = 600;
  const std::function<int()> anywhere = Uniform(seed);
  double misses = 0;
  constexpr int kFlushes = 60;
  for (int flush = 0; flush < kFlushes; ++flush) {
    EXPECT_OK(flush < 3 ? rig.Flush([next = 220 * flush]() mutable { return 5000 + next++; }) : rig.Flush(anywhere));
    if (flush >= 2) misses += rig.Read(5000, 5000 + kHotKeys, 400) / (kFlushes - 2);
    EXPECT_OK(rig.node->Settle());
  }
  EXPECT_EQ(rig.activity().informed_compactions > 0, informed);
  EXPECT_TRUE(Holds(*rig.db, rig.contents));
  std::cout << "informed " << informed << ": " << misses << " of reads miss the fast tier\n";
  return misses;
}

TEST(InformedCompaction, KeepsAHotRangeOnTheFastTier) {
  const uint64_t seed = TestSeed();
  EXPECT_LT(MissesWhileShedding(seed, true), 0.6 * MissesWhileShedding(seed, false));
}

double MissesOfALevelThatSpans(bool reverse) {
  HeatRig rig;
  rig.scheme = rig.SchemeOf(0, kLevels, 1);
  rig.scheme.reverse_compaction = reverse;
  EXPECT_OK(rig.Fill());
  int first = 0;
  while (first < kKeys - 2000 && rig.Read(first, first + 1000, 20) < 0.7) first += 1000;
  for (int pass = 0; pass < 2; ++pass) {
    rig.Read(first, first + 1000, 3000);
    EXPECT_OK(rig.node->Settle());
  }
  const double misses = rig.Read(first, first + 1000, 500);
  EXPECT_EQ(rig.activity().reverse_compactions > 0, reverse);
  std::cout << "reverse " << reverse << ": " << misses << " of reads miss the fast tier\n";
  return misses;
}

TEST(ReverseCompaction, BringsAHotRangeUpWhereALevelSpansTiers) {
  EXPECT_LT(MissesOfALevelThatSpans(true), 0.05);
  EXPECT_GT(MissesOfALevelThatSpans(false), 0.3);
}

// On paper: 1 GiB in L6, and 200 MiB of room for the rest.
struct Paper {
  Tree tree;
  Leeway leeway{true, true, true, 5, 200 * kMiB, 16 * kMiB, 32 * kMiB};

  Paper() {
    for (int number = 0; number < 128; ++number) Add(kLastLevel, number, number);
  }

  TreeTable& Add(int level, int first, int last, double heat = 0) {
    const std::string name = std::format("L{}-{}", level, tree[level].size());
    return tree[level].emplace_back(name, KeyOf(first), KeyOf(last), (level == 0 ? 16 : 8) * kMiB, heat);
  }

  TreeShape Shape(const TreeShape& in_force = {}) const { return ShapeFor(tree, leeway, in_force); }
};

TEST(TreeShape, FitsTheRoomAndStandsWhileThatChangesLittle) {
  Paper paper;
  EXPECT_EQ(paper.Shape(), TreeShape());
  paper.leeway.room_bytes = 400 * kMiB;
  const TreeShape shape = paper.Shape();
  EXPECT_EQ(shape.stage, 5);
  EXPECT_GT(shape.base_bytes, 200 * kMiB);
  EXPECT_LT(shape.base_bytes + shape.pile_bytes, paper.leeway.room_bytes);
  paper.leeway.room_bytes += 8 * kMiB;
  EXPECT_EQ(paper.Shape(shape), shape);
  paper.leeway.room_bytes = 200 * kMiB;
  EXPECT_EQ(paper.Shape(shape), TreeShape());
}

TEST(TreeShape, TakesShortStepsForSkewedWritesThatCannotBeStagedWhileThereIsRoom) {
  Paper paper;
  paper.leeway.overwritten = 0.4;
  paper.leeway.free_bytes = kGiB;
  const TreeShape shortened = paper.Shape();
  EXPECT_TRUE(shortened.short_steps);
  EXPECT_NEAR(shortened.base_bytes, 30 * kMiB, kMiB) << "L3 has 23.9 MiB, and must be the first level";
  const auto with = [&](const TreeShape& in_force, const auto& change) {
    Paper changed = paper;
    change(changed.leeway);
    return changed.Shape(in_force).short_steps;
  };
  EXPECT_FALSE(with({}, [](Leeway& leeway) { leeway.room_bytes = 400 * kMiB; }));
  EXPECT_FALSE(with({}, [](Leeway& leeway) { leeway.free_bytes /= 2; }));
  EXPECT_TRUE(with(shortened, [](Leeway& leeway) { leeway.free_bytes /= 2; }));
  EXPECT_FALSE(with(shortened, [](Leeway& leeway) { leeway.free_bytes /= 8; }));
  EXPECT_FALSE(with(shortened, [](Leeway& leeway) { leeway.overwritten = 0; }));
  EXPECT_FALSE(with(shortened, [](Leeway& leeway) { leeway.staging = false; }));
}

TEST(TreeShape, TakesShortStepsWithoutStagingOnlyWhereTheFastTierHoldsThem) {
  Paper paper;
  paper.leeway.staging = false;
  paper.leeway.overwritten = 0.4;
  paper.leeway.free_bytes = kGiB;
  paper.leeway.room_bytes = paper.leeway.lasting_room_bytes = 410 * kMiB;
  const TreeShape shortened = paper.Shape();
  EXPECT_TRUE(shortened.short_steps) << "L3 to L5 would have 400 MiB";
  EXPECT_EQ(shortened.stage, 0);
  for (const TreeShape& in_force : {TreeShape(), shortened}) {
    const auto with = [&](const auto& change) {
      Paper changed = paper;
      change(changed.leeway);
      return changed.Shape(in_force).short_steps;
    };
    EXPECT_EQ(with([](Leeway& leeway) { leeway.room_bytes = 100 * kMiB; }), in_force.short_steps);
    EXPECT_EQ(with([](Leeway& leeway) { leeway.lasting_room_bytes = 390 * kMiB; }), in_force.short_steps);
    EXPECT_FALSE(with([](Leeway& leeway) { leeway.lasting_room_bytes = 310 * kMiB; }));
    EXPECT_FALSE(with([](Leeway& leeway) { leeway.last_fast_level = 4; }));
    EXPECT_FALSE(with([](Leeway& leeway) { leeway.last_fast_level = kLastLevel; }));
    EXPECT_FALSE(with([](Leeway& leeway) { leeway.compressed_alike = false; }));
    EXPECT_FALSE(with([](Leeway& leeway) { leeway.deferred = false; }));
    EXPECT_FALSE(with([](Leeway& leeway) { leeway.overwritten = 0; }));
  }
}

TEST(StagingCompaction, TakesShortStepsUnderSkewedWritesAlone) {
  HeatRig rig(3 * kMiB);
  rig.scheme.staging_compaction = true;
  ASSERT_OK(rig.Fill());
  const auto ratio_after = [&](const std::function<int()>& next) {
    for (int flush = 0; flush < 16; ++flush) EXPECT_OK(rig.Flush(next));
    return rig.db->db().GetOptions().max_bytes_for_level_multiplier;
  };
  const uint64_t seed = TestSeed();
  EXPECT_EQ(ratio_after(Uniform(seed)), 10);
  EXPECT_EQ(ratio_after(Zipfian(seed)), 3.5);
  for (int early = 0; early < 8; ++early) {
    ASSERT_OK(Load(*rig.db, early, early + 2, &rig.contents, seed));
    ASSERT_OK(rig.db->Flush());
  }
  ASSERT_OK(rig.db->WaitForCompactions());
  EXPECT_EQ(rig.db->db().GetOptions().max_bytes_for_level_multiplier, 3.5) << "small flushes say nothing of the skew";
  EXPECT_EQ(ratio_after(Uniform(seed + 1)), 10);
  EXPECT_TRUE(Holds(*rig.db, rig.contents));
}

TEST(DeferredCompaction, TakesShortStepsUnderSkewedWritesIfTheFastTierHoldsThem) {
  for (const auto& [fast_bytes, ratio] : {std::pair{3 * kMiB, 10.0}, {9 * kMiB, 3.5}}) {
    HeatRig rig(fast_bytes);
    rig.scheme.deferred_compaction = true;
    ASSERT_OK(rig.Fill());
    const std::function<int()> next = Zipfian(TestSeed());
    for (int flush = 0; flush < 16; ++flush) ASSERT_OK(rig.Flush(next));
    EXPECT_EQ(rig.db->db().GetOptions().max_bytes_for_level_multiplier, ratio) << fast_bytes;
    rig.fast().shunned = true;
    ASSERT_OK(rig.Flush(next));
    EXPECT_EQ(rig.db->db().GetOptions().max_bytes_for_level_multiplier, ratio) << "the device may soon be well again";
    EXPECT_TRUE(Holds(*rig.db, rig.contents));
  }
}

TEST(DeferredCompaction, TakesNoShortStepsInTheRoomOfAnIdleInstance) {
  HeatRig rig(9 * kMiB);
  rig.scheme.deferred_compaction = true;
  ASSERT_OK(rig.Fill());
  {
    std::unique_ptr<Engine> other;
    Contents ignored;
    ASSERT_OK(rig.node->instances().Open("other", Instances::IfAbsent::kCreate, &other));
    ASSERT_OK(Load(*other, 0, HeatRig::kKeys, &ignored));
    ASSERT_OK(other->Compact());
  }
  const std::function<int()> next = Zipfian(TestSeed());
  for (int flush = 0; flush < 16; ++flush) ASSERT_OK(rig.Flush(next));
  EXPECT_EQ(rig.db->db().GetOptions().max_bytes_for_level_multiplier, 10);
}

TEST(TreeShape, NeverMakesASlowLevelTheFirst) {
  Paper paper;
  paper.leeway.room_bytes = 100 * kGiB;
  for (const int last_fast : {0, 3, 4, 5}) {
    paper.leeway.last_fast_level = last_fast;
    EXPECT_LT(paper.Shape().base_bytes, ShareOf(kGiB, std::pow(10, last_fast - 5))) << last_fast;
  }
}

TEST(PlanMerge, WaitsForTheReadsThatPayAndForTheLevelsInItsWay) {
  Paper paper;
  paper.leeway.room_bytes = 600 * kMiB;
  for (int file = 0; file < 3; ++file) paper.Add(0, 0, 127);
  const auto plan = [&](const PileLoad& load) { return PlanMerge(paper.tree, paper.leeway, paper.Shape(), 5, load); };
  // 48 MiB read and written at 1 GB/s take as long as 805 seeks.
  EXPECT_FALSE(plan({.seeks = 780}));
  EXPECT_EQ(plan({.seeks = 830}).value_or(Compaction()).output_level, 4);
  EXPECT_TRUE(plan({.resting = true}));
  paper.Add(4, 0, 10).busy = true;
  EXPECT_FALSE(plan({.seeks = 830}));
}

TEST(PlanShed, LeavesTheChoiceToRocksDbUnlessThatIsHot) {
  Paper paper;
  for (int number = 0; number < 12; ++number) paper.Add(5, 10 * number, 10 * number + (number == 3 ? 4 : 9), 100);
  paper.tree[5][7].heat = 0;
  EXPECT_FALSE(PlanShed(paper.tree, paper.leeway, {}));
  paper.tree[5][3].heat = 100'000;
  EXPECT_THAT(PlanShed(paper.tree, paper.leeway, {}).value_or(Compaction()).inputs, ElementsAre("L5-7"));
  EXPECT_FALSE(PlanShed(paper.tree, paper.leeway, {.base_bytes = 150 * kMiB}));
}

}  // namespace
}  // namespace kaiso::storage
