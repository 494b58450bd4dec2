#include "plan/moves.h"

#include <format>
#include <random>

#include "plan/workload.h"
#include "rig.h"

namespace kaiso::storage {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr std::array<DeviceIndex, 3> kRoute{0, 1, 2};

// Three tiers of one device each, on paper. Tables are 1 MiB unless a test says otherwise.
struct World {
  Scheme scheme{.level_tiers = {0, 0, 0, 0, 0, 1, 2}, .tiers = std::vector<TierScheme>(3)};
  std::array<uint64_t, 3> capacities{100 * kMiB, 100 * kMiB, 10 * kGiB};
  std::array<uint64_t, 3> other_bytes{};
  std::vector<TableView> tables;

  TableView& Add(int level, DeviceIndex home, double heat = 0) {
    return tables.emplace_back(TableView{.bytes = kMiB, .level = level, .heat = heat, .home = home, .devices = kRoute});
  }

  std::vector<DeviceView> Devices() const {
    std::vector<DeviceView> devices;
    for (const DeviceIndex index : kRoute) {
      auto room = static_cast<int64_t>(capacities[index] - other_bytes[index]);
      uint64_t cached = 0;
      for (const TableView& table : tables) {
        if (table.home == index) room -= static_cast<int64_t>(table.bytes);
        if (table.cached == index) cached += table.bytes;
      }
      devices.push_back(
          {index, TierRole::kData, capacities[index], room, room, room, scheme.tiers[index].cache_bytes, cached});
    }
    return devices;
  }

  // Plans a round, carries it out, and describes it.
  std::vector<std::string> Step() {
    std::vector<std::string> steps;
    for (const Move& move : PlanMoves(scheme, Devices(), tables)) {
      TableView& table = tables[move.table];
      if (move.kind == Move::Kind::kEvict) {
        steps.push_back(std::format("evict {}", move.table));
        table.cached.reset();
      } else if (move.kind == Move::Kind::kFill) {
        steps.push_back(std::format("cache {} on {}", move.table, move.target));
        table.cached = move.target;
      } else {
        steps.push_back(std::format("{} {} to {}{}", move.forced ? "force" : "move", move.table, move.target,
                                    move.keep_cached ? " and keep" : ""));
        if (table.cached >= move.target) table.cached.reset();
        if (move.keep_cached) table.cached = table.home;
        table.home = move.target;
      }
    }
    return steps;
  }
};

TEST(PlanMoves, InformedPressureSendsTheColdestDownWhateverItsLevel) {
  for (const bool informed : {false, true}) {
    World world;
    world.scheme.informed_compaction = informed;
    world.Add(4, 0, /*heat=*/100);
    world.Add(3, 0, /*heat=*/5);
    world.Add(0, 0);
    world.Add(2, 0).young = true;
    world.other_bytes[0] = 91 * kMiB + kMiB / 2;
    EXPECT_THAT(world.Step(), ElementsAre(informed ? "move 1 to 1" : "move 0 to 1"));
  }
}

// A swap of two tables of 1 MiB takes as long as 35.6 reads.
TEST(PlanMoves, AHotTableTakesAColderOnesPlaceOnceItsReadsHavePaid) {
  World world;
  world.scheme.reverse_compaction = true;
  world.Add(4, 0, /*heat=*/10);
  world.Add(4, 1, /*heat=*/34);
  world.other_bytes[0] = 94 * kMiB;
  EXPECT_THAT(world.Step(), IsEmpty());
  world.tables[0].heat = 30;
  world.tables[1].heat = 37;
  EXPECT_THAT(world.Step(), IsEmpty());
  world.tables[0].heat = 10;
  EXPECT_THAT(world.Step(), ElementsAre("move 0 to 1", "move 1 to 0"));
  EXPECT_THAT(world.Step(), IsEmpty());
}

TEST(PlanMoves, ADrainPassesAGreatestShareOnlyIfItMust) {
  World world;
  const KeyspaceId keyspace = world.Add(6, 2).keyspace;
  std::vector<DeviceView> devices = world.Devices();
  devices[2].leaving = true;
  for (const TierIndex closed : {1, 0}) {
    world.scheme.keyspaces[keyspace].shares[closed].max_bytes = 0;
    const std::vector<Move> moves = PlanMoves(world.scheme, devices, world.tables);
    ASSERT_EQ(moves.size(), 1);
    EXPECT_EQ(moves[0].target, closed == 1 ? 0 : 1);
  }
}

TEST(PlanMoves, FollowsTheSchemeBothWays) {
  World world;
  world.Add(6, 0);
  world.Add(0, 2);
  world.Add(5, 1);
  world.Add(0, 2).young = true;
  world.Add(kUnknownLevel, 0);
  EXPECT_THAT(world.Step(), ElementsAre("move 0 to 2", "move 1 to 0"));
  EXPECT_THAT(world.Step(), IsEmpty());
}

TEST(PlanMoves, ShedsColdTablesOfDeepLevelsFirstAndForcesNearFull) {
  World world;
  world.Add(0, 0, 0);
  world.Add(4, 0, 50);
  world.Add(4, 0, 5);
  world.Add(3, 0, 0);
  world.Add(3, 0, 9);
  world.other_bytes[0] = 94 * kMiB;
  EXPECT_THAT(world.Step(), ElementsAre("force 2 to 1", "move 1 to 1", "move 3 to 1", "move 4 to 1"));
  EXPECT_THAT(world.Step(), IsEmpty());
  world.other_bytes[0] = 87 * kMiB;
  EXPECT_THAT(world.Step(), ElementsAre("move 4 to 0", "move 3 to 0"));
}

TEST(PlanMoves, PassesOverAFullMiddleTier) {
  World world;
  world.Add(5, 0);
  world.other_bytes[1] = 95 * kMiB;
  EXPECT_THAT(world.Step(), ElementsAre("move 0 to 2"));
}

TEST(PlanMoves, CachesTheHottestOnTheFastestTierAndReplacesOnlyForClearlyHotter) {
  World world;
  world.scheme.tiers[0].cache_bytes = kMiB;
  world.scheme.tiers[1].cache_bytes = 10 * kMiB;
  world.Add(6, 2, 100);
  world.Add(6, 2, 200);
  world.Add(6, 2, 7);
  EXPECT_THAT(world.Step(), ElementsAre("cache 1 on 0", "cache 0 on 1"));
  world.tables[0].heat = 250;
  EXPECT_THAT(world.Step(), IsEmpty());
  world.tables[0].heat = 400;
  EXPECT_THAT(world.Step(), ElementsAre("evict 1", "cache 0 on 0"));
  world.scheme.tiers[0].cache_bytes = 0;
  EXPECT_THAT(world.Step(), ElementsAre("evict 0", "cache 1 on 1"));
}

TEST(PlanMoves, StopsFillingAtTheHitTarget) {
  World world;
  world.scheme.tiers[0].cache_bytes = 10 * kMiB;
  world.scheme.cache_hit_target = 0.8;
  world.Add(6, 2, 900);
  world.Add(6, 2, 100);
  EXPECT_THAT(world.Step(), ElementsAre("cache 0 on 0"));
  EXPECT_THAT(world.Step(), IsEmpty());
}

TEST(PlanMoves, KeepsAHotTableThatMovesDownAsACopy) {
  World world;
  world.scheme.tiers[0].cache_bytes = 10 * kMiB;
  world.Add(6, 0, 100);
  world.Add(6, 0, 0);
  EXPECT_THAT(world.Step(), ElementsAre("move 1 to 2", "move 0 to 2 and keep"));
}

TEST(PlanMoves, KeepsAKeyspaceToItsOwnLevelsAndItsGreatestShare) {
  World world;
  world.scheme.tiers[0].cache_bytes = 10 * kMiB;
  world.scheme.keyspaces[1] = {.has_levels = true, .level_tiers = {1, 1, 1, 1, 1, 1, 1}};
  world.scheme.keyspaces[2].shares[0].max_bytes = 2 * kMiB;
  world.Add(0, 0).keyspace = 1;
  for (const int level : {0, 4, 3}) world.Add(level, 0).keyspace = 2;
  world.Add(6, 2, 900).keyspace = 2;
  world.tables[4].cached = 0;
  EXPECT_THAT(world.Step(), ElementsAre("evict 4", "move 2 to 1", "move 0 to 1"));
  EXPECT_THAT(world.Step(), IsEmpty());
}

TEST(PlanMoves, GivesAKeyspaceItsLeastShareBackAndLetsNoOtherTakeIt) {
  World world;
  world.scheme.keyspaces[1].shares[0].min_bytes = kMiB;
  world.other_bytes[0] = 89 * kMiB;
  world.Add(0, 0);
  world.Add(4, 1).keyspace = 1;
  world.Add(4, 1).keyspace = 1;
  EXPECT_THAT(world.Step(), ElementsAre("move 0 to 1", "move 1 to 0"));
  EXPECT_THAT(world.Step(), IsEmpty());
  world.other_bytes[0] = 95 * kMiB;
  world.Add(0, 0, 900);
  EXPECT_THAT(world.Step(), ElementsAre("move 3 to 1"));
}

TEST(PlanMoves, CachesALeastShareBeforeHotterTablesOfOthers) {
  World world;
  world.scheme.tiers[0].cache_bytes = kMiB;
  world.scheme.keyspaces[1].shares[0].min_bytes = kMiB;
  world.Add(6, 2, 900).cached = 0;
  world.Add(6, 2, 10).keyspace = 1;
  EXPECT_THAT(world.Step(), ElementsAre("evict 0", "cache 1 on 0"));
  EXPECT_THAT(world.Step(), IsEmpty());
}

TEST(PlanMoves, OnlyThePartOfACopyWithinALeastSharePressesOnData) {
  World world;
  world.scheme.tiers[0].cache_bytes = 4 * kMiB;
  world.other_bytes[0] = 92 * kMiB;
  world.Add(0, 0);
  TableView& copied = world.Add(6, 2, 900);
  copied.bytes = 4 * kMiB;
  copied.keyspace = 1;
  copied.cached = 0;
  world.scheme.keyspaces[1].shares[0].min_bytes = kMiB;
  EXPECT_THAT(world.Step(), IsEmpty());
  world.scheme.keyspaces[1].shares[0].min_bytes = 3 * kMiB;
  EXPECT_THAT(world.Step(), ElementsAre("move 0 to 1"));
}

TEST(PlanMoves, APromotionLeavesTheRoomOfACopyThatALeastShareKeeps) {
  World world;
  world.other_bytes[0] = 49 * kMiB;
  world.scheme.tiers[0].cache_bytes = 51 * kMiB;
  world.Add(4, 1).bytes = 2 * kMiB;
  world.Add(3, 1).bytes = 26 * kMiB;
  const auto add_copy = [&](KeyspaceId keyspace, uint64_t bytes, double heat, uint64_t least_bytes) {
    TableView& table = world.Add(6, 2, heat);
    table.bytes = bytes;
    table.keyspace = keyspace;
    table.cached = 0;
    world.scheme.keyspaces[keyspace].shares[0].min_bytes = least_bytes;
  };
  add_copy(1, kMiB, 0, kMiB);
  add_copy(1, 36 * kMiB, 3600, kMiB);
  add_copy(2, 14 * kMiB, 200, 14 * kMiB);
  EXPECT_THAT(world.Step(), IsEmpty());
}

TEST(ReadShares, RankFilesByHeatPerByte) {
  std::vector<FileHeat> files{{8 * kMiB, 20}, {2 * kMiB, 80}};
  EXPECT_THAT(ReadShares(files), ElementsAre(0.4, 0.8, 0.825, 0.85, 0.875, 0.9, 0.925, 0.95, 0.975));
  files = {{kMiB, 0}, {kMiB, 0}};
  EXPECT_THAT(ReadShares(files), IsEmpty());
}

TEST(PlanMoves, AlwaysComesToRestWithinCapacity) {
  std::mt19937_64 random(TestSeed());
  for (int round = 0; round < Rounds(400); ++round) {
    World world;
    world.scheme.informed_compaction = world.scheme.reverse_compaction = round % 4 < 2;
    for (TierIndex& tier : world.scheme.level_tiers) tier = random() % 3;
    for (TierScheme& tier : world.scheme.tiers) tier.cache_bytes = random() % (100 * kMiB);
    const bool few_and_large = round % 8 >= 4;
    for (int count = 0; count < (few_and_large ? 12 : 80); ++count) {
      const auto level = static_cast<int>(random() % kLevels);
      const uint64_t bytes = 1 + random() % (few_and_large ? 40 * kMiB : 8 * kMiB);
      world.Add(level, random() % 3, static_cast<double>(random() % 1000)).bytes = bytes;
      world.tables.back().keyspace = random() % 4;
    }
    for (KeyspaceId keyspace = 1; round % 2 == 1 && keyspace < 4; ++keyspace) {
      const uint64_t least = random() % (25 * kMiB);
      world.scheme.keyspaces[keyspace].shares[random() % 2] = {least, least + random() % (50 * kMiB)};
    }
    int steps = 0;
    for (auto moves = world.Step(); !moves.empty(); moves = world.Step()) {
      ASSERT_LT(++steps, 200) << "round " << round << " goes on with " << testing::PrintToString(moves);
    }
    // A few large tables may all lie within least shares, which give way only at the lower mark.
    const TierScheme& marks = world.scheme.tiers[0];
    const double free = few_and_large && round % 2 == 1 ? marks.force_below_free : marks.migrate_below_free;
    for (const DeviceView& device : world.Devices()) {
      EXPECT_GE(device.free_bytes, ShareOf(device.capacity_bytes, free)) << "round " << round;
      EXPECT_LE(device.cached_bytes, std::min<uint64_t>(device.cache_budget_bytes, device.cache_room_bytes));
    }
  }
}

}  // namespace
}  // namespace kaiso::storage
