#include "fault/fault_system.h"
#include "gather.h"
#include "site.h"

namespace kaiso::storage::library {
namespace {

class Interrupted : public Site {
 protected:
  using Act = std::function<Status(System&)>;

  // Each step is cut by the power or by a kill.
  void AtEveryStep(const Act& act, const std::function<void()>& go_on) {
    Save();
    for (int step = 0;; ++step) {
      SCOPED_TRACE(step);
      Restore();
      FaultSystem system;
      system.TrackDurability(folder_.path() + "/site");
      system.CutPowerAfter(step);
      const Status acted = act(system);
      Close();
      if (!system.interrupted()) {
        ASSERT_OK(acted);
        ASSERT_GT(step, 10);
        return;
      }
      if (random_() % 4 != 0) system.Reboot(random_());
      ASSERT_NO_FATAL_FAILURE(go_on());
      written_ = saved_;
    }
  }

  void GoOnWithTheTiersOrWithout() {
    if (OpenStock().ok()) {
      ASSERT_TRUE(HoldsAll());
      Load(1);
    }
    if (random_() % 2 == 0) {
      const Status opened = Open();
      ASSERT_TRUE(opened.ok() ? HoldsAll() : opened.ToString().find("half gathered") != std::string::npos)
          << opened.ToString();
    }
    Close();
    FaultSystem unsynced;
    ASSERT_OK(GatherFiles(unsynced, Path("db")));
    ASSERT_OK(OpenStock());
    ASSERT_TRUE(HoldsAll());
    ASSERT_FALSE(fs::exists(Path("db/kaiso")));
    ASSERT_FALSE(fs::exists(Path("fast/data")));
  }

  // As a program does that repairs whatever it cannot open. After a refusal, the user does what it says.
  void RepairWithoutTheTiers() {
    ASSERT_OK(OpenStock().ok() ? rocksdb::Status::OK() : rocksdb::RepairDB(Path("db"), options_));
    Close();
    FaultSystem unsynced;
    const Status gathered = GatherFiles(unsynced, Path("db"));
    if (!gathered.ok()) {
      ASSERT_THAT(gathered.ToString(), HasSubstr("something has changed it"));
      ASSERT_THAT(OpenTiers().ToString(), HasSubstr("something has changed it"));
      CopyWhatIsNamed(gathered.ToString(), "rescued");
      ASSERT_OK(rocksdb::RepairDB(Path("rescued"), options_));
    }
    ASSERT_OK(OpenStock(gathered.ok() ? "db" : "rescued"));
    ASSERT_TRUE(HoldsAll());
  }

  void CopyWhatIsNamed(const std::string& refusal, const std::string& to) const {
    fs::create_directory(Path(to));
    std::istringstream folders(refusal.substr(refusal.find("intact in ")));
    for (std::string folder; folders >> folder;) {
      if (!folder.starts_with('/')) continue;
      folder.pop_back();
      for (const fs::path& file : fs::directory_iterator(folder)) {
        if (IsTiered(file.filename().string())) fs::copy(file, Path(to), fs::copy_options::skip_existing);
      }
    }
  }

  void Adopt(const std::function<void()>& go_on) {
    ASSERT_OK(OpenStock());
    Fill();
    Close();
    AtEveryStep([&](System& system) { return OpenTiers(system); }, go_on);
  }

  void Gather(const std::function<void()>& go_on) {
    ASSERT_OK(OpenStock());
    Load(40);
    ASSERT_OK(Open());
    Fill();
    ASSERT_OK(db_->PauseBackgroundWork());  // It stays open, so that gathering starts from a crash.
    AtEveryStep([&](System& system) { return GatherFiles(system, Path("db")); }, go_on);
  }

  // Leaves two tables, and writes that only the log has.
  void Fill() {
    for (const int count : {30, 20}) {
      Load(count);
      ASSERT_OK(db_->Flush({}));
    }
    Load(10);
    saved_ = written_;
  }

  std::mt19937_64 random_{PrintedSeed()};
  Contents saved_;
};

TEST_F(Interrupted, AdoptionLosesNothing) {
  Adopt([&] { GoOnWithTheTiersOrWithout(); });
}

TEST_F(Interrupted, GatheringLosesNothing) {
  Gather([&] { GoOnWithTheTiersOrWithout(); });
}

TEST_F(Interrupted, AdoptionAndARepairLoseNothing) {
  Adopt([&] { RepairWithoutTheTiers(); });
}

TEST_F(Interrupted, GatheringAndARepairLoseNothing) {
  Gather([&] { RepairWithoutTheTiers(); });
}

TEST_F(Interrupted, ALogWhoseRemovalFailedHalfWayIsNotRequired) {
  const std::string name = "000022.log";
  FaultSystem system;
  ASSERT_OK(OpenTiers(system));
  std::unique_ptr<rocksdb::FSWritableFile> log;
  ASSERT_OK(tiers_->Create(name, 0, &log));
  ASSERT_OK(log->Append("record", {}, nullptr));
  ASSERT_OK(log->Sync({}, nullptr));
  system.Fail({.kinds = {Call::kUnlink}, .suffix = ".length"}, EIO);
  ASSERT_FALSE(tiers_->Remove(name).ok());
  ASSERT_FALSE(fs::exists(Path("fast/data/" + name)));
  log.reset();
  ASSERT_OK(tiers_->Settle());
  ASSERT_OK(OpenTiers());
}

TEST_F(Interrupted, AnOrphanDoesNotComeBackInPlaceOfANewTable) {
  const std::string name = "000022.ldb";
  ASSERT_OK(OpenTiers());
  Close();
  std::ofstream(Path("db/kaiso/data/" + name)) << "the longer of the two";
  Save();
  for (int round = 0; round < 12; ++round) {
    Restore();
    FaultSystem system;
    system.TrackDurability(folder_.path() + "/site");
    ASSERT_OK(OpenTiers(system));
    ASSERT_OK(tiers_->Remove(name));
    std::unique_ptr<rocksdb::FSWritableFile> table;
    ASSERT_OK(tiers_->Create(name, 0, &table));
    ASSERT_OK(table->Append("new", {}, nullptr));
    ASSERT_OK(table->Sync({}, nullptr));
    table.reset();
    ASSERT_TRUE(fs::exists(Path("fast/data/" + name)));
    system.CutPowerAfter(0);
    Close();
    system.Reboot(random_());
    ASSERT_OK(OpenTiers());
    ASSERT_EQ(tiers_->files().Find(name)->size, 3);
  }
}

}  // namespace
}  // namespace kaiso::storage::library
