#include "fault/fault_system.h"
#include "fault/inspect.h"

namespace kaiso::storage {
namespace {

// Plays a replica. Entry N of its log writes N to the state, and ten keys, half of which entry N-1 wrote too.
// Two entries in three are ingested.
class Ingestion : public testing::Test {
 protected:
  static constexpr int kEntries = 5;

  static Status Play(Engine& db, int entry) {
    const std::string applied = std::to_string(entry);
    const Contents contents = Written(entry);
    std::vector<Write> writes{{.key = {KeySpace::kState, "applied"}, .value = {.bytes = "overwritten"}},
                              {.kind = Write::Kind::kDelete, .key = {KeySpace::kState, "absent"}},
                              {.key = {KeySpace::kState, "applied"}, .value = {.bytes = applied}}};
    for (const auto& [key, value] : contents) writes.push_back({.key = {.bytes = key}, .value = {.bytes = value}});
    return entry % 3 == 1 ? db.Apply(writes, 0) : db.Ingest(writes);
  }

  static Contents Written(int entry) {
    Contents contents;
    for (int key = 5 * entry; key < 5 * entry + 10; ++key) contents[KeyOf(key)] = ValueOf(100 * key + entry);
    return contents;
  }

  static Contents After(int entries) {
    Contents contents;
    for (int entry = entries; entry > 0; --entry) contents.merge(Written(entry));
    return contents;
  }

  static int Applied(Engine& db) {
    int applied = 0;
    const Key key{KeySpace::kState, "applied"};
    db.Get({&key, 1}, Engine::Waiting::kAllowed, [&](size_t, const Status& status, const Value& value) {
      if (status.ok()) applied = std::stoi(std::string(value.bytes));
      return true;
    });
    return applied;
  }

  // Interrupts the log at each step in turn. What is left must be a whole prefix, which replays to the same end.
  static void InterruptEveryStep(bool cuts_power) {
    const uint64_t seed = TestSeed();
    for (int step = 0;; ++step) {
      SCOPED_TRACE(testing::Message() << "step " << step);
      FaultSystem system;
      Rig rig({{"fast", 256 * kMiB, DriverKind::kPmem}, {"slow"}}, system);
      rig.config.engine.unlogged = true;
      system.TrackDurability(rig.folder.path());
      ASSERT_OK(rig.Open());
      ASSERT_OK(rig.node->ApplyScheme(rig.SchemeOf(0, kLastLevel, 1)));
      cuts_power ? system.CutPowerAfter(step) : system.FailOnceAfter(step, EIO);
      int durable = 0;
      for (int entry = 1; entry <= kEntries && Play(*rig.db, entry).ok(); ++entry) {
        if (entry % 3 != 1) durable = entry;
      }
      const bool interrupted = system.interrupted();
      system.CutPowerAfter(0);
      rig.Close();
      system.Reboot(seed + step);

      ASSERT_OK(rig.Open());
      const int applied = Applied(*rig.db);
      ASSERT_GE(applied, durable);
      ASSERT_TRUE(Holds(*rig.db, After(applied)));
      for (int entry = applied + 1; entry <= kEntries; ++entry) ASSERT_OK(Play(*rig.db, entry));
      ASSERT_TRUE(Holds(*rig.db, After(kEntries)));
      ASSERT_EQ(FindLeak(rig), "");
      if (!interrupted) return;
    }
  }
};

TEST_F(Ingestion, APowerCutLeavesAPrefixOfTheLog) { InterruptEveryStep(true); }

TEST_F(Ingestion, AnIoErrorLeavesAPrefixOfTheLog) { InterruptEveryStep(false); }

TEST_F(Ingestion, NewKeysGoStraightToTheLastLevelsTier) {
  FaultSystem system;
  Rig rig({{"fast"}, {"slow"}}, system);
  rig.config.engine.unlogged = true;
  ASSERT_OK(rig.Open());
  ASSERT_OK(rig.node->ApplyScheme(rig.SchemeOf(0, kLastLevel, 1)));
  system.Fail({.kinds = {Call::kCreate}, .under = rig.PathOf("fast"), .suffix = "-d.sst"}, EIO);
  Contents contents;
  for (int entry = 0; entry < 60; entry += 3) {
    ASSERT_OK(Play(*rig.db, entry));
    contents.merge(Written(entry));
    if (entry == 0) {
      ASSERT_OK(Put(*rig.db, KeyOf(0), contents[KeyOf(0)]));
    } else if (entry == 3) {
      ASSERT_OK(rig.db->Compact());  // It must not join the last data and the state in one table.
    }
    ASSERT_OK(rig.db->WaitForCompactions());
  }
  std::vector<rocksdb::LiveFileMetaData> tables;
  rig.db->db().GetLiveFilesMetaData(&tables);
  for (const auto& table : tables) {
    EXPECT_TRUE(table.level == kLastLevel || table.smallestkey.starts_with('s')) << table.name;
  }
  EXPECT_GE(rig.TablesOn("slow"), 19U);
  EXPECT_TRUE(Holds(*rig.db, contents));
}

TEST_F(Ingestion, ALoadPassesOverATierThatCannotHoldIt) {
  for (const auto& [load_bytes, passed] : {std::pair(kMiB, 0U), std::pair(100 * kMiB, 1U)}) {
    Rig rig({{"fast", 64 * kMiB}, {"slow"}});
    rig.config.engine.unlogged = true;
    ASSERT_OK(rig.Open());
    ASSERT_OK(rig.node->ApplyScheme(rig.SchemeOf(0, kLevels, 1)));
    const std::vector<Write> writes{{.key = {.bytes = "key"}, .value = {.bytes = "value"}}};
    ASSERT_OK(rig.db->Ingest(writes, load_bytes));
    EXPECT_EQ(rig.node->tiers().activity().spills, passed) << load_bytes;
  }
}

TEST_F(Ingestion, WorksAgainOnceThereIsRoom) {
  FaultSystem system;
  Rig rig({{"only"}}, system);
  rig.config.engine.unlogged = true;
  ASSERT_OK(rig.Open());
  ASSERT_OK(Play(*rig.db, 1));
  system.Fail({.kinds = {Call::kAllocate, Call::kWrite}, .suffix = "-s.sst"}, ENOSPC);
  EXPECT_TRUE(Play(*rig.db, 2).IsNoSpace());
  EXPECT_TRUE(Holds(*rig.db, After(1)));
  system.Heal();
  const size_t tables = rig.TablesOn("only");
  system.Fail({.kinds = {Call::kLink}, .after = 1}, ENOSPC);
  EXPECT_TRUE(Play(*rig.db, 2).IsNoSpace());
  EXPECT_EQ(rig.TablesOn("only"), tables);
  system.Heal();
  ASSERT_OK(Play(*rig.db, 2));
  EXPECT_TRUE(Holds(*rig.db, After(2)));
  EXPECT_EQ(FindLeak(rig), "");
}

}  // namespace
}  // namespace kaiso::storage
