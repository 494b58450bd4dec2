// What the command kaiso needs RocksDB for. It has no cgo, and runs this program instead.

#include <rocksdb/convenience.h>
#include <rocksdb/db.h>
#include <rocksdb/utilities/options_util.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <string>
#include <vector>

#include "kaiso/tiers.h"

namespace {

using rocksdb::Status;

constexpr const char* kUsage = "run it as kaiso-rocksdb gather FOLDER, or kaiso-rocksdb dump FOLDER [COLUMN_FAMILY]";

// The stored options of a checkpoint or a copy still name the original's wal_dir, whose logs have moved on.
Status FindLogs(const std::string& folder, std::string* wal_dir) {
  if (wal_dir->empty()) return Status::OK();
  std::vector<std::string> names;
  if (Status listed = rocksdb::Env::Default()->GetChildren(folder, &names); !listed.ok()) return listed;
  const bool has_logs = std::ranges::any_of(names, [](const std::string& name) {
    return name.size() > 4 && name.ends_with(".log") && name.find_first_not_of("0123456789") == name.size() - 4;
  });
  // A checkpoint may have no log, and gets these two files only when it is opened.
  const bool was_opened = std::ranges::count(names, "IDENTITY") + std::ranges::count(names, "LOCK") > 0;
  if (has_logs || !was_opened) wal_dir->clear();
  if (std::error_code absent; wal_dir->empty() || std::filesystem::is_directory(*wal_dir, absent)) return Status::OK();
  return Status::InvalidArgument("its logs are in " + *wal_dir +
                                 ", which is missing; copy them into the database's folder, or create that one empty "
                                 "to go without their writes");
}

// The stored options name the comparator and the merge operator. `families` ends in the wanted one.
Status ChooseFamily(const std::string& folder, std::string wanted, rocksdb::DBOptions* options,
                    std::vector<rocksdb::ColumnFamilyDescriptor>* families) {
  std::vector<std::string> names;
  if (Status listed = rocksdb::DB::ListColumnFamilies({}, folder, &names); !listed.ok()) return listed;
  if (wanted.empty() && names.size() == 1) wanted = names.front();
  if (std::ranges::count(names, wanted) == 0) {
    std::string choices;
    for (const std::string& name : names) choices += (choices.empty() ? "" : ", ") + name;
    return Status::InvalidArgument("choose one of its column families with --column-family", choices);
  }

  rocksdb::ConfigOptions reading;
  reading.ignore_unknown_options = true;
  std::vector<rocksdb::ColumnFamilyDescriptor> stored;
  Status loaded = rocksdb::LoadLatestOptions(reading, folder, options, &stored);
  if (!loaded.ok() && !loaded.IsNotFound()) return loaded;
  options->max_open_files = 256;
  // Otherwise a record that cannot be replayed, such as a merge by an unknown operator, quietly ends the log.
  options->paranoid_checks = true;
  options->wal_recovery_mode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
  for (const std::string& name : {rocksdb::kDefaultColumnFamilyName, wanted}) {
    if (!families->empty() && families->back().name == name) break;
    const auto found = std::ranges::find(stored, name, &rocksdb::ColumnFamilyDescriptor::name);
    families->emplace_back(name, found == stored.end() ? rocksdb::ColumnFamilyOptions() : found->options);
  }
  return Status::OK();
}

// Each record is the sizes of its key and its value, as two little-endian 32-bit words, and then both.
Status WriteRecords(rocksdb::Iterator& entries) {
  for (entries.SeekToFirst(); entries.Valid(); entries.Next()) {
    const rocksdb::WideColumns& columns = entries.columns();
    if (columns.size() != 1 || columns.front().name() != rocksdb::kDefaultWideColumnName) {
      return Status::NotSupported("a key has wide columns, and not one value", entries.key().ToString(/*hex=*/true));
    }
    const std::array sizes{static_cast<uint32_t>(entries.key().size()), static_cast<uint32_t>(entries.value().size())};
    std::fwrite(sizes.data(), sizeof sizes, 1, stdout);
    std::fwrite(entries.key().data(), 1, sizes[0], stdout);
    std::fwrite(entries.value().data(), 1, sizes[1], stdout);
  }
  return std::fflush(stdout) == 0 && std::ferror(stdout) == 0 ? entries.status() : Status::IOError("cannot write");
}

Status Dump(const std::string& folder, const std::string& family) {
  rocksdb::DBOptions options;
  std::vector<rocksdb::ColumnFamilyDescriptor> families;
  std::vector<rocksdb::ColumnFamilyHandle*> handles;
  std::unique_ptr<rocksdb::DB> db;
  Status status = ChooseFamily(folder, family, &options, &families);
  if (status.ok()) status = FindLogs(folder, &options.wal_dir);
  if (status.ok()) status = rocksdb::DB::OpenForReadOnly(options, folder, families, &handles, &db);
  if (!status.ok()) return status;
  rocksdb::ReadOptions once;
  once.fill_cache = false;
  once.total_order_seek = true;
  status = WriteRecords(*std::unique_ptr<rocksdb::Iterator>(db->NewIterator(once, handles.back())));
  for (rocksdb::ColumnFamilyHandle* handle : handles) db->DestroyColumnFamilyHandle(handle).PermitUncheckedError();
  return status;
}

Status Run(const std::vector<std::string>& words) {
  if (words.size() == 2 && words[0] == "gather") return kaiso::Gather(words[1]);
  if (words.size() == 2 && words[0] == "dump") return Dump(words[1], "");
  if (words.size() == 3 && words[0] == "dump") return Dump(words[1], words[2]);
  return Status::InvalidArgument(kUsage);
}

}  // namespace

int main(int count, char** arguments) {
  const Status status = Run({arguments + 1, arguments + count});
  if (status.ok()) return 0;
  std::fprintf(stderr, "%s\n", status.getState() != nullptr ? status.getState() : status.ToString().c_str());
  return 2;
}
