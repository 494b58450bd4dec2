#include "vlog/value_cache.h"

#include <xxhash.h>

#include <algorithm>
#include <cstring>

#include "base/handover.h"
#include "base/random.h"
#include "vlog/value_reads.h"

namespace kaiso::storage {
namespace {

constexpr size_t kScannedSlots = 256 * kKiB;
constexpr size_t kStamps = 64 * kKiB;
constexpr uint64_t kUsualEntryBytes = kKiB;
constexpr uint64_t kMostCachedShare = 64;

// What precedes the key and the value in an entry of Keys.
struct Preamble {
  ValueHeader header;
  uint64_t seed;
  uint64_t key_size;
};

void DeleteEntry(rocksdb::Cache::ObjectPtr entry, rocksdb::MemoryAllocator* /*allocator*/) {
  TakeFromRocksDb(entry);
  delete static_cast<std::string*>(entry);
}

const rocksdb::Cache::CacheItemHelper* Helper() {
  static const rocksdb::Cache::CacheItemHelper helper(rocksdb::CacheEntryRole::kBlobValue, DeleteEntry);
  return &helper;
}

// Whether the hash was the last in its slot.
bool Note(std::vector<std::atomic<uint8_t>>& slots, uint64_t hash) {
  const auto fingerprint = static_cast<uint8_t>(hash >> 56 | 1);
  return slots[hash % slots.size()].exchange(fingerprint, std::memory_order_relaxed) == fingerprint;
}

}  // namespace

ValueCache::ValueCache(std::shared_ptr<rocksdb::Cache> memory, const EngineConfig& config)
    : memory_(std::move(memory)), most_held_bytes_(std::min(2 * config.table_file_bytes, config.memtable_bytes)) {}

template <typename Use>
bool ValueCache::Find(const Name& name, Use use) {
  rocksdb::Cache::Handle* found = memory_->Lookup({reinterpret_cast<const char*>(name.data()), sizeof name});
  if (found == nullptr) return false;
  const auto release = [&](rocksdb::Cache::Handle* handle) { memory_->Release(handle); };
  const std::unique_ptr<rocksdb::Cache::Handle, decltype(release)> held(found, release);
  void* entry = memory_->Value(found);
  TakeFromRocksDb(entry);
  use(*static_cast<const std::string*>(entry));
  HandToRocksDb(entry);
  return true;
}

void ValueCache::Insert(const Name& name, std::string bytes, rocksdb::Cache::Priority priority) {
  if (bytes.size() > memory_->GetCapacity() / kMostCachedShare) return;
  const size_t charge = bytes.capacity() + sizeof(std::string);
  auto entry = std::make_unique<std::string>(std::move(bytes));
  const rocksdb::Slice key(reinterpret_cast<const char*>(name.data()), sizeof name);
  HandToRocksDb(entry.get());
  if (memory_->Insert(key, entry.get(), Helper(), charge, nullptr, priority).ok()) std::ignore = entry.release();
}

bool ValueCache::FindScanned(ValueRead& read) {
  return Find({read.file->name.id, read.place.offset}, [&](const std::string& record) { read.record = record; });
}

void ValueCache::InsertScanned(const ValueRead& read) {
  Insert({read.file->name.id, read.place.offset}, read.record, rocksdb::Cache::Priority::BOTTOM);
}

bool ValueCache::NoteScanned(const ValueRead& read) {
  const Name name{read.file->name.id, read.place.offset};
  return Note(scanned_, XXH3_64bits(name.data(), sizeof name));
}

bool ValueCache::Hold(uint64_t bytes) {
  if (held_bytes_.fetch_add(bytes) + bytes <= most_held_bytes_) return true;
  Release(bytes);
  return false;
}

ValueCache::Keys::Keys(ValueCache& cache) : cache_(cache), seed_(RandomWord()) {
  std::call_once(cache.first_instance_, [&] {
    cache.scanned_ = std::vector<std::atomic<uint8_t>>(kScannedSlots);
    cache.missed_ = std::vector<std::atomic<uint8_t>>(std::max(cache.memory_->GetCapacity() / kUsualEntryBytes, kKiB));
    cache.stamps_ = std::vector<std::atomic<uint64_t>>(kStamps);
  });
}

uint64_t ValueCache::Keys::HashOf(std::string_view key) const {
  return XXH3_64bits_withSeed(key.data(), key.size(), seed_);
}

void ValueCache::Keys::Stamp(std::span<const Write> writes, uint64_t change) {
  for (const Write& write : writes) {
    if (write.key.space != KeySpace::kData) continue;
    (write.kind == Write::Kind::kDeleteRange ? ranges_ : cache_.stamps_[HashOf(write.key.bytes) % kStamps]) += change;
  }
}

ValueCache::Keys::Ticket ValueCache::Keys::TicketOf(std::string_view key) const {
  const uint64_t hash = HashOf(key);
  const uint64_t ranges = ranges_;
  const uint64_t stamp = cache_.stamps_[hash % kStamps];
  return {{hash, stamp | ranges / kEnded}, (stamp | ranges) % kEnded == 0};
}

bool ValueCache::Keys::Find(const Ticket& ticket, std::string_view key, std::pmr::string* bytes, Value* value) {
  if (!ticket.valid ||
      !cache_.Find(ticket.name, [&](const std::string& entry) { bytes->assign(entry.data(), entry.size()); }))
    return false;
  Preamble preamble{};
  std::memcpy(&preamble, bytes->data(), sizeof preamble);
  const std::string_view rest = std::string_view(*bytes).substr(sizeof preamble);
  *value = {preamble.header, rest.substr(preamble.key_size)};
  return preamble.seed == seed_ && rest.substr(0, preamble.key_size) == key;
}

void ValueCache::Keys::Insert(const Ticket& ticket, std::string_view key, const Value& value) {
  if (!ticket.valid || !Note(cache_.missed_, XXH3_64bits(ticket.name.data(), sizeof(Name))) || TicketOf(key) != ticket)
    return;
  const Preamble preamble{value.header, seed_, key.size()};
  std::string bytes;
  bytes.reserve(sizeof preamble + key.size() + value.bytes.size());
  bytes.append(reinterpret_cast<const char*>(&preamble), sizeof preamble).append(key).append(value.bytes);
  cache_.Insert(ticket.name, std::move(bytes), rocksdb::Cache::Priority::LOW);
}

}  // namespace kaiso::storage
