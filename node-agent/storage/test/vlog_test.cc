// What the vlog engine promises beyond conformance. These count bytes and reads, and time nothing.
#include <filesystem>
#include <latch>
#include <thread>

#include "base/combiner.h"
#include "fault/fault_system.h"
#include "fault/inspect.h"
#include "plan/collection.h"

namespace kaiso::storage {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class ValueLog : public testing::Test {
 protected:
  explicit ValueLog(uint64_t fast_bytes = 16 * kMiB, DriverKind fast = DriverKind::kPmem)
      : rig_({{"fast", fast_bytes, fast}, {.name = "slow", .capacity_bytes = 16 * kMiB, .devices = 3}}, system_) {
    rig_.creating = Instances::IfAbsent::kCreateVlog;
  }

  // Leaves all of the values in chunks on the slow tier.
  void Fill(int keys, uint64_t cache_bytes = 0) {
    ASSERT_OK(rig_.Open());
    Scheme scheme = rig_.SchemeOf(1, 0, 1, cache_bytes);
    scheme.block_cache = true;
    ASSERT_OK(rig_.node->ApplyScheme(scheme));
    ASSERT_OK(Load(*rig_.db, 0, keys, &contents_));
    ASSERT_OK(rig_.db->Compact());
  }

  uint64_t BytesOf(const std::string& tier, const std::string& suffix) const {
    uint64_t total = 0;
    for (const auto& [path, size] : rig_.FilesOn(tier, suffix)) total += size;
    return total;
  }

  size_t ChunksOn(int device) const {
    return std::ranges::count(fs::recursive_directory_iterator(rig_.PathOf("slow", device)), fs::path(".chunk"),
                              [](const auto& entry) { return entry.path().extension(); });
  }

  std::string AnyChunk() const {
    for (const auto& entry : fs::recursive_directory_iterator(rig_.PathOf("slow"))) {
      if (entry.path().extension() == ".chunk") return entry.path();
    }
    return "";
  }

  auto& totals() const { return rig_.node->tiers().activity().values; }

  FaultSystem system_;
  Rig rig_;
  Contents contents_;
};

TEST_F(ValueLog, KeepsItsIndexOnTheFastTierWhateverTheSchemeSaysAndStripesItsChunks) {
  Fill(3000);
  ASSERT_OK(rig_.node->Settle());
  EXPECT_GT(rig_.TablesOn("fast"), 0);
  EXPECT_EQ(rig_.TablesOn("slow"), 0);
  EXPECT_EQ(BytesOf("fast", ".chunk") + BytesOf("fast", ".buffer"), 0);
  EXPECT_GE(ChunksOn(0), 3);
  for (const int device : {1, 2}) EXPECT_NEAR(ChunksOn(device), ChunksOn(0), 1);
  EXPECT_TRUE(Holds(*rig_.db, contents_));
  EXPECT_EQ(FindLeak(rig_), "");
}

TEST_F(ValueLog, StripesFollowDevicesThatComeAndGoWithChunksThatRelativesShare) {
  Fill(2000);
  ASSERT_OK(rig_.node->instances().Checkpoint("db", *rig_.db, "child"));
  const Contents at_split = contents_;
  fs::create_directory(rig_.PathOf("slow", 3));
  ASSERT_OK(rig_.node->devices().Add("slow", rig_.PathOf("slow", 3), 16 * kMiB));
  ASSERT_OK(rig_.node->Settle());
  ASSERT_OK(Load(*rig_.db, 2000, 4000, &contents_));
  ASSERT_OK(rig_.db->Compact());
  EXPECT_GT(ChunksOn(3), 0);
  for (const int device : {0, 2}) {
    const std::string id = rig_.node->tiers().DeviceAt(1 + device).id;
    ASSERT_OK(rig_.node->devices().Drain(id));
    for (int pass = 0; pass < 3; ++pass) ASSERT_OK(rig_.node->Settle());
    EXPECT_EQ(ChunksOn(device), 0);
    ASSERT_OK(rig_.node->devices().Remove(id));
  }
  ASSERT_OK(rig_.Open());
  EXPECT_TRUE(Holds(*rig_.db, contents_));
  std::unique_ptr<Engine> child;
  ASSERT_OK(rig_.node->instances().Open("child", Instances::IfAbsent::kFail, &child));
  EXPECT_TRUE(Holds(*child, at_split));
}

TEST_F(ValueLog, ACrowdedStripeTakesNoChunksAndGivesSomeUp) {
  Fill(6000);
  const Device& small = rig_.node->tiers().DeviceAt(1);
  ASSERT_OK(rig_.node->devices().Resize(small.id, 3 * kMiB));
  const size_t before = ChunksOn(0);
  ASSERT_OK(Load(*rig_.db, 6000, 8000, &contents_));
  ASSERT_OK(rig_.db->Compact());
  EXPECT_EQ(ChunksOn(0), before);
  ASSERT_OK(rig_.node->Settle());
  EXPECT_LT(small.data_bytes(), 1536 * kKiB);
  EXPECT_TRUE(Holds(*rig_.db, contents_));
}

TEST(ValueLogOnThreeTiers, ChunksThatCrowdAMiddleDeviceComeToRest) {
  Rig rig({{"fast"}, {.name = "middle", .capacity_bytes = 4 * kMiB, .devices = 2}, {"slow"}});
  rig.creating = Instances::IfAbsent::kCreateVlog;
  ASSERT_OK(rig.Open());
  ASSERT_OK(rig.node->ApplyScheme(rig.SchemeOf(1, 0, 1)));
  Contents contents;
  ASSERT_OK(Load(*rig.db, 0, 2200, &contents));
  ASSERT_OK(rig.db->Compact());
  ASSERT_OK(rig.node->Settle());
  const auto written = [&] {
    return rig.node->tiers().DeviceAt(1).written_bytes + rig.node->tiers().DeviceAt(2).written_bytes;
  };
  const uint64_t settled = written();
  EXPECT_GT(settled, 2 * kMiB);
  ASSERT_OK(rig.node->Settle());
  EXPECT_EQ(written(), settled);
  EXPECT_TRUE(Holds(*rig.db, contents));
}

TEST_F(ValueLog, BuffersAreReadFromWhereADrainHasMovedThem) {
  Fill(0);
  ASSERT_OK(Load(*rig_.db, 0, 500, &contents_));
  const Device& fast = rig_.node->tiers().DeviceAt(0);
  ASSERT_OK(rig_.node->devices().Drain(fast.id));
  ASSERT_OK(rig_.node->Settle());
  ASSERT_OK(rig_.db->WaitForCompactions());
  const uint64_t reads = fast.reads;
  EXPECT_TRUE(Holds(*rig_.db, contents_));
  EXPECT_EQ(fast.reads, reads);
  EXPECT_EQ(fast.space.Used(Use::kFlush), 0);
}

TEST_F(ValueLog, AFullNodeFreesEvenAFewDeletedValuesAndDeadChunksNeedNoRoom) {
  Fill(3000);
  const std::string end = KeyOf(30);
  Write deletion{Write::Kind::kDeleteRange, {}, {.bytes = end}};
  ASSERT_OK(rig_.db->Apply({&deletion, 1}, 0));
  const uint64_t before = BytesOf("slow", ".chunk");
  ASSERT_OK(rig_.db->WaitForCompactions());
  ASSERT_EQ(BytesOf("slow", ".chunk"), before);
  ASSERT_OK(rig_.Open());
  rig_.node->values().ReclaimNow();
  ASSERT_OK(rig_.db->WaitForCompactions());
  EXPECT_LT(BytesOf("slow", ".chunk"), before - 25 * kKiB);

  ASSERT_OK(Load(*rig_.db, 3000, 5000, &contents_));
  ASSERT_OK(rig_.db->Compact());
  const std::string start = KeyOf(300);
  const std::string later = KeyOf(5000);
  deletion = {Write::Kind::kDeleteRange, {.bytes = start}, {.bytes = later}};
  ASSERT_OK(rig_.db->Apply({&deletion, 1}, 0));
  system_.Fail({.kinds = {Call::kAllocate}, .suffix = ".chunk"}, ENOSPC);
  system_.Fail({.kinds = {Call::kAllocate}, .suffix = ".chunk.staged"}, ENOSPC);
  EXPECT_TRUE(rig_.db->WaitForCompactions().IsNoSpace());
  EXPECT_LT(BytesOf("slow", ".chunk"), before);
}

TEST_F(ValueLog, ASweepGoesOnWhenTheBuffersFindNoRoomAndSaysSo) {
  Fill(3000);
  const uint64_t before = BytesOf("slow", ".chunk");
  system_.Fail({.kinds = {Call::kAllocate}, .suffix = ".chunk"}, ENOSPC);
  system_.Fail({.kinds = {Call::kAllocate}, .suffix = ".chunk.staged"}, ENOSPC);
  ASSERT_OK(Load(*rig_.db, 3000, 4700, &contents_));
  const std::string start = KeyOf(0);
  const std::string end = KeyOf(3000);
  const Write deletion{Write::Kind::kDeleteRange, {.bytes = start}, {.bytes = end}};
  ASSERT_OK(rig_.db->Apply({&deletion, 1}, 0));
  EXPECT_TRUE(rig_.db->Compact().IsNoSpace());
  EXPECT_LT(BytesOf("slow", ".chunk"), before / 10);
}

TEST_F(ValueLog, OnlyTheLatestVersionReachesTheSlowTier) {
  Fill(0);
  for (int version = 0; version < 100; ++version) {
    ASSERT_OK(Load(*rig_.db, 0, 50, &contents_, version));
    ASSERT_OK(rig_.db->WaitForCompactions());
  }
  EXPECT_EQ(BytesOf("slow", ".chunk"), 0);
  EXPECT_LT(BytesOf("fast", ".buffer"), 1700 * kKiB);
  EXPECT_LT(rig_.db->Estimate("", ""), 2000 * kKiB) << "the 5 MB that were written must not bring on a split";
  ASSERT_OK(rig_.db->Compact());
  EXPECT_NEAR(totals().reclaimed_bytes, 50 * 1024, 1024);
  EXPECT_TRUE(Holds(*rig_.db, contents_));
}

TEST_F(ValueLog, CollectsGarbageSoThatOverwritesStayWithinBounds) {
  Fill(3000);
  std::mt19937_64 random(TestSeed());
  for (int round = 1; round <= 100; ++round) {
    for (int write = 0; write < 120; ++write) {
      const std::string key = KeyOf(static_cast<int>(random() % 3000));
      ASSERT_OK(Put(*rig_.db, key, contents_[key] = ValueOf(random())));
    }
    ASSERT_OK(rig_.db->WaitForCompactions());
    ASSERT_LT(BytesOf("slow", ".chunk"), 6'200'000);
  }
  EXPECT_GT(totals().collected_bytes, 0);
  EXPECT_LT(totals().collected_bytes, totals().reclaimed_bytes);
  EXPECT_TRUE(Holds(*rig_.db, contents_));
}

TEST_F(ValueLog, ReclaimsExpiredAndDeletedBytesWhileIdleAlsoAfterARestart) {
  Fill(2000);
  const std::string secret = contents_.begin()->second;
  const std::string first = contents_.begin()->first;
  const Write deletion{Write::Kind::kDelete, {.bytes = first}};
  ASSERT_OK(rig_.db->Apply({&deletion, 1}, 0));
  contents_.erase(first);
  const std::string fleeting = ValueOf(uint64_t{1} << 50);
  ASSERT_OK(Put(*rig_.db, "fleeting", fleeting, {.expires_at_ms = 100}));
  const auto stored = [&](const std::string& value) {
    return std::ranges::any_of(TreeOf(rig_.folder.path()),
                               [&](const auto& file) { return file.second.find(value) != std::string::npos; });
  };
  rig_.config.engine.reclaim_within = std::chrono::seconds(1);
  ASSERT_OK(rig_.Open());
  ASSERT_TRUE(stored(secret) && stored(fleeting));
  ASSERT_OK(rig_.db->Apply({}, 100));
  EXPECT_TRUE(Eventually([&] {
    EXPECT_OK(rig_.db->WaitForCompactions());
    return rig_.FilesOn("fast", ".buffer").empty() && totals().collected_bytes > 0;
  }));
  rig_.db.reset();
  EXPECT_FALSE(stored(secret) || stored(fleeting));
  ASSERT_OK(rig_.Open());
  EXPECT_TRUE(Holds(*rig_.db, contents_));
}

TEST_F(ValueLog, OpensWithoutReadingAValue) {
  Fill(3000);
  ASSERT_OK(Load(*rig_.db, 0, 300, &contents_, 1));
  rig_.Close();
  for (const char* suffix : {".chunk", ".buffer"}) {
    system_.Fail({.kinds = {Call::kRead}, .suffix = suffix}, EIO);
    ASSERT_OK(rig_.Open());
    EXPECT_FALSE(system_.struck());
    EXPECT_FALSE(Holds(*rig_.db, contents_));
    system_.Heal();
  }
  EXPECT_TRUE(Holds(*rig_.db, contents_));
}

TEST_F(ValueLog, ADamagedValueIsNamedAndItsChunkIsNeverDropped) {
  Fill(1000);
  const std::string chunk = AnyChunk();
  FlipBit(chunk, 600);
  ASSERT_OK(rig_.Open());
  int damaged = 0;
  for (const auto& [key, value] : contents_) {
    const std::string got = Get(*rig_.db, key);
    damaged += got == value ? 0 : 1;
    EXPECT_TRUE(got == value ||
                got.find(fs::path(chunk).filename().string() + " fails its checksum") != std::string::npos);
  }
  EXPECT_EQ(damaged, 1);
  EXPECT_TRUE(rig_.db->VerifyTable(fs::path(chunk).filename()).IsCorruption());
  for (int key = 0; key < 1000; key += 2) ASSERT_OK(Put(*rig_.db, KeyOf(key), contents_[KeyOf(key)] = "small"));
  ASSERT_OK(rig_.db->Compact());
  EXPECT_TRUE(fs::exists(chunk));
  EXPECT_LE(
      std::ranges::count_if(contents_, [&](const auto& entry) { return Get(*rig_.db, entry.first) != entry.second; }),
      1);
}

TEST_F(ValueLog, AFileThatIsLostOrOfANewerFormatFailsTheOpen) {
  Fill(500);
  rig_.Close();
  const std::string chunk = AnyChunk();
  const std::string bytes = ReadFile(chunk);
  fs::resize_file(chunk, 5000);
  EXPECT_THAT(rig_.Open().ToString(), HasSubstr(".chunk has 5000 bytes, not"));
  rig_.Close();
  fs::remove(chunk);
  EXPECT_THAT(rig_.Open().ToString(), HasSubstr(".chunk is on none of the tiers"));
  rig_.Close();
  WriteFile(chunk, bytes);
  ASSERT_OK(rig_.Open());
  rig_.Close();
  WriteFile(LastFile(rig_, "slow", "VLOG"), "kaiso vlog 2\n");
  EXPECT_THAT(rig_.Open().ToString(), HasSubstr("newer vlog format"));
}

TEST_F(ValueLog, AViewOutlastsItsChunks) {
  Fill(1000);
  const Contents viewed = contents_;
  const std::unique_ptr<Engine::View> view = rig_.db->NewView();
  const std::string chunk = AnyChunk();
  ASSERT_OK(Load(*rig_.db, 0, 1000, &contents_, 1));
  ASSERT_OK(rig_.db->Compact());
  ASSERT_FALSE(fs::exists(chunk));
  Contents seen;
  bool more = false;
  ASSERT_OK(view->Scan(
      {}, [&](std::string_view key, const Value& value) { return seen.emplace(key, value.bytes).second; }, &more));
  EXPECT_TRUE(seen == viewed);
}

TEST_F(ValueLog, AScanUnderWayKeepsTheChunksOfItsEpoch) {
  Fill(1000);
  const Contents before = contents_;
  Contents seen;
  const auto visit = [&](std::string_view key, const Value& value) {
    if (seen.empty()) {
      std::jthread([&] {
        EXPECT_OK(Load(*rig_.db, 0, 1000, &contents_, 1));
        EXPECT_OK(rig_.db->Compact());
      }).join();
    }
    return seen.emplace(key, value.bytes).second;
  };
  bool more = false;
  ASSERT_OK(rig_.db->Scan({}, visit, &more));
  EXPECT_TRUE(seen == before);
}

TEST_F(ValueLog, ValuesThatAreScannedTogetherAgainEndUpSideBySide) {
  Fill(6000);
  const auto reads_of_a_scan = [&] {
    const uint64_t before = totals().device_reads;
    const std::string start = KeyOf(1000);
    const std::string end = KeyOf(1120);
    bool more = false;
    EXPECT_OK(rig_.db->Scan(
        {.start = start, .end = end},
        [&](std::string_view key, const Value& value) { return value.bytes == contents_[std::string(key)]; }, &more));
    EXPECT_FALSE(more);
    return totals().device_reads - before;
  };
  EXPECT_GT(reads_of_a_scan(), 60);
  ASSERT_OK(rig_.db->WaitForCompactions());
  EXPECT_EQ(totals().regrouped_bytes, 0) << "one scan is no reason to rewrite";
  reads_of_a_scan();
  EXPECT_TRUE(Eventually([&] { return rig_.db->WaitForCompactions().ok() && totals().regrouped_bytes > 0; }));
  EXPECT_EQ(reads_of_a_scan(), 1);
  EXPECT_TRUE(Holds(*rig_.db, contents_));
}

TEST_F(ValueLog, HotValuesAreCachedOnTheFastTierOneByOne) {
  Fill(6000, /*cache_bytes=*/1536 * kKiB);
  const auto slow_reads_of_a_pass = [&] {
    const uint64_t before = totals().device_reads;
    for (int key = 0; key < 6000; key += 10) EXPECT_TRUE(Get(*rig_.db, KeyOf(key)) == contents_[KeyOf(key)]);
    return totals().device_reads - before;
  };
  EXPECT_GT(slow_reads_of_a_pass(), 550);
  for (int pass = 0; pass < 8; ++pass) {
    ASSERT_OK(rig_.node->Settle());
    slow_reads_of_a_pass();
  }
  EXPECT_LT(slow_reads_of_a_pass(), 60);
}

TEST_F(ValueLog, ReadsAloneWhereIoUringIsForbidden) {
  system_.refuse_io_uring = true;
  Fill(1000);
  std::vector<std::jthread> readers;
  for (int reader = 0; reader < 8; ++reader) readers.emplace_back([&] { EXPECT_TRUE(Holds(*rig_.db, contents_)); });
}

class SmallFastTier : public ValueLog {
 protected:
  SmallFastTier() : ValueLog(2 * kMiB, DriverKind::kPosix) {}
};

TEST_F(SmallFastTier, RefusesMoreValuesOnceTheIndexFillsItAndTakesThemAgainAfterDeletes) {
  Fill(100);
  for (int key = 100; key < 9000; ++key) ASSERT_OK(Put(*rig_.db, KeyOf(key), ValueOf(key, 120)));
  ASSERT_OK(rig_.db->Compact());
  rig_.node->values().Review();
  EXPECT_TRUE(rig_.db->Refusal().IsNoSpace());
  EXPECT_THAT(rig_.db->Refusal().ToString(), HasSubstr("the fast tier \"fast\" is full"));
  const std::string start = KeyOf(100);
  const Write deletion{Write::Kind::kDeleteRange, {.bytes = start}};
  ASSERT_OK(rig_.db->Apply({&deletion, 1}, 0));
  ASSERT_OK(rig_.db->Compact());
  rig_.node->values().Review();
  EXPECT_OK(rig_.db->Refusal());
  EXPECT_TRUE(Holds(*rig_.db, contents_));
}

TEST_F(ValueLog, AWriteThatFindsNoRoomLosesNothingAndCanBeRepeated) {
  rig_.config.engine.unlogged = true;
  Fill(100);
  ASSERT_OK(Put(*rig_.db, "unsynced", contents_["unsynced"] = ValueOf(1)));
  system_.Fail({.kinds = {Call::kAllocate}}, ENOSPC);
  EXPECT_TRUE(Put(*rig_.db, "large", ValueOf(2, kMiB)).IsNoSpace());
  system_.Heal();
  ASSERT_OK(Put(*rig_.db, "large", contents_["large"] = ValueOf(2, kMiB)));
  ASSERT_OK(rig_.db->Flush());
  ASSERT_OK(rig_.Open());
  EXPECT_TRUE(Holds(*rig_.db, contents_));
}

TEST(Combiner, ServesEachRequestOnceWithinItsLimits) {
  using Rules = Combiner<int>::Rules;
  for (const Rules& rules : {Rules{1, 3, 4}, Rules{3, 3, 1}, Rules{1, 3, 1, 2}, Rules{2, 3, 1, 8}}) {
    Combiner<int> combiner(rules);
    std::atomic<size_t> leading = 0;
    const auto serve = [&](std::span<int* const> requests) {
      EXPECT_LE(++leading, rules.most_leaders);
      EXPECT_LE(requests.size(), 3);
      std::this_thread::yield();
      for (int* served : requests) ++*served;
      --leading;
    };
    std::vector<std::jthread> callers(16);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int call = 1, request = 0; call <= 500; ++call) {
          combiner.Run(request, serve);
          ASSERT_EQ(request, call);
        }
      });
    }
  }
}

TEST(Combiner, ServesThoseWhoArriveDuringABatchTogether) {
  constexpr int kCallers = 6;
  Combiner<int> combiner({.most_requests = 64});
  std::vector<size_t> batches;
  // The callers cannot say when they have queued, so the first batch is held for ever longer.
  for (auto hold = std::chrono::milliseconds(20); batches.size() != 2 && hold < std::chrono::seconds(30); hold *= 2) {
    batches.clear();
    std::latch first_has_begun(1);
    std::vector<std::jthread> callers;
    for (int caller = 0; caller < kCallers; ++caller) {
      callers.emplace_back([&] {
        int request = 0;
        combiner.Run(request, [&](std::span<int* const> requests) {
          batches.push_back(requests.size());
          for (int* served : requests) ++*served;
          if (batches.size() > 1) return;
          first_has_begun.count_down();
          std::this_thread::sleep_for(hold);
        });
        EXPECT_EQ(request, 1);
      });
      first_has_begun.wait();
    }
  }
  EXPECT_THAT(batches, ElementsAre(1, kCallers - 1));
}

TEST(Collection, IsGreedyAndWaitsForEnoughGarbageUnlessRoomIsShort) {
  CollectionInput input{.chunks = {{1, 100, 95}, {2, 100, 50}, {3, 100, 80}, {4, 100, 60}}, .chunk_bytes = 100};
  EXPECT_THAT(ChooseVictims(input), IsEmpty());
  input.pressed = true;
  EXPECT_THAT(ChooseVictims(input), ElementsAre(2, 4));
  input.chunks = {{1, 100, 95}};
  EXPECT_THAT(ChooseVictims(input), IsEmpty());
  input = {.chunks = {{1, 100, 100}, {2, 100, 100}, {3, 100, 0}}, .chunk_bytes = 100, .doubtful_bytes = 10};
  EXPECT_THAT(ChooseVictims(input), ElementsAre(3));
  EXPECT_FALSE(NeedsCensus(input));
  input.doubtful_bytes = 30;
  EXPECT_TRUE(NeedsCensus(input));
}

}  // namespace
}  // namespace kaiso::storage
