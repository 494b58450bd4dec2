// What the command kaiso needs RocksDB for. It has no cgo, and runs this program instead.

#include <rocksdb/convenience.h>
#include <rocksdb/db.h>
#include <rocksdb/utilities/options_util.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

#include "kaiso/tiers.h"

namespace {

using rocksdb::Status;

constexpr const char* kUsage = "run it as kaiso-rocksdb gather FOLDER, or kaiso-rocksdb dump FOLDER [COLUMN_FAMILY]";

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
