#include <algorithm>
#include <filesystem>

#include "fault/fault_system.h"
#include "fault/inspect.h"

namespace kaiso::storage {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class Watched : public ::testing::Test {
 protected:
  Watched() { rig_.config.tune_in_background = true; }
  ~Watched() override { system_.Heal(); }

  std::string Problem() const { return rig_.node->health().problem; }
  bool Reports(const std::string& note) const { return rig_.node->Report().find(note) != std::string::npos; }
  Device& DeviceAt(DeviceIndex index) const { return *rig_.node->tiers().devices()[index]; }

  // Leaves all tables on the slow tier, and wanted in the cache.
  void OpenAndLoad() {
    ASSERT_OK(rig_.Open());
    Scheme scheme = rig_.SchemeOf(1, 0, 2);
    scheme.tiers[0].cache_bytes = 4 * kMiB;
    ASSERT_OK(rig_.node->ApplyScheme(scheme));
    ASSERT_OK(Load(*rig_.db, 0, 300, &contents_));
    ASSERT_OK(rig_.db->Compact());
  }

  bool ReadUntilCached() {
    return Eventually([&] {
      EXPECT_TRUE(Holds(*rig_.db, contents_));
      return !DeviceAt(0).left_out() && DeviceAt(0).space.Used(Use::kCache) > 0 && DeviceAt(0).reads.exchange(0) > 0;
    });
  }

  void ExpectToServeWithoutTheCache() {
    ASSERT_TRUE(Eventually([&] { return Reports("left out until it works"); }));
    EXPECT_TRUE(Holds(*rig_.db, contents_));
    EXPECT_OK(Load(*rig_.db, 0, 300, &contents_, 1));
    EXPECT_OK(rig_.db->Compact());
    EXPECT_OK(rig_.node->JoinCluster("cluster"));
    EXPECT_TRUE(Holds(*rig_.db, contents_));
    EXPECT_EQ(Problem(), "");
  }

  void ExpectTheCacheToRejoin() {
    ASSERT_TRUE(Eventually([&] { return !Reports("left out"); }));
    DeviceAt(0).reads = 0;
    EXPECT_TRUE(ReadUntilCached());
    EXPECT_THAT(ReadFile(cache_ + "/KAISO"), HasSubstr(rig_.node->identity().node_id));
  }

  FaultSystem system_;
  Rig rig_{{{"cache", 8 * kMiB, DriverKind::kPosix, TierRole::kCache}, {"fast", 8 * kMiB, DriverKind::kPmem}, {"slow"}},
           system_};
  const std::string cache_ = rig_.PathOf("cache");
  const std::string slow_ = rig_.PathOf("slow");
  Contents contents_;
};

TEST_F(Watched, AnIdleDeviceThatHangsOrFailsIsFlaggedUntilItWorks) {
  ASSERT_OK(rig_.Open());
  for (const bool hangs : {true, false}) {
    hangs ? system_.Hang({.under = slow_}) : system_.Fail({{Call::kSync}, slow_}, EIO);
    const std::string symptom = hangs ? "hangs" : "Input/output error";
    ASSERT_TRUE(Eventually([&] { return !Problem().empty(); }));
    EXPECT_THAT(Problem(), AllOf(HasSubstr("tier \"slow\""), HasSubstr(slow_), HasSubstr(symptom)));
    EXPECT_TRUE(Reports(symptom));
    system_.Heal();
    ASSERT_TRUE(Eventually([&] { return Problem().empty(); }));
    EXPECT_FALSE(Reports(symptom));
  }
}

TEST_F(Watched, ADeviceIsOnlyBusyWhileOtherSyncsFinish) {
  ASSERT_OK(rig_.Open());
  // The cache's probe waits as long as the fast tier's, with nothing else to show.
  system_.Hang({.under = rig_.PathOf("fast"), .suffix = std::string(kProbeName)});
  system_.WaitUntilHung();
  system_.Hang({.under = cache_});
  ASSERT_TRUE(Eventually([&] { return Put(*rig_.db, "key", "value").ok() && DeviceAt(0).left_out(); }));
  EXPECT_EQ(Problem(), "");
}

TEST_F(Watched, AnEmptyFolderInPlaceOfADataDeviceIsFlaggedAndStaysEmpty) {
  ASSERT_OK(rig_.Open());
  fs::rename(slow_, rig_.PathOf("unmounted"));
  fs::create_directory(slow_);
  ASSERT_TRUE(Eventually([&] { return !Problem().empty(); }));
  EXPECT_FALSE(fs::exists(slow_ + "/KAISO"));
}

TEST_F(Watched, ACacheThatFailsAtTheStartRejoins) {
  OpenAndLoad();
  ASSERT_TRUE(ReadUntilCached());
  rig_.Close();
  system_.Fail({.under = cache_}, EIO);
  ASSERT_OK(rig_.Open());
  ExpectToServeWithoutTheCache();
  system_.Heal();
  ExpectTheCacheToRejoin();
}

TEST_F(Watched, ACacheThatFailsOrHangsLaterRejoins) {
  OpenAndLoad();
  ASSERT_TRUE(ReadUntilCached());
  for (const int error : {EIO, 0}) {
    error == 0 ? system_.Hang({.under = cache_}) : system_.Fail({.under = cache_}, error);
    ExpectToServeWithoutTheCache();
    system_.Heal();
    ExpectTheCacheToRejoin();
  }
}

TEST_F(Watched, OnlyItsOwnProbeClosesTheFilesOfAHungCache) {
  OpenAndLoad();
  ASSERT_TRUE(ReadUntilCached());
  std::vector<std::weak_ptr<Copy>> copies;
  for (const auto& table : rig_.node->tiers().tables().All()) {
    if (const auto copy = table->cached()) copies.push_back(copy);
  }
  ASSERT_FALSE(copies.empty());
  const auto closed = [&] { return std::ranges::all_of(copies, &std::weak_ptr<Copy>::expired); };
  system_.Hang({.under = cache_});
  ASSERT_TRUE(Eventually([&] { return DeviceAt(0).left_out(); }));
  system_.Hang({.under = slow_});
  ASSERT_TRUE(Eventually([&] { return !Problem().empty(); }));
  EXPECT_FALSE(closed());
  system_.Heal();
  EXPECT_TRUE(Eventually(closed));
}

TEST_F(Watched, ACacheThatComesBackBlankRejoinsButSomeoneElsesFolderDoesNot) {
  OpenAndLoad();
  ASSERT_TRUE(ReadUntilCached());
  const std::string other = rig_.PathOf("other");
  fs::create_directory(other);
  WriteFile(other + "/thesis.txt", "precious");
  fs::rename(cache_, rig_.PathOf("unmounted"));
  fs::rename(other, cache_);
  ExpectToServeWithoutTheCache();
  ASSERT_TRUE(Eventually([&] { return Reports("thesis.txt"); }));
  fs::remove(cache_ + "/thesis.txt");
  ExpectTheCacheToRejoin();
}

TEST_F(Watched, AFailingDataTierFailsTheOpenChangesNothingAndHoldsNothing) {
  OpenAndLoad();
  rig_.Close();
  const auto descriptors = [] { return std::distance(fs::directory_iterator("/proc/self/fd"), {}); };
  const auto open_before = descriptors();
  const Contents before = TreeOf(rig_.folder.path());
  for (const std::string tier : {"fast", "slow"}) {
    for (const std::set<Call>& kinds : {std::set<Call>{}, {Call::kOpen}, {Call::kRead}, {Call::kList}, {Call::kSync}}) {
      system_.Fail({kinds, rig_.PathOf(tier)}, EIO);
      const Status opened = rig_.Open();
      EXPECT_TRUE(opened.IsIOError());
      EXPECT_THAT(opened.ToString(), AllOf(HasSubstr(rig_.PathOf(tier)), Not(HasSubstr("this user"))));
      EXPECT_EQ(descriptors(), open_before);
      EXPECT_TRUE(TreeOf(rig_.folder.path()) == before) << opened.ToString();
      system_.Heal();
    }
  }
  ASSERT_OK(rig_.Open());
  EXPECT_TRUE(Holds(*rig_.db, contents_));
}

TEST_F(Watched, AFullFileSystemOrQuotaIsFullButNotSick) {
  ASSERT_OK(rig_.Open());
  const auto becomes = [&](bool full) { return Eventually([&] { return rig_.node->health().full == full; }); };
  system_.most_free_bytes = 200 * kKiB;
  EXPECT_TRUE(becomes(true));
  system_.most_free_bytes = UINT64_MAX;
  EXPECT_TRUE(becomes(false));
  system_.Fail({.kinds = {Call::kWrite}}, EDQUOT);
  EXPECT_TRUE(becomes(true));
  EXPECT_EQ(Problem(), "");
}

TEST(Fullness, ComesWhileAFlushAndACompactionStillFitAndGoesOnceKeysAreDeleted) {
  FaultSystem system;
  Rig rig({{"only", 32 * kMiB}}, system);
  rig.config.engine = {};
  rig.config.tune_in_background = true;
  ASSERT_OK(rig.Open());
  Contents contents;
  const auto is_full = [&] { return rig.node->health().full; };
  for (int first = 0; !is_full();) {  // A flush frees the log, which may make room for more.
    for (; !is_full(); first += 100) ASSERT_OK(Load(*rig.db, first, first + 100, &contents));
    ASSERT_OK(rig.db->Flush());
    ASSERT_OK(rig.db->Compact());
  }
  EXPECT_GT(contents.size(), 8000);
  EXPECT_TRUE(Holds(*rig.db, contents));

  for (const auto& [key, value] : contents) {
    const Write erase{.kind = Write::Kind::kDelete, .key = {.bytes = key}};
    ASSERT_OK(rig.db->Apply({&erase, 1}, 0));
  }
  EXPECT_TRUE(Eventually([&] { return !is_full(); }));
}

TEST(Fullness, LeavesLittleOfALargeDeviceUnused) {
  for (const uint64_t capacity : {4 * kGiB, 8192 * kGiB}) {
    Rig rig({{"only", capacity}});
    rig.config.engine = {};
    ASSERT_OK(rig.Open());
    Charge tables(rig.node->tiers().devices()[0]->space, Use::kTable);
    tables.Set(capacity - 512 * kMiB);
    EXPECT_FALSE(rig.node->health().full);
    tables.Set(capacity - 256 * kMiB);
    EXPECT_TRUE(rig.node->health().full);
  }
}

}  // namespace
}  // namespace kaiso::storage
