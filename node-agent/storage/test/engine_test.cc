#include <algorithm>
#include <thread>

#include "base/json.h"
#include "rig.h"

namespace kaiso::storage {
namespace {

template <typename Condition>
bool Eventually(Condition condition) {
  const Clock::time_point deadline = Clock::now() + std::chrono::minutes(2);
  while (!condition()) {
    if (Clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return true;
}

uint64_t TableBytes(const Rig& rig) {
  uint64_t total = 0;
  for (const auto& [path, size] : rig.FilesOn("disk", ".sst")) total += size;
  return total;
}

TEST(Engine, ExpiresValuesByTheAppliedTimeAndNeverByTheClock) {
  Rig rig({{"disk"}});
  ASSERT_OK(rig.Open());
  ASSERT_OK(Put(*rig.db, "key", "older, and for ever"));
  ASSERT_OK(rig.db->Compact());
  ASSERT_OK(Put(*rig.db, "key", "value", {.written_at_ms = 99, .expires_at_ms = 100}));
  ASSERT_OK(rig.db->Compact());
  EXPECT_TRUE(Holds(*rig.db, {{"key", "value"}}));
  ASSERT_OK(rig.db->Apply({}, 100));
  ASSERT_OK(rig.db->Compact());
  EXPECT_TRUE(Holds(*rig.db, {}));
}

TEST(Engine, ReclaimsExpiredAndRangeDeletedBytesWhileIdle) {
  Rig rig({{"disk"}});
  rig.config.engine.reclaim_within = std::chrono::seconds(2);
  ASSERT_OK(rig.Open());
  Contents kept;
  ASSERT_OK(Load(*rig.db, 0, 3000, &kept));
  for (int key = 3000; key < 3100; ++key) {
    ASSERT_OK(Put(*rig.db, KeyOf(key), ValueOf(key, 10'000), {.expires_at_ms = 100}));
  }
  ASSERT_OK(rig.db->Compact());
  ASSERT_GT(TableBytes(rig), 4'000'000);
  std::vector<rocksdb::LiveFileMetaData> tables;
  rig.db->db().GetLiveFilesMetaData(&tables);
  const std::string untouched = std::ranges::min(tables, {}, &rocksdb::LiveFileMetaData::smallestkey).relative_filename;

  const std::string start = KeyOf(1000);
  const std::string end = KeyOf(2000);
  const Write range{Write::Kind::kDeleteRange, {.bytes = start}, {.bytes = end}};
  ASSERT_OK(rig.db->Apply({&range, 1}, 100));
  kept.erase(kept.find(start), kept.find(end));
  EXPECT_TRUE(Eventually([&] { return TableBytes(rig) < 2'200'000; })) << TableBytes(rig);
  EXPECT_TRUE(Eventually([&] { return Holds(*rig.db, kept); }));  // Tables are reclaimed one at a time.
  EXPECT_EQ(rig.FilesOn("disk", untouched).size(), 1) << "a table without garbage was rewritten";
}

TEST(Engine, CompressesEachLevelAsTheSchemeSays) {
  Rig rig({{"disk"}});
  ASSERT_OK(rig.Open());
  Scheme scheme = rig.SchemeOf(0, 0, 0);
  scheme.compression[kLastLevel] = Compression::kZstd;
  scheme.compression[1] = Compression::kLz4;
  ASSERT_OK(rig.node->ApplyScheme(scheme));
  for (int pass = 0; pass < 2; ++pass) {
    for (int key = 0; key < 10; ++key) ASSERT_OK(Put(*rig.db, KeyOf(key), std::string(10'000, 'a')));
    ASSERT_OK(rig.db->Flush());
  }
  EXPECT_GT(TableBytes(rig), 200'000);
  ASSERT_OK(rig.db->Compact());
  ASSERT_OK(rig.db->WaitForCompactions());
  EXPECT_LT(TableBytes(rig), 10'000);
  EXPECT_EQ(Get(*rig.db, KeyOf(3)), std::string(10'000, 'a'));
}

TEST(Engine, FlushesTheLargestMemtableOfAnIdleInstanceNearTheBudget) {
  Rig rig({{"disk"}});
  rig.config.engine.memtable_bytes = 16 * kMiB;
  rig.config.engine.memtable_budget_bytes = 16 * kMiB;
  ASSERT_OK(rig.Open());
  std::unique_ptr<Engine> small;
  ASSERT_OK(rig.node->instances().Open("small", Instances::IfAbsent::kCreate, &small));
  Contents contents;
  ASSERT_OK(Load(*rig.db, 0, 8500, &contents));
  ASSERT_EQ(rig.TablesOn("disk"), 0);
  ASSERT_OK(Load(*small, 0, 3000, &contents));
  ASSERT_TRUE(Eventually([&] { return rig.TablesOn("disk") > 0; }));
  EXPECT_THAT(rig.FilesOn("disk", ".sst"), testing::ElementsAre(testing::Key(testing::StartsWith("db."))));
}

TEST(Engine, RefusesAValueOfANewerFormat) {
  Rig rig({{"disk"}});
  ASSERT_OK(rig.Open());
  ASSERT_OK(rig.db->db().Put({}, "dkey", "\x02 some later header and value"));
  EXPECT_THAT(Get(*rig.db, "key"), testing::HasSubstr("has format 2, and this version of Kaiso reads up to 1"));
}

TEST(Engine, ReportsTheWorkloadByLevel) {
  Rig rig({{"disk"}});
  ASSERT_OK(rig.Open());
  Contents contents;
  ASSERT_OK(Load(*rig.db, 0, 1000, &contents));
  ASSERT_OK(rig.db->Compact());
  ASSERT_OK(rig.db->WaitForCompactions());
  for (int key = 0; key < 500; ++key) Get(*rig.db, KeyOf(key));
  ASSERT_OK(rig.node->Settle());

  const Json workload = Json::parse(rig.node->Report())["workload"];
  EXPECT_NEAR(workload["writesPerSecond"].get<double>() / workload["readsPerSecond"].get<double>(), 2, 0.001);
  EXPECT_GT(workload["logWriters"].get<double>(), 0);
  EXPECT_GT(workload["levels"][0]["writers"].get<double>(), 0);
  EXPECT_EQ(workload["levels"][0]["readsPerSecond"].get<double>(), 0);
  EXPECT_EQ(workload["levels"][3]["writers"].get<double>(), 0);
  EXPECT_GT(workload["levels"][6]["readsPerSecond"].get<double>(), 0);
  EXPECT_EQ(workload["levels"][6]["bytes"].get<uint64_t>(), TableBytes(rig));
}

TEST(Engine, MeasuresADeviceAtFirstStartAndKeepsTheProfile) {
  Rig rig({{"disk"}});
  rig.config.skip_profiling = false;
  ASSERT_OK(rig.Open());
  Contents contents;
  ASSERT_OK(Load(*rig.db, 0, 100, &contents));
  ASSERT_TRUE(Eventually([&] { return !rig.FilesOn("disk", "profile").empty(); }));
  const auto profile = [&] { return Json::parse(rig.node->Report())["tiers"][0]["devices"][0]["profile"]; };
  const Json measured = profile();
  EXPECT_EQ(measured["source"], "measured");
  ASSERT_OK(rig.Open());
  EXPECT_EQ(profile(), measured);
  EXPECT_TRUE(Holds(*rig.db, contents));

  rig.config.tiers[0].profile = {.source = "supplied", .writes = {{1, 100}, {2, 200}, {4, 50}}};
  ASSERT_OK(rig.Open());
  ASSERT_OK(Load(*rig.db, 0, 100, &contents));
  ASSERT_OK(rig.node->Settle());
  EXPECT_EQ(profile()["source"], "supplied");
  EXPECT_EQ(rig.node->tiers().scheme()->tiers[0].writer_limit, 1);
}

}  // namespace
}  // namespace kaiso::storage
