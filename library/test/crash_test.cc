#include "fault/fault_system.h"
#include "gather.h"
#include "site.h"

namespace kaiso::storage::library {
namespace {

class Interrupted : public Site {
 protected:
  // Each step is cut by the power or by a kill, and the user then goes on with the tiers or without.
  void AtEveryStep(const std::function<Status(System&)>& act) {
    std::mt19937_64 random(PrintedSeed());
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
      if (random() % 4 != 0) system.Reboot(random());

      if (OpenStock().ok()) {
        ASSERT_TRUE(HoldsAll());
        Load(1);
      }
      if (random() % 2 == 0) {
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
      written_ = saved_;
    }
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

  Contents saved_;
};

TEST_F(Interrupted, AdoptionLosesNothing) {
  ASSERT_OK(OpenStock());
  Fill();
  Close();
  AtEveryStep([&](System& system) { return OpenTiers(system); });
}

TEST_F(Interrupted, GatheringLosesNothing) {
  ASSERT_OK(OpenStock());
  Load(40);
  ASSERT_OK(Open());
  Fill();
  ASSERT_OK(db_->PauseBackgroundWork());  // It stays open, so that gathering starts from a crash.
  AtEveryStep([&](System& system) { return GatherFiles(system, Path("db")); });
}

TEST_F(Interrupted, AnOrphanDoesNotComeBackInPlaceOfANewTable) {
  const std::string name = "000022.ldb";
  ASSERT_OK(OpenTiers());
  Close();
  std::ofstream(Path("db/kaiso/data/" + name)) << "the longer of the two";
  Save();
  std::mt19937_64 random(PrintedSeed());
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
    system.Reboot(random());
    ASSERT_OK(OpenTiers());
    ASSERT_EQ(tiers_->files().Find(name)->size, 3);
  }
}

}  // namespace
}  // namespace kaiso::storage::library
