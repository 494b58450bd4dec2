#include "kaiso/leveldb.h"

#include <leveldb/db.h>

#include "fault/fault_system.h"
#include "site.h"
#include "system_env.h"
#include "tiered_env.h"

namespace kaiso::storage::library {
namespace {

class LevelDb : public Site {
 protected:
  LevelDb() {
    stock_.create_if_missing = stock_.reuse_logs = stock_.paranoid_checks = true;
    stock_.write_buffer_size = 256 * kKiB;
    stock_.compression = leveldb::kNoCompression;
  }

  leveldb::Status OpenWith(const leveldb::Options& options) {
    leveldb::DB* opened = nullptr;
    leveldb::Status status = leveldb::DB::Open(options, Path("db"), &opened);
    level_db_.reset(opened);
    return status;
  }

  void Write(int count) {
    for (int64_t i = 0; i < count; ++i) {
      const std::string key = KeyOf(static_cast<int>(i * 7919 % count));
      ASSERT_OK(level_db_->Put({}, key, written_[key] = ValueOf(++values_)));
    }
  }

  void Check() {
    for (const auto& [key, value] : written_) {
      std::string found;
      ASSERT_OK(level_db_->Get({}, key, &found));
      ASSERT_TRUE(found == value) << key;
    }
  }

  void CloseAll() {
    level_db_.reset();
    level_env_.reset();
    Close();
  }

  leveldb::Options stock_;
  std::unique_ptr<leveldb::Env> level_env_;
  std::unique_ptr<leveldb::DB> level_db_;
};

TEST_F(LevelDb, IsAdoptedSpreadOverTheTiersAndGathered) {
  ASSERT_OK(OpenWith(stock_));
  Write(1000);
  CloseAll();
  leveldb::Options options = stock_;
  ASSERT_OK(UseTiers(Path("tiers.yaml"), &options, &level_env_));
  ASSERT_OK(OpenWith(options));
  Check();
  Write(6000);
  Check();
  CloseAll();
  EXPECT_THAT(FilesIn("fast/data", ".log"), testing::Not(testing::IsEmpty()));
  EXPECT_THAT(FilesIn("db/kaiso/data", ".ldb"), testing::Not(testing::IsEmpty()));

  EXPECT_THAT(OpenWith(stock_).ToString(), HasSubstr("run kaiso gather"));
  ASSERT_OK(Gather(Path("db")));
  ASSERT_OK(OpenWith(stock_));
  Check();
}

TEST_F(LevelDb, TellsEachTablesLevelThroughItsLogger) {
  leveldb::Logger* own = nullptr;
  ASSERT_OK(leveldb::Env::Default()->NewLogger(Path("own.txt"), &own));
  const std::unique_ptr<leveldb::Logger> owned(own);
  for (leveldb::Logger* logger : {static_cast<leveldb::Logger*>(nullptr), own}) {
    leveldb::Options options = stock_;
    options.info_log = logger;
    ASSERT_OK(OpenTiers());
    level_env_ = UseDatabase(tiers_, &options);
    ASSERT_OK(OpenWith(options));
    Write(1000);
    level_db_->CompactRange(nullptr, nullptr);
    const auto& levels = tiers_->files().keyspace().levels;
    EXPECT_GT(levels[0].written_bytes, 900 * 1000);
    EXPECT_GT(levels[1].written_bytes + levels[2].written_bytes, 900 * 1000);
    EXPECT_LT(levels[0].reads + levels[1].reads + levels[2].reads, 100) << "compactions add heat";

    ASSERT_OK(tiers_->Settle());
    Check();
    EXPECT_GT(levels[1].reads + levels[2].reads, 100);
    CloseAll();
  }
  EXPECT_GT(fs::file_size(Path("own.txt")), 0);
}

TEST_F(LevelDb, KeepsUnsyncedWritesWhenItsProcessIsKilled) {
  for (const bool killed : {false, true}) {
    leveldb::Options options = stock_;
    ASSERT_OK(OpenTiers());
    level_env_ = UseDatabase(tiers_, &options);
    ASSERT_OK(OpenWith(options));
    if (killed) return Check();
    Write(50);
    Save();
    CloseAll();
    Restore();
  }
}

TEST_F(LevelDb, KeepsSyncedWritesWhenThePowerIsCutAsItReopens) {
  stock_.reuse_logs = stock_.paranoid_checks = false;  // LevelDB calls the torn end of a log corruption.
  const auto open = [&](System& system, leveldb::Env* base) {
    leveldb::Options options = stock_;
    options.env = base;
    if (!OpenTiers(system).ok()) return false;
    level_env_ = UseDatabase(tiers_, &options);
    return OpenWith(options).ok();
  };
  ASSERT_TRUE(open(System::Real(), stock_.env));
  Write(20);
  CloseAll();
  Save();
  const Contents saved = written_;
  std::mt19937_64 random(PrintedSeed());
  // The last steps, which follow the change of CURRENT, get the most tries.
  for (int step = 0, uncut = 0; uncut < 20; ++step) {
    SCOPED_TRACE(step);
    Restore();
    written_ = saved;
    FaultSystem system;
    const std::unique_ptr<leveldb::Env> base = NewSystemEnv(system);
    system.TrackDurability(folder_.path() + "/site");
    system.CutPowerAfter(step);
    leveldb::WriteOptions synced;
    synced.sync = true;
    const bool wrote = open(system, base.get()) && level_db_->Put(synced, "late", "write").ok();
    if (wrote) written_["late"] = "write";
    if (!system.interrupted()) {
      ASSERT_TRUE(wrote);
      ++uncut;
    }
    system.CutPowerAfter(0);
    CloseAll();
    system.Reboot(random());
    ASSERT_TRUE(open(System::Real(), stock_.env));
    ASSERT_NO_FATAL_FAILURE(Check());
    CloseAll();
  }
}

TEST_F(LevelDb, RefusesABadConfig) {
  Configure("tiers: none");
  EXPECT_THAT(UseTiers(Path("tiers.yaml"), &stock_, &level_env_).ToString(), HasSubstr("line 1: tiers must be a list"));
}

}  // namespace
}  // namespace kaiso::storage::library
