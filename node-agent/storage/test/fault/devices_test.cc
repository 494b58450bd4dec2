#include <future>
#include <thread>

#include "base/document.h"
#include "fault/device_rig.h"

namespace kaiso::storage {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

TEST(DeviceOrders, ABadPathIsRefusedAndChangesNothing) {
  DeviceRig r;
  ASSERT_OK(r.Open());
  Rig other({{"only"}});
  ASSERT_OK(other.Open());
  WriteFile(r.Path("slow", 1) + "/thesis.txt", "precious");
  fs::create_directory_symlink(r.Path("fast") + "/cache", r.Path("link"));
  const Contents before = TreeOf(r.rig.folder.path());
  for (const auto& [path, cause] : Contents{{"", "must begin with"},
                                            {"relative", "must begin with"},
                                            {r.Path("fast", 1) + std::string("\0x", 2), "control character"},
                                            {"/" + std::string(2000, 'a'), "at most 1024"},
                                            {r.Path("nowhere"), "create the folder"},
                                            {r.Path("slow", 1), "is not empty"},
                                            {r.Path("slow", 1) + "/thesis.txt", "is not a folder"},
                                            {r.Path("link"), "lies inside"},
                                            {other.PathOf("only") + "/cache", "lies inside"},
                                            {other.PathOf("only"), "in use by another"},
                                            {r.Path("fast", 1) + "/..", "overlaps"},
                                            {r.Path("fast"), "already"}}) {
    EXPECT_THAT(r.keeper().Add("slow", path, 8 * kMiB).ToString(), HasSubstr(cause));
  }
  EXPECT_THAT(r.keeper().Add("slow", r.Path("slow", 1), 8 * kMiB).ToString(), Not(HasSubstr("thesis")));
  EXPECT_THAT(r.keeper().Add("slow", r.Path("fast", 1), kMiB).ToString(), HasSubstr("2 MiB to 1 EiB"));
  EXPECT_TRUE(TreeOf(r.rig.folder.path()) == before);
}

TEST(DeviceOrders, DataThatWouldNotFitAndTheLastOfAKindAreRefused) {
  DeviceRig r;
  ASSERT_OK(r.Open());
  {
    Charge tables(r.At(r.Path("slow"))->space, Use::kTable);
    tables.Set(7 * kMiB);
    EXPECT_TRUE(r.keeper().Drain(r.Path("slow")).IsNoSpace());
    EXPECT_TRUE(r.keeper().Resize(r.Path("slow"), 6 * kMiB).IsNoSpace());
  }
  ASSERT_OK(r.Write());
  ASSERT_OK(r.keeper().Drain(r.Path("fast")));
  EXPECT_THAT(r.keeper().Drain(r.Path("slow")).ToString(), HasSubstr("last data device"));
  ASSERT_OK(r.Settle());
  EXPECT_TRUE(r.keeper().IsEmptied(*r.At(r.Path("fast"))));
  EXPECT_EQ(r.rig.node->tuner().snapshot().proposed.log_tier, 1);
  EXPECT_THAT(r.keeper().Remove(r.Path("fast")).ToString(), HasSubstr("last device of tier"));
  ASSERT_EQ(r.FindLoss(), "");
  EXPECT_EQ(r.At(r.Path("fast"))->standing, Standing::kDraining);

  ASSERT_OK(r.keeper().Add("fast", r.Path("fast", 1), 8 * kMiB));
  EXPECT_TRUE(r.keeper().Remove(r.Path("fast")).IsBusy());
  ASSERT_OK(r.Settle());
  ASSERT_OK(r.keeper().Remove(r.Path("fast")));
  EXPECT_TRUE(fs::is_empty(r.Path("fast")));
  ASSERT_OK(r.keeper().Add("slow", r.Path("slow", 1), 8 * kMiB));
  ASSERT_OK(r.keeper().Drain(r.Path("slow")));
  EXPECT_THAT(r.keeper().Remove(r.Path("slow")).ToString(), HasSubstr("the agent's config lists"));
  ASSERT_OK(r.keeper().Undrain(r.Path("slow")));
  EXPECT_EQ(r.FindLoss(), "");
  EXPECT_EQ(r.At(r.Path("slow"))->standing, Standing::kActive);
}

TEST(DeviceOrders, TheConfigWinsOnlyWhereItWasEditedLater) {
  DeviceRig r(2);
  ASSERT_OK(r.Open());
  ASSERT_OK(r.Write());
  std::vector<DeviceConfig>& slow = r.rig.config.tiers[1].devices;
  const auto capacity = [&] { return r.At(r.Path("slow", 1))->space.capacity(); };
  ASSERT_OK(r.keeper().Resize(r.Path("slow", 1), 9 * kMiB));
  ASSERT_OK(r.keeper().Drain(r.Path("slow")));
  ASSERT_OK(r.Settle());
  ASSERT_OK(r.keeper().Remove(r.Path("slow")));
  ASSERT_EQ(r.FindLoss(), "");
  EXPECT_EQ(capacity(), 9 * kMiB);
  EXPECT_EQ(r.At(r.Path("slow")), nullptr);

  slow = {{r.Path("slow", 1), 10 * kMiB}};
  ASSERT_EQ(r.FindLoss(), "");
  EXPECT_EQ(capacity(), 10 * kMiB);
  slow = {{r.Path("slow"), 8 * kMiB}};  // Listed anew, and the one with the data left out.
  ASSERT_EQ(r.FindLoss(), "");
  EXPECT_EQ(capacity(), 10 * kMiB);
  EXPECT_NE(r.At(r.Path("slow")), nullptr);
}

void DrainAndRemove(DeviceRig& r, const std::string& path) {
  ASSERT_OK(r.keeper().Drain(path));
  ASSERT_OK(r.Settle());
  ASSERT_OK(r.keeper().Remove(path));
}

TEST(DeviceOrders, ARemovedDeviceStaysOutThoughTheConfigListedItOnlyAfterTheStart) {
  DeviceRig r;
  ASSERT_OK(r.Open());
  ASSERT_OK(r.Write());
  const std::string added = r.Path("slow", 1);
  for (const char* tier : {"fast", "slow"}) {
    ASSERT_OK(r.keeper().Add(tier, added, 8 * kMiB));
    DrainAndRemove(r, added);
  }
  r.rig.config.tiers[1].devices.push_back({added, 8 * kMiB});
  ASSERT_EQ(r.FindLoss(), "");
  EXPECT_EQ(r.At(added), nullptr);
  EXPECT_THAT(r.keeper().Add("fast", added, 8 * kMiB).ToString(), HasSubstr("config lists"));
  ASSERT_TRUE(fs::remove(added));
  EXPECT_EQ(r.FindLoss(), "");
}

TEST(DeviceOrders, ADeviceMayBeMountedInThePlaceOfARemovedOne) {
  DeviceRig r;
  ASSERT_OK(r.Open());
  ASSERT_OK(r.Write());
  ASSERT_OK(r.keeper().Add("slow", r.Path("slow", 1), 8 * kMiB));
  DrainAndRemove(r, r.Path("slow"));
  r.Close();
  fs::rename(r.Path("slow", 1), r.Path("slow"));
  ASSERT_EQ(r.FindLoss(), "");
  EXPECT_NE(r.At(r.Path("slow")), nullptr);
  EXPECT_EQ(r.FindLoss(), "");
}

TEST(DeviceOrders, ADeviceThatTheConfigListsThroughALinkMayBeAddedAgain) {
  DeviceRig r(2);
  const std::string link = r.Path("link");
  fs::create_directory_symlink(r.Path("fast"), link);
  r.rig.config.tiers[0].devices[0].path = link;
  ASSERT_OK(r.Open());
  ASSERT_OK(r.Write());
  DrainAndRemove(r, link);
  ASSERT_OK(r.keeper().Add("fast", link, 8 * kMiB));
  ASSERT_EQ(r.FindLoss(), "");
  EXPECT_NE(r.At(link), nullptr);
}

TEST(DeviceOrders, AHungDeviceIsRemovedWithoutWaitingForIt) {
  FaultSystem system;
  Rig rig({{.name = "cache", .role = TierRole::kCache, .devices = 2}, {.name = "slow"}}, system);
  rig.config.tune_in_background = true;
  rig.config.probe_interval = std::chrono::milliseconds(10);
  ASSERT_OK(rig.Open());
  DeviceKeeper& keeper = rig.node->devices();
  const std::string cache = rig.PathOf("cache");
  ASSERT_OK(keeper.Drain(cache));
  ASSERT_OK(rig.node->Settle());
  system.Hang({.under = cache});
  system.WaitUntilHung();
  auto orders = std::async(std::launch::async, [&] {
    EXPECT_OK(keeper.Remove(cache));
    EXPECT_OK(keeper.Resize(rig.PathOf("slow"), 300 * kMiB));
  });
  EXPECT_TRUE(orders.wait_for(std::chrono::seconds(60)) == std::future_status::ready);
  system.Heal();
  orders.get();
  // The probe drops the lock once it is free, and the folder was not wiped.
  EXPECT_TRUE(Eventually([&] { return keeper.Add("cache", cache, 8 * kMiB).IsInvalidArgument(); }));
}

TEST(DeviceOrders, AnOlderMarkerIsRefusedByName) {
  DeviceRig r;
  ASSERT_OK(
      WriteDocument(r.system, JoinPath(r.Path("slow"), kMarkerName), R"({"node":"a","device":"b","siblings":{}})"));
  EXPECT_THAT(r.Open().ToString(), HasSubstr("older Kaiso"));
}

TEST(DeviceOrders, AnAddedDeviceRelievesACrowdedOne) {
  Rig rig({{"only", 8 * kMiB}});
  ASSERT_OK(rig.Open());
  std::unique_ptr<Engine> second;
  ASSERT_OK(rig.node->instances().Open("second", Instances::IfAbsent::kCreate, &second));
  Contents contents;
  for (Engine* db : {rig.db.get(), second.get()}) {
    ASSERT_OK(Load(*db, 0, 2100, &contents));
    ASSERT_OK(db->Compact());
  }
  fs::create_directory(rig.PathOf("only", 1));
  ASSERT_OK(rig.node->devices().Add("only", rig.PathOf("only", 1), 8 * kMiB));
  ASSERT_OK(rig.node->Settle());
  for (const Device* device : rig.node->tiers().devices()) EXPECT_EQ(rig.node->instances().CountOn(*device), 1);
  EXPECT_TRUE(Holds(*rig.db, contents) && Holds(*second, contents));
  second.reset();
  ASSERT_OK(rig.Open());
  EXPECT_EQ(FindLeak(rig), "");
}

TEST(DeviceOrders, WritesAndCheckpointsGoOnWhileDevicesAreDrainedInTurn) {
  FaultSystem system;
  Rig rig({{.name = "fast", .driver = DriverKind::kPmem, .devices = 2}, {.name = "slow", .devices = 2}}, system);
  ASSERT_OK(rig.Open());
  ASSERT_OK(rig.node->ApplyScheme(rig.SchemeOf(0, 1, 1)));
  Contents contents;
  std::jthread writer([&](const std::stop_token& stop) {
    for (uint64_t round = 0; !stop.stop_requested(); ++round) {
      ASSERT_OK(Load(*rig.db, 0, 400, &contents, round));
      ASSERT_OK(round % 2 == 0 ? rig.node->instances().Checkpoint("db", *rig.db, "copy")
                               : rig.node->instances().Drop("copy"));
    }
  });
  for (int turn = 0; turn < Rounds(12); ++turn) {
    const Device& device = *rig.node->tiers().devices()[turn % 4];
    ASSERT_OK(rig.node->devices().Drain(device.id));
    ASSERT_TRUE(Eventually([&] { return rig.node->Settle().ok() && rig.node->devices().IsEmptied(device); }));
    ASSERT_OK(rig.node->devices().Undrain(device.id));
  }
  writer.request_stop();
  writer.join();
  ASSERT_OK(rig.Open());
  EXPECT_TRUE(Holds(*rig.db, contents));
  EXPECT_EQ(FindLeak(rig), "");
}

// "db" is on the first device of each tier, and "other" on the second.
class FailingDevice : public ::testing::Test {
 protected:
  void SetUp() override {
    r_.rig.config.tune_in_background = true;
    r_.rig.config.probe_interval = std::chrono::milliseconds(10);
    ASSERT_OK(r_.Open());
    ASSERT_OK(r_.Write());
    std::unique_ptr<Engine> other;
    ASSERT_OK(instances().Open("other", Instances::IfAbsent::kCreate, &other));
    ASSERT_OK(Put(*other, "only", "copy"));
    ASSERT_OK(other->Flush());
  }

  Instances& instances() const { return r_.rig.node->instances(); }
  bool IsWell() const { return r_.rig.node->health().problem.empty(); }

  std::string ReadOther() {
    std::unique_ptr<Engine> other;
    const Status opened = instances().Open("other", Instances::IfAbsent::kFail, &other);
    return opened.ok() ? Get(*other, "only") : opened.ToString();
  }

  bool HasFilesOpenOnTheDisk() const {
    for (const fs::directory_entry& descriptor : fs::directory_iterator("/proc/self/fd")) {
      std::error_code closed_since;
      if (fs::read_symlink(descriptor.path(), closed_since).string().starts_with(disk_)) return true;
    }
    return false;
  }

  DeviceRig r_{2};
  const std::string disk_ = r_.Path("slow", 1);
};

TEST_F(FailingDevice, CostsOnlyItsOwnInstancesAlsoAfterARestart) {
  r_.system.Fail({.under = disk_}, EIO);
  ASSERT_TRUE(Eventually([&] { return !instances().OnFailedDevices().empty(); }));
  ASSERT_OK(r_.Write());
  r_.system.Hang({.under = disk_});
  ASSERT_EQ(r_.FindLoss(), "");
  EXPECT_THAT(instances().OnFailedDevices(), ElementsAre("other"));
  EXPECT_TRUE(IsWell());
  EXPECT_THAT(ReadOther(), HasSubstr(disk_));
  EXPECT_TRUE(r_.keeper().Remove(disk_).IsBusy());

  ASSERT_OK(instances().Drop("other"));
  std::unique_ptr<Engine> rebuilt;
  ASSERT_OK(instances().Open("other", Instances::IfAbsent::kCreate, &rebuilt));
  rebuilt.reset();
  ASSERT_OK(r_.keeper().Remove(disk_));
  EXPECT_EQ(r_.FindLoss(), "");
}

TEST_F(FailingDevice, CanBeMountedAnewAndTakenBackWithoutARestart) {
  ASSERT_OK(r_.rig.node->ApplyScheme(r_.rig.SchemeOf(0, 0, 1)));
  ASSERT_OK(r_.Settle());
  std::unique_ptr<Engine> other;
  ASSERT_OK(instances().Open("other", Instances::IfAbsent::kFail, &other));
  ASSERT_EQ(Get(*other, "only"), "copy");
  r_.system.Fail({.under = disk_}, EIO);
  ASSERT_TRUE(Eventually([&] { return !instances().OnFailedDevices().empty(); }));
  ASSERT_OK(r_.keeper().Tend());  // It waits until the giving up has ended.
  EXPECT_TRUE(HasFilesOpenOnTheDisk());
  r_.system.Heal();
  EXPECT_THAT(r_.keeper().Undrain(disk_).ToString(), HasSubstr("yet to stop"));
  other.reset();
  ASSERT_TRUE(Eventually([&] { return !HasFilesOpenOnTheDisk(); }));

  fs::rename(disk_, r_.Path("unmounted"));
  fs::copy(r_.Path("unmounted"), disk_, fs::copy_options::recursive);
  ASSERT_OK(r_.keeper().Undrain(disk_));
  ASSERT_OK(r_.Settle());
  EXPECT_EQ(ReadOther(), "copy");
  EXPECT_EQ(r_.FindLoss(), "");
}

TEST_F(FailingDevice, ThatIsBackSoonAfterTheStartLosesNothing) {
  r_.Close();
  r_.rig.config.tune_in_background = false;
  r_.system.Fail({.under = disk_}, EIO);
  ASSERT_EQ(r_.FindLoss(), "");
  EXPECT_FALSE(IsWell());
  EXPECT_THAT(instances().OnFailedDevices(), IsEmpty());
  r_.system.Heal();
  ASSERT_OK(r_.Settle());
  EXPECT_TRUE(IsWell());
  EXPECT_EQ(ReadOther(), "copy");
}

TEST_F(FailingDevice, ThatIsMissingNeedsTheOperatorsWordAndCanBeTakenBack) {
  r_.Close();
  fs::rename(disk_, r_.Path("unmounted"));
  fs::create_directory(disk_);
  EXPECT_THAT(r_.FindLoss(), HasSubstr("failed: true"));
  r_.rig.config.tiers[1].devices[1].failed = true;
  ASSERT_EQ(r_.FindLoss(), "");
  EXPECT_THAT(instances().OnFailedDevices(), ElementsAre("other"));
  EXPECT_THAT(r_.keeper().Undrain(disk_).ToString(), HasSubstr("not the device that it was"));
  fs::rename(r_.Path("unmounted"), disk_);
  ASSERT_OK(r_.keeper().Undrain(disk_));
  ASSERT_OK(r_.Settle());
  EXPECT_EQ(ReadOther(), "copy");
}

TEST_F(FailingDevice, WithTheLogIsNeverGivenUp) {
  ASSERT_OK(r_.rig.node->ApplyScheme(r_.rig.SchemeOf(1, 0, 1)));
  for (int count = 0; count < 3; ++count) ASSERT_OK(r_.Write(60 * kKiB));
  const std::string with_log = r_.Path("slow");
  ASSERT_TRUE(fs::exists(with_log + "/log"));
  r_.system.Fail({.under = with_log}, EIO);
  ASSERT_TRUE(Eventually([&] { return r_.At(with_log)->failed_probes > 60; }));
  EXPECT_THAT(instances().OnFailedDevices(), IsEmpty());
  r_.Close();
  r_.rig.config.tiers[1].devices[0].failed = true;
  EXPECT_THAT(r_.FindLoss(), HasSubstr("commit log"));
  r_.system.Heal();
  EXPECT_EQ(r_.FindLoss(), "");
}

TEST(SlowDevice, IsEmptiedAndComesBack) {
  struct : FaultSystem {
    int Sync(int fd) override {
      if (slow && FileOf(fd).path.ends_with("fast-0/KAISO.probe"))
        std::this_thread::sleep_for(std::chrono::milliseconds(60));
      return FaultSystem::Sync(fd);
    }
    std::atomic<bool> slow = false;
  } system;
  Rig rig({{"fast"}, {"slow"}}, system);
  for (TierConfig& tier : rig.config.tiers) tier.profile = {.reads = {{1, 1e5}}, .writes = {{1, 1e5}}};
  rig.config.tune_in_background = true;
  rig.config.probe_interval = std::chrono::milliseconds(5);
  ASSERT_OK(rig.Open());
  ASSERT_OK(rig.node->ApplyScheme(rig.SchemeOf(0, kLevels, 1)));
  Contents contents;
  ASSERT_OK(Load(*rig.db, 0, 300, &contents));
  const Device& fast = rig.node->tiers().DeviceAt(0);

  system.slow = true;
  ASSERT_TRUE(Eventually([&] { return rig.node->devices().IsEmptied(fast); }));
  EXPECT_THAT(rig.node->Report(), HasSubstr("DEVICE_STATE_SLOW"));
  EXPECT_EQ(rig.node->health().problem, "");
  ASSERT_OK(Load(*rig.db, 300, 600, &contents));
  EXPECT_EQ(fast.space.Used(), 0);
  system.slow = false;
  ASSERT_TRUE(Eventually([&] { return !fast.leaving() && rig.node->Settle().ok() && rig.TablesOn("slow") == 0; }));
  ASSERT_OK(rig.Open());
  EXPECT_TRUE(Holds(*rig.db, contents));
}

}  // namespace
}  // namespace kaiso::storage
