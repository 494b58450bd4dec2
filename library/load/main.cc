// The LevelDB side of the benchmark suite "library", which starts it and tells it what to do.
//
// usage: kaiso-leveldb-load TIERS_FILE DATABASE SCRIPT CALLERS VALUE_BYTES CACHE_BYTES MEMTABLE_BYTES TABLE_BYTES
//
// An empty TIERS_FILE means LevelDB alone. The order "load" puts each key of the script and compacts them all,
// and "threads" gets them for a time.

#include <leveldb/cache.h>
#include <leveldb/db.h>
#include <leveldb/filter_policy.h>

#include <atomic>
#include <span>
#include <thread>

#include "kaiso/leveldb.h"
#include "script.h"

namespace {

using namespace kaiso::load;

void Require(const leveldb::Status& status) {
  if (!status.ok()) Die(status.ToString());
}

uint64_t Load(leveldb::DB& db, std::span<const uint64_t> keys, size_t value_bytes) {
  std::string value(value_bytes, '\0');
  for (const uint64_t key : keys) {
    FillValue(key, value);
    Require(db.Put({}, KeyText(key), value));
  }
  db.CompactRange(nullptr, nullptr);
  return keys.size();
}

}  // namespace

int main(int count, char** words) {
  if (count != 9) Die("this program is for kaiso-loadgen bench library");
  const size_t callers = std::stoul(words[4]);
  const size_t value_bytes = std::stoul(words[5]);
  const std::vector<uint64_t> keys = ReadScript(words[3], callers);
  const std::unique_ptr<leveldb::Cache> cache(leveldb::NewLRUCache(std::stoul(words[6])));
  const std::unique_ptr<const leveldb::FilterPolicy> filter(leveldb::NewBloomFilterPolicy(10));
  leveldb::Options options;
  options.create_if_missing = true;
  options.block_cache = cache.get();
  options.filter_policy = filter.get();
  options.write_buffer_size = std::stoul(words[7]);
  options.max_file_size = std::stoul(words[8]);
  options.compression = leveldb::kNoCompression;
  std::unique_ptr<leveldb::Env> env;
  if (*words[1] != '\0') Require(kaiso::UseTiers(words[1], &options, &env));
  leveldb::DB* opened = nullptr;
  Require(leveldb::DB::Open(options, words[2], &opened));
  const std::unique_ptr<leveldb::DB> db(opened);

  std::atomic<uint64_t> gets = 0;
  const auto call = [&](const std::stop_token& stop) {
    std::string value;
    do {
      const uint64_t key = keys[gets++ % keys.size()];
      Require(db->Get({}, KeyText(key), &value));
      CheckValue(key, value, value_bytes);
    } while (!stop.stop_requested());
  };
  Obey([&](const std::string& mode, std::chrono::milliseconds length) {
    if (mode == "load") return Load(*db, keys, value_bytes);
    const uint64_t before = gets;
    std::vector<std::jthread> threads;
    while (threads.size() < callers) threads.emplace_back(call);
    std::this_thread::sleep_for(length);
    for (std::jthread& thread : threads) thread.request_stop();
    threads.clear();
    return gets - before;
  });
}
