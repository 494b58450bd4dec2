#include <rocksdb/convenience.h>
#include <rocksdb/sst_file_manager.h>
#include <rocksdb/sst_file_writer.h>
#include <rocksdb/table.h>
#include <rocksdb/utilities/backup_engine.h>
#include <rocksdb/utilities/checkpoint.h>

#include "site.h"

namespace kaiso::storage::library {
namespace {

class RocksDb : public Site {
 protected:
  void WithoutBlockCache() {
    rocksdb::BlockBasedTableOptions tables;
    tables.no_block_cache = true;
    options_.table_factory.reset(rocksdb::NewBlockBasedTableFactory(tables));
  }

  void ReadHotKeys() {
    for (int i = 0; i < 20000; ++i) {
      std::string value;
      ASSERT_OK(db_->Get({}, KeyOf(i % 200), &value));
      ASSERT_TRUE(value == written_[KeyOf(i % 200)]) << KeyOf(i % 200);
    }
  }
};

TEST_F(RocksDb, IsAdoptedInPlaceSpreadOverTheTiersAndGathered) {
  ASSERT_OK(OpenStock());
  Load(3000);
  Close();
  const fs::path table = FilesIn("db", ".sst").front();
  fs::create_hard_link(table, Path("link"));
  ASSERT_OK(OpenTiers());
  EXPECT_TRUE(fs::equivalent(Path("link"), Path("db/kaiso/data") / table.filename()));

  ASSERT_OK(Open());
  EXPECT_TRUE(HoldsAll());
  Load(8000);
  Settle();
  EXPECT_THAT(FilesIn("fast/data", ".log"), testing::Not(testing::IsEmpty()));
  EXPECT_THAT(FilesIn("fast/data", ".sst"), testing::Not(testing::IsEmpty()));
  EXPECT_THAT(FilesIn("db/kaiso/data", ".sst"), testing::Not(testing::IsEmpty()));
  std::string event;
  std::getline(std::ifstream(Path("db/kaiso/LOG")), event);
  EXPECT_THAT(event, HasSubstr("fast takes the log and"));
  std::vector<rocksdb::LiveFileMetaData> tables;
  db_->GetLiveFilesMetaData(&tables);
  for (const auto& live : tables) EXPECT_EQ(tiers_->files().Find(live.relative_filename)->level, live.level);

  EXPECT_THAT(OpenStock().ToString(), HasSubstr("CURRENT"));
  ASSERT_OK(Gather(Path("db")));
  EXPECT_TRUE(fs::is_empty(Path("fast")));
  EXPECT_FALSE(fs::exists(Path("db/kaiso")));
  ASSERT_OK(Gather(Path("db")));
  ASSERT_OK(OpenStock());
  EXPECT_TRUE(HoldsAll());
}

TEST_F(RocksDb, LogsItsPlacementEvenIfItIsClosedAtOnce) {
  ASSERT_OK(Open());
  Close();
  std::string event;
  std::getline(std::ifstream(Path("db/kaiso/LOG")), event);
  EXPECT_THAT(event, HasSubstr("fast takes the log"));
}

TEST_F(RocksDb, KeepsUnsyncedWritesWhenItsProcessIsKilled) {
  ASSERT_OK(Open());
  Load(50);
  Save();
  Restore();
  ASSERT_OK(Open());
  EXPECT_TRUE(HoldsAll());
}

TEST_F(RocksDb, HasColumnFamiliesBlobsCheckpointsAndBackups) {
  options_.enable_blob_files = true;
  options_.create_missing_column_families = true;
  std::vector<rocksdb::ColumnFamilyHandle*> handles;
  const auto open = [&](const rocksdb::Options& options, const std::string& name) {
    return rocksdb::DB::Open(options, Path(name), {{"default", options}, {"other", options}}, &handles, &db_);
  };
  const auto check_and_close = [&] {
    for (rocksdb::ColumnFamilyHandle* handle : handles) EXPECT_TRUE(HoldsAll(handle)) << handle->GetName();
    for (rocksdb::ColumnFamilyHandle* handle : handles) ASSERT_OK(db_->DestroyColumnFamilyHandle(handle));
    db_.reset();
  };
  rocksdb::Options tiered = options_;
  ASSERT_OK(UseTiers(Path("tiers.yaml"), &tiered, &env_));
  ASSERT_OK(open(tiered, "db/"));
  Load(1000);
  for (const auto& [key, value] : written_) ASSERT_OK(db_->Put({}, handles[1], key, value));

  rocksdb::Checkpoint* checkpoint = nullptr;
  ASSERT_OK(rocksdb::Checkpoint::Create(db_.get(), &checkpoint));
  ASSERT_OK(std::unique_ptr<rocksdb::Checkpoint>(checkpoint)->CreateCheckpoint(Path("checkpoint"), UINT64_MAX));
  rocksdb::BackupEngine* engine = nullptr;
  ASSERT_OK(rocksdb::BackupEngine::Open(rocksdb::BackupEngineOptions(Path("backups")), tiered.env, &engine));
  const std::unique_ptr<rocksdb::BackupEngine> backups(engine);
  ASSERT_OK(backups->CreateNewBackup(db_.get()));
  check_and_close();
  EXPECT_THAT(FilesIn("db", ".blob"), testing::IsEmpty());
  EXPECT_THAT(FilesIn("checkpoint", ".blob"), testing::Not(testing::IsEmpty()));

  ASSERT_OK(open(tiered, "db"));
  ASSERT_OK(db_->Put({}, "later", "than the backup"));
  for (rocksdb::ColumnFamilyHandle* handle : handles) ASSERT_OK(db_->DestroyColumnFamilyHandle(handle));
  db_.reset();
  for (const std::string name : {"db", "restored"})
    ASSERT_OK(backups->RestoreDBFromLatestBackup(Path(name), Path(name)));
  for (const std::string name : {"db", "restored", "checkpoint"}) {
    ASSERT_OK(open(name == "db" ? tiered : options_, name));
    check_and_close();
  }
  EXPECT_THAT(open(tiered, "checkpoint").ToString(), HasSubstr("these options are for the database in"));
}

TEST_F(RocksDb, IngestsByCopyingAndByMoving) {
  ASSERT_OK(Open());
  Load(100);
  for (const bool move : {false, true}) {
    rocksdb::SstFileWriter writer({}, Options());
    ASSERT_OK(writer.Open(Path("db/incoming.sst")));
    ASSERT_OK(writer.Put(KeyOf(move), written_[KeyOf(move)] = "ingested"));
    ASSERT_OK(writer.Finish());
    rocksdb::IngestExternalFileOptions how;
    how.move_files = move;
    how.failed_move_fall_back_to_copy = false;
    ASSERT_OK(db_->IngestExternalFile({Path("db/incoming.sst")}, how));
    EXPECT_NE(fs::exists(Path("db/incoming.sst")), move);
  }
  ASSERT_OK(Open());
  EXPECT_TRUE(HoldsAll());
}

TEST_F(RocksDb, TakesTheProgramsChoiceOfOptions) {
  const rocksdb::Options usual = options_;
  for (const std::string choice :
       {"recycle_log_file_num=2", "wal_compression=kZSTD;track_and_verify_wals_in_manifest=true",
        "allow_mmap_reads=true", "num_levels=10;max_subcompactions=2", "compaction_style=kCompactionStyleUniversal",
        "WAL_ttl_seconds=1000"}) {
    SCOPED_TRACE(choice);
    ASSERT_OK(rocksdb::GetOptionsFromString(usual, choice, &options_));
    ASSERT_OK(Open());
    Load(1000);
    Settle();
    ASSERT_OK(Open());
    EXPECT_TRUE(HoldsAll());
    EXPECT_EQ(fs::exists(Path("db/archive")) && !fs::is_empty(Path("db/archive")), options_.WAL_ttl_seconds > 0);
    db_.reset();
    ASSERT_OK(rocksdb::DestroyDB(Path("db"), Options()));
    EXPECT_THAT(tiers_->files().Names(), testing::IsEmpty());
  }
}

TEST_F(RocksDb, CachesHotTablesAcrossRestartsButNotForAnotherDatabase) {
  WithoutBlockCache();
  options_.disable_auto_compactions = true;  // So that both databases have files of the same names and sizes.
  options_.write_buffer_size = 64 * kMiB;
  const auto fill = [&] {
    ASSERT_OK(Open());
    Load(6000);
    ASSERT_OK(db_->CompactRange({}, nullptr, nullptr));
    Load(6000);
    ASSERT_OK(db_->CompactRange({}, nullptr, nullptr));
    Settle();
  };
  const auto cached_reads = [&] { return tiers_->files().tiers().DeviceAt(0).cache_reads.load(); };
  fill();
  for (int round = 0; round < 3; ++round) {
    ReadHotKeys();
    Settle();
  }
  ASSERT_OK(Open());
  ReadHotKeys();
  EXPECT_GT(cached_reads(), 0);

  fs::copy(Path("fast/cache"), Path("stale"));
  db_.reset();
  ASSERT_OK(rocksdb::DestroyDB(Path("db"), Options()));
  fill();
  Close();
  fs::copy(Path("stale"), Path("fast/cache"), fs::copy_options::overwrite_existing);  // As a power cut could.
  ASSERT_OK(Open());
  ReadHotKeys();
}

TEST_F(RocksDb, ReadsATableOnlyOnceItIsClosed) {
  ASSERT_OK(OpenTiers());
  const std::unique_ptr<rocksdb::FileSystem> files = NewFileSystem(tiers_);
  const std::string path = Path("db/000007.blob");
  std::unique_ptr<rocksdb::FSWritableFile> writer;
  std::unique_ptr<rocksdb::FSRandomAccessFile> reader;
  ASSERT_OK(files->NewWritableFile(path, {}, &writer, nullptr));
  ASSERT_OK(writer->Append("blob", {}, nullptr));
  EXPECT_TRUE(files->NewRandomAccessFile(path, {}, &reader, nullptr).IsNotSupported());
  ASSERT_OK(writer->Close({}, nullptr));
  ASSERT_OK(files->NewRandomAccessFile(path, {}, &reader, nullptr));
}

TEST_F(RocksDb, FindsTheTiersInTheObjectRegistry) {
  rocksdb::ConfigOptions strictly;
  std::shared_ptr<rocksdb::FileSystem> files;
  EXPECT_THAT(rocksdb::FileSystem::CreateFromString(strictly, "kaiso://" + Path("absent.yaml"), &files).ToString(),
              HasSubstr("absent.yaml: No such file"));
  rocksdb::Options options;
  ASSERT_OK(rocksdb::GetOptionsFromString(options_, "env=kaiso://" + Path("tiers.yaml"), &options));
  ASSERT_OK(rocksdb::DB::Open(options, Path("db"), &db_));
  EXPECT_EQ(FilesIn("fast/data", ".log").size(), 1);
}

}  // namespace
}  // namespace kaiso::storage::library
