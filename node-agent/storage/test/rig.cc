#include "rig.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <format>
#include <iostream>
#include <numeric>
#include <random>

namespace kaiso::storage {

Rig::Rig(const std::vector<RigTier>& tiers, System& system, const std::string& parent)
    : folder(parent), system_(system) {
  for (const RigTier& tier : tiers) {
    TierConfig& added = config.tiers.emplace_back(tier.name, tier.driver, tier.role);
    added.allow_volatile = true;
    for (int device = 0; device < tier.devices; ++device) {
      std::filesystem::create_directory(PathOf(tier.name, device));
      added.devices.push_back({PathOf(tier.name, device), tier.capacity_bytes});
    }
  }
  config.engine = {.block_cache_bytes = 64 * kKiB,
                   .memtable_bytes = 256 * kKiB,
                   .table_file_bytes = 128 * kKiB,
                   .base_level_bytes = 512 * kKiB};
  config.skip_profiling = true;
  config.tune_in_background = false;
}

Status Rig::Open() {
  Close();
  KAISO_RETURN_IF_ERROR(Node::Open(system_, config, &node));
  return node->instances().Open("db", creating, &db);
}

void Rig::Close() {
  db.reset();
  node.reset();
}

std::string Rig::PathOf(const std::string& tier, int device) const {
  return std::format("{}/{}-{}", folder.path(), tier, device);
}

std::map<std::string, uint64_t> Rig::FilesOn(const std::string& tier, const std::string& suffix) const {
  std::map<std::string, uint64_t> files;
  for (int device = 0; std::filesystem::exists(PathOf(tier, device)); ++device) {
    const std::string root = PathOf(tier, device);
    for (const auto& entry : std::filesystem::recursive_directory_iterator(root)) {
      std::error_code gone_or_directory;
      const uint64_t size = entry.file_size(gone_or_directory);
      const std::string path = entry.path().string().substr(root.size() + 1);
      if (!gone_or_directory && path.ends_with(suffix)) files[path] += size;
    }
  }
  return files;
}

size_t Rig::TablesOn(const std::string& tier) const { return FilesOn(tier, ".sst").size() - CopiesOn(tier); }

size_t Rig::CopiesOn(const std::string& tier) const {
  return std::ranges::count_if(FilesOn(tier, ".sst"),
                               [](const auto& file) { return file.first.starts_with("cache/"); });
}

Scheme Rig::SchemeOf(TierIndex upper, int cut, TierIndex lower, uint64_t cache_bytes) const {
  Scheme scheme{.version = 1, .log_tier = upper, .tiers = std::vector(config.tiers.size(), TierScheme{cache_bytes})};
  for (int level = 0; level < kLevels; ++level) scheme.level_tiers[level] = level < cut ? upper : lower;
  return scheme;
}

// NOLINTBEGIN(concurrency-mt-unsafe): nothing changes the environment.
uint64_t TestSeed() {
  const ::testing::TestInfo& test = *::testing::UnitTest::GetInstance()->current_test_info();
  uint64_t seed = std::hash<std::string>()(std::format("{}.{}", test.test_suite_name(), test.name()));
  if (const char* given = std::getenv("KAISO_SEED")) {
    seed = std::stoull(given);
  } else if (std::getenv("KAISO_SOAK") != nullptr) {
    seed = std::random_device()();
  }
  std::cout << "KAISO_SEED=" << seed << '\n' << std::flush;
  return seed;
}

int Rounds(int quick) { return std::getenv("KAISO_SOAK") != nullptr ? quick * 20 : quick; }
// NOLINTEND(concurrency-mt-unsafe)

std::string KeyOf(int number) { return std::format("key-{:08}", number); }

std::string ValueOf(uint64_t seed, size_t size) {
  std::string value(RoundUp(size, sizeof seed), '\0');
  uint64_t state = seed;
  for (size_t at = 0; at < value.size(); at += sizeof state) {
    state = (state ^ (state >> 29)) * 0x9e3779b97f4a7c15 + 1;
    std::memcpy(&value[at], &state, sizeof state);
  }
  value.resize(size);
  return value;
}

Status Put(Engine& db, const std::string& key, const std::string& value, const ValueHeader& header) {
  const Write write{.key = {.bytes = key}, .value = {header, value}};
  return db.Apply({&write, 1}, header.written_at_ms);
}

Status Load(Engine& db, int first, int end, Contents* acknowledged, uint64_t seed) {
  constexpr size_t kBatchKeys = 50;
  std::vector<int> numbers(end - first);
  std::iota(numbers.begin(), numbers.end(), first);
  std::ranges::shuffle(numbers, std::mt19937_64(seed));
  for (size_t at = 0; at < numbers.size(); at += kBatchKeys) {
    Contents batch;
    for (const int number : std::span(numbers).subspan(at, std::min(kBatchKeys, numbers.size() - at))) {
      batch[KeyOf(number)] = ValueOf((seed << 32) + number);
    }
    std::vector<Write> writes;
    for (const auto& [key, value] : batch) writes.push_back({.key = {.bytes = key}, .value = {.bytes = value}});
    KAISO_RETURN_IF_ERROR(db.Apply(writes, 0));
    for (const auto& [key, value] : batch) (*acknowledged)[key] = value;
  }
  return Status::OK();
}

std::string Get(Engine& db, const std::string& key) {
  std::string result;
  const Key wanted{.bytes = key};
  db.Get({&wanted, 1}, Engine::Waiting::kAllowed, [&](size_t, const Status& status, const Value& value) {
    result = status.ok() ? std::string(value.bytes) : "<" + status.ToString() + ">";
    return true;
  });
  return result;
}

::testing::AssertionResult Holds(Engine& db, const Contents& expected) {
  size_t count = 0;
  std::string wrong;
  const auto check = [&](std::string_view key, const Value& value) {
    const auto found = expected.find(std::string(key));
    if (found == expected.end() || found->second != value.bytes) wrong = key;
    ++count;
    return wrong.empty();
  };
  bool more = false;
  const Status scanned = db.Scan({}, check, &more);
  if (!scanned.ok()) return ::testing::AssertionFailure() << "the scan failed: " << scanned.ToString();
  if (!wrong.empty()) return ::testing::AssertionFailure() << "the scan has a wrong entry for " << wrong;
  if (count != expected.size()) return ::testing::AssertionFailure() << count << " keys, not " << expected.size();
  for (const auto& [key, value] : expected) {
    const std::string got = Get(db, key);
    if (got != value)
      return ::testing::AssertionFailure() << key << " reads as " << ::testing::PrintToString(got.substr(0, 200));
  }
  return ::testing::AssertionSuccess();
}

}  // namespace kaiso::storage
