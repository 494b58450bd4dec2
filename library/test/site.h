#pragma once

#include <gmock/gmock.h>
#include <rocksdb/db.h>

#include <filesystem>
#include <format>
#include <fstream>
#include <iostream>
#include <map>
#include <random>
#include <sstream>
#include <string>

#include "file_system.h"
#include "kaiso/tiers.h"
#include "scratch_folder.h"

#define ASSERT_OK(expression) ASSERT_EQ((expression).ToString(), "OK")

namespace kaiso::storage::library {

namespace fs = std::filesystem;
using Contents = std::map<std::string, std::string>;
using ::testing::HasSubstr;

inline constexpr std::string_view kTwoTiers = R"(
skipProfiling: true
tiers:
  - {name: fast, path: fast, capacity: 4MiB, driver: pmem, allowVolatile: true}
  - {name: slow, path: db, capacity: 1GiB, allowVolatile: true}
)";

// KAISO_SEED, or a fixed one.
inline uint64_t PrintedSeed() {
  const char* given = std::getenv("KAISO_SEED");  // NOLINT(concurrency-mt-unsafe): no test sets any.
  const uint64_t seed = given != nullptr ? std::stoull(given) : 1;
  std::cout << "KAISO_SEED=" << seed << '\n';
  return seed;
}

inline std::string KeyOf(int number) { return std::format("key{:06}", number); }

// Incompressible.
inline std::string ValueOf(uint64_t seed) {
  std::minstd_rand random(seed + 1);
  std::string value(1000, '\0');
  for (char& byte : value) byte = static_cast<char>(random());
  return value;
}

// Two folders and their config. Its databases have tiny files, so that a few megabytes fill several levels.
class Site : public ::testing::Test {
 protected:
  Site() {
    fs::create_directories(Path("fast"));
    fs::create_directories(Path("db"));
    Configure(kTwoTiers);
    options_.create_if_missing = true;
    options_.write_buffer_size = options_.target_file_size_base = 128 * kKiB;
    options_.max_bytes_for_level_base = 512 * kKiB;
    options_.compression = rocksdb::kNoCompression;
  }

  std::string Path(const std::string& name) const { return folder_.path() + "/site/" + name; }
  void Configure(std::string_view text) const { std::ofstream(Path("tiers.yaml")) << text; }

  // Nothing moves unless the test calls Settle.
  Status OpenTiers(System& system = System::Real()) {
    Close();
    Config config;
    KAISO_RETURN_IF_ERROR(ReadConfig(Path("tiers.yaml"), &config));
    config.tune_in_background = false;
    return TieredDatabase::Open(system, config, &tiers_);
  }

  Status Open() {
    KAISO_RETURN_IF_ERROR(OpenTiers());
    env_ = rocksdb::NewCompositeEnv(NewFileSystem(tiers_));
    return FromRocksDb(rocksdb::DB::Open(Options(), Path("db"), &db_));
  }

  Status OpenStock(const std::string& name = "db") {
    Close();
    return FromRocksDb(rocksdb::DB::Open(options_, Path(name), &db_));
  }

  rocksdb::Options Options() const {
    rocksdb::Options options = options_;
    options.env = env_.get();
    return options;
  }

  void Close() {
    db_.reset();
    env_.reset();
    tiers_.reset();
  }

  // Writes the keys below `count` in a scattered order, with new values.
  void Load(int count) {
    for (int64_t i = 0; i < count; ++i) {
      const std::string key = KeyOf(static_cast<int>(i * 7919 % count));
      ASSERT_OK(db_->Put({}, key, written_[key] = ValueOf(++values_)));
    }
  }

  void Settle() {
    ASSERT_OK(db_->WaitForCompact({}));
    ASSERT_OK(tiers_->Settle());
  }

  bool HoldsAll(rocksdb::ColumnFamilyHandle* family = nullptr) const {
    Contents found;
    const std::unique_ptr<rocksdb::Iterator> entries(
        db_->NewIterator({}, family ? family : db_->DefaultColumnFamily()));
    for (entries->SeekToFirst(); entries->Valid(); entries->Next())
      found[entries->key().ToString()] = entries->value().ToString();
    return entries->status().ok() && found == written_;
  }

  std::vector<fs::path> FilesIn(const std::string& name, const std::string& extension) const {
    std::vector<fs::path> files;
    for (const fs::path& path : fs::directory_iterator(Path(name))) {
      if (path.extension() == extension) files.push_back(path);
    }
    return files;
  }

  // Every path, with a hash of its bytes.
  std::map<std::string, size_t> Picture() const {
    std::map<std::string, size_t> picture;
    for (const auto& entry : fs::recursive_directory_iterator(Path(""))) {
      std::ostringstream bytes;
      if (entry.is_regular_file()) bytes << std::ifstream(entry.path()).rdbuf();
      picture[entry.path()] = std::hash<std::string>()(bytes.str());
    }
    return picture;
  }

  // With the database open, this keeps what killing the process would leave.
  void Save() const { fs::copy(Path(""), folder_.path() + "/saved", fs::copy_options::recursive); }

  void Restore() {
    Close();
    fs::remove_all(Path(""));
    fs::copy(folder_.path() + "/saved", Path(""), fs::copy_options::recursive);
  }

  ScratchFolder folder_{fs::canonical("/dev/shm")};  // Syncs would take most of the time.
  rocksdb::Options options_;
  Contents written_;
  uint64_t values_ = 0;
  std::shared_ptr<TieredDatabase> tiers_;
  std::unique_ptr<rocksdb::Env> env_;
  std::unique_ptr<rocksdb::DB> db_;
};

}  // namespace kaiso::storage::library
