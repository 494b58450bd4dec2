#include "fs/placement_listener.h"

#include <rocksdb/unique_id.h>

#include <optional>

#include "fs/heat_inheritance.h"
#include "fs/key_bounds.h"

namespace kaiso::storage {
namespace {

thread_local std::optional<CompactionUnderway> compaction;
thread_local Diversion diversion;

std::shared_ptr<StoredFile> TableAt(const Folder& folder, const std::string& path) {
  return folder.Find(path.substr(path.rfind('/') + 1));
}

// Tables only move down, and reports of their moves may arrive out of order.
void RaiseLevel(const Folder& folder, const std::string& path, int level) {
  const std::shared_ptr<StoredFile> table = TableAt(folder, path);
  if (table == nullptr || table->pinned) return;
  int known = table->level;
  while (known < level && !table->level.compare_exchange_weak(known, level)) {
  }
}

void Identify(const Folder& folder, const std::string& path, const rocksdb::TableProperties& properties) {
  const std::shared_ptr<StoredFile> table = TableAt(folder, path);
  std::string unique_id;
  if (table != nullptr && rocksdb::GetUniqueIdFromTableProperties(properties, &unique_id).ok()) {
    table->logical_bytes = properties.raw_key_size + properties.raw_value_size;
    table->tail_offset = properties.tail_start_offset;
    table->ranges.SetBounds(KeyBoundsOf(properties));
    folder.tiers().tables().Identify(table, rocksdb::Slice(unique_id).ToString(/*hex=*/true));
  }
}

void RaiseLevels(rocksdb::DB& db, const Folder& folder) {
  std::vector<rocksdb::LiveFileMetaData> tables;
  db.GetLiveFilesMetaData(&tables);
  for (const rocksdb::LiveFileMetaData& table : tables) RaiseLevel(folder, table.relative_filename, table.level);
}

class PlacementListener : public rocksdb::EventListener {
 public:
  explicit PlacementListener(std::shared_ptr<Folder> folder) : folder_(std::move(folder)) {}

  // These two run on the thread that writes the subcompaction's files.
  void OnSubcompactionBegin(const rocksdb::SubcompactionJobInfo& job) override {
    compaction = {job.base_input_level, job.output_level, Clock::now()};
    diversion = {};
  }
  void OnSubcompactionCompleted(const rocksdb::SubcompactionJobInfo& /*job*/) override { compaction.reset(); }
  void OnFlushBegin(rocksdb::DB* /*db*/, const rocksdb::FlushJobInfo& /*job*/) override {
    compaction.reset();
    diversion = {};
  }

  void OnTableFileCreated(const rocksdb::TableFileCreationInfo& table) override {
    if (!table.status.ok()) return;
    Identify(*folder_, table.file_path, table.table_properties);
    const std::shared_ptr<StoredFile> output = TableAt(*folder_, table.file_path);
    if (compaction && output != nullptr && folder_->tiers().scheme()->keep_heat)
      InheritHeat(*folder_, *compaction, *output);
  }

  // The table was written for a guess at its level.
  void OnExternalFileIngested(rocksdb::DB* db, const rocksdb::ExternalFileIngestionInfo& ingested) override {
    if (const auto table = TableAt(*folder_, ingested.internal_file_path)) table->level = kUnknownLevel;
    RaiseLevels(*db, *folder_);
    Identify(*folder_, ingested.internal_file_path, ingested.table_properties);
  }

  // A trivial move changes a table's level without writing it. The mover follows.
  void OnCompactionCompleted(rocksdb::DB* /*db*/, const rocksdb::CompactionJobInfo& job) override {
    if (!job.status.ok()) return;
    for (size_t i = 0; i < job.output_files.size(); ++i) {
      RaiseLevel(*folder_, job.output_files[i], job.output_file_infos[i].level);
    }
  }

 private:
  const std::shared_ptr<Folder> folder_;
};

}  // namespace

int LevelBeingWritten() { return compaction ? compaction->output_level : 0; }

Diversion& FlushDiversion() { return diversion; }

std::shared_ptr<rocksdb::EventListener> NewPlacementListener(std::shared_ptr<Folder> folder) {
  return std::make_shared<PlacementListener>(std::move(folder));
}

Status DescribeTables(rocksdb::DB& db, const Folder& folder) {
  RaiseLevels(db, folder);
  rocksdb::TablePropertiesCollection properties;
  KAISO_RETURN_IF_ERROR(FromRocksDb(db.GetPropertiesOfAllTables(&properties)));
  for (const auto& [path, table] : properties) Identify(folder, path, *table);
  return Status::OK();
}

}  // namespace kaiso::storage
