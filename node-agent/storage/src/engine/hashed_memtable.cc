#include "engine/hashed_memtable.h"

#include <endian.h>
#include <rocksdb/memtablerep.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory_resource>
#include <mutex>
#include <tuple>
#include <vector>

#include "base/handover.h"
#include "base/random.h"

namespace kaiso::storage {
namespace {

using rocksdb::MemTableRep;
using rocksdb::Slice;

// RocksDB ends each key with its sequence number and type.
Slice UserKeyOf(const Slice& internal_key) { return {internal_key.data(), internal_key.size() - sizeof(uint64_t)}; }

// An entry starts with the key's size, as a varint. RocksDB declares a function that reads it, but does not export it.
Slice UserKeyAt(const char* entry) {
  size_t size = 0;
  for (int shift = 0;; shift += 7) {
    const auto byte = static_cast<uint8_t>(*entry++);
    size |= size_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return UserKeyOf({entry, size});
  }
}

// By their keys' first bytes, and the newer first. That needs no further look at the entries.
void SortRoughly(std::vector<char*>& entries) {
  using Rank = std::tuple<uint64_t, uint64_t, size_t>;
  std::vector<Rank> ranks;
  ranks.reserve(entries.size());
  std::ranges::reverse(entries);
  for (const char* entry : entries) {
    const Slice key = UserKeyAt(entry);
    std::array<uint64_t, 2> words{};
    std::memcpy(words.data(), key.data(), std::min(key.size(), sizeof words));
    ranks.emplace_back(be64toh(words[0]), be64toh(words[1]), ranks.size());
  }
  std::ranges::sort(ranks);
  std::vector<char*> sorted(entries.size());
  std::ranges::transform(ranks, sorted.begin(), [&](const Rank& rank) { return entries[std::get<2>(rank)]; });
  entries = std::move(sorted);
}

// Takes memory as entries that are never inserted, so that it counts towards the memtables' budget.
class MemtableMemory : public std::pmr::memory_resource {
 public:
  explicit MemtableMemory(MemTableRep& skip_list) : skip_list_(skip_list) {}

 private:
  void* do_allocate(size_t bytes, size_t alignment) override {
    size_t room = bytes + alignment;
    char* start = nullptr;
    skip_list_.Allocate(room, &start);
    void* aligned = start;
    return std::align(alignment, bytes, aligned, room);
  }
  void do_deallocate(void* /*memory*/, size_t /*bytes*/, size_t /*alignment*/) override {}
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  MemTableRep& skip_list_;
};

// A memtable's entries in the order of their writes, and each key's newest. Threading: any thread.
class Versions {
 public:
  struct [[gnu::packed]] Version {
    char* entry = nullptr;
    uint32_t older = 0;  // The number of the key's previous version. They count from 1.
  };

  Versions(std::pmr::memory_resource& memory, uint64_t seed) : seed_(seed), versions_(&memory), slots_(16, &memory) {}
  Versions(const Versions&) = delete;
  ~Versions() { TakeFromRocksDb(&mutex_); }  // A get goes on reading them after its visit of the memtable.

  void Add(char* entry) {
    const Slice key = UserKeyAt(entry);
    const uint32_t hash = HashOf(key);
    std::scoped_lock lock(mutex_);
    Slot& slot = SlotOf(key, hash);
    versions_.push_back({entry, slot.newest});
    keys_ += slot.newest == 0 ? 1 : 0;
    slot = {hash, ++count_};
    if (keys_ > slots_.size() / 4 * 3) Grow();
  }

  Version Newest(const Slice& key) {
    const uint32_t hash = HashOf(key);
    std::scoped_lock lock(mutex_);
    return Numbered(SlotOf(key, hash).newest);
  }

  Version Before(const Version& version) {
    std::scoped_lock lock(mutex_);
    return Numbered(version.older);
  }

  uint32_t count() const { return count_; }

  // One in every `stride` of those after the version with this number, up to `last`. Which one varies, since a host's
  // writes come in patterns.
  std::vector<char*> Entries(uint32_t number, uint32_t last, uint32_t stride = 1) {
    std::vector<char*> entries;
    entries.reserve((last - number) / stride + 1);
    while (number < last) {
      std::scoped_lock lock(mutex_);
      for (int taken = 0; taken < kTakenAtOnce && number < last; ++taken, number += stride) {
        const uint32_t chosen = stride == 1 ? number : number + XXH3_64bits(&number, sizeof number) % stride;
        if (chosen < last) entries.push_back(versions_[chosen].entry);
      }
    }
    return entries;
  }

 private:
  static constexpr int kTakenAtOnce = 4096;  // Gets and writes wait meanwhile.

  struct Slot {
    uint32_t hash = 0;
    uint32_t newest = 0;  // 0 if the slot is free.
  };

  uint32_t HashOf(const Slice& key) const { return XXH3_64bits_withSeed(key.data(), key.size(), seed_); }
  Version Numbered(uint32_t number) const { return number == 0 ? Version() : versions_[number - 1]; }

  // The key's, or else the free one that it would take.
  Slot& SlotOf(const Slice& key, uint32_t hash) {
    for (size_t at = hash;; ++at) {
      Slot& slot = slots_[at & (slots_.size() - 1)];
      if (slot.newest == 0 || (slot.hash == hash && UserKeyAt(Numbered(slot.newest).entry) == key)) return slot;
    }
  }

  void Grow() {
    std::pmr::vector<Slot> larger(2 * slots_.size(), slots_.get_allocator());
    const size_t mask = larger.size() - 1;
    for (const Slot& slot : slots_) {
      if (slot.newest == 0) continue;
      size_t at = slot.hash & mask;
      while (larger[at].newest != 0) at = (at + 1) & mask;
      larger[at] = slot;
    }
    slots_ = std::move(larger);
  }

  const uint64_t seed_;
  std::mutex mutex_;
  std::pmr::deque<Version> versions_;
  std::pmr::vector<Slot> slots_;  // Its size is a power of two.
  size_t keys_ = 0;
  std::atomic<uint32_t> count_ = 0;
};

// Walks the versions of the one key that it is told to seek, newest first. That is all that a get does.
class VersionIterator final : public MemTableRep::Iterator {
 public:
  VersionIterator(Versions& versions, const MemTableRep::KeyComparator& compare)
      : versions_(versions), compare_(compare) {}

  // RocksDB never deletes the one that it takes for a get, and a thread needs only one at a time.
  static void* operator new(size_t /*bytes*/) {
    alignas(VersionIterator) thread_local std::array<std::byte, sizeof(VersionIterator)> memory;
    return memory.data();
  }
  static void operator delete(void* /*memory*/) {}

  void Seek(const Slice& internal_key, const char* /*entry*/) override {
    at_ = versions_.Newest(UserKeyOf(internal_key));
    while (Valid() && compare_(at_.entry, internal_key) < 0) Next();
  }

  bool Valid() const override { return at_.entry != nullptr; }
  const char* key() const override { return at_.entry; }
  void Next() override { at_ = versions_.Before(at_); }

  void Prev() override { std::abort(); }
  void SeekForPrev(const Slice& /*internal_key*/, const char* /*entry*/) override { std::abort(); }
  void SeekToFirst() override { std::abort(); }
  void SeekToLast() override { std::abort(); }

 private:
  Versions& versions_;
  const MemTableRep::KeyComparator& compare_;
  Versions::Version at_;
};

class HashedMemtable : public MemTableRep {
 public:
  HashedMemtable(const KeyComparator& compare, rocksdb::Allocator* allocator, uint64_t seed)
      : MemTableRep(allocator),
        compare_(compare),
        skip_list_(rocksdb::SkipListFactory().CreateMemTableRep(compare, allocator, nullptr, nullptr)),
        memory_(*skip_list_),
        versions_(memory_, seed) {
    HandToRocksDb(this);  // A flush makes the next memtable, which a writer is then the first to use.
  }

  ~HashedMemtable() override { TakeFromRocksDb(&sorted_); }

  // The skip list's handle of an entry is its address.
  rocksdb::KeyHandle Allocate(size_t bytes, char** entry) override {
    TakeFromRocksDb(this);
    return skip_list_->Allocate(bytes, entry);
  }

  void Insert(rocksdb::KeyHandle entry) override { versions_.Add(static_cast<char*>(entry)); }
  size_t ApproximateMemoryUsage() override { return 0; }  // RocksDB counts its allocator's by itself.

  // Without a prefix extractor, RocksDB asks for this only to look one key up, and gives no arena.
  Iterator* GetDynamicPrefixIterator(rocksdb::Arena* arena) override {
    const Visit visit(*this);
    return arena == nullptr ? new VersionIterator(versions_, compare_) : GetIterator(arena);
  }

  Iterator* GetIterator(rocksdb::Arena* arena) override { return Sorted().GetIterator(arena); }
  bool Contains(const char* entry) const override { return Sorted().Contains(entry); }

  // A host asks for sizes all the time, so the unsorted entries are only sampled. During a sort, some count twice.
  uint64_t ApproximateNumEntries(const Slice& start, const Slice& end) override {
    constexpr uint32_t kSamples = 256;
    const Visit visit(*this);
    const uint32_t sorted = sorted_;
    const uint32_t last = versions_.count();
    const uint32_t stride = (last - sorted) / kSamples + 1;
    const auto within = [&](const char* entry) { return compare_(entry, start) >= 0 && compare_(entry, end) < 0; };
    const uint64_t sampled = std::ranges::count_if(versions_.Entries(sorted, last, stride), within);
    return skip_list_->ApproximateNumEntries(start, end) + sampled * stride;
  }

 private:
  // RocksDB's count of references puts every reader after a memtable's making, and before its end.
  struct Visit {
    explicit Visit(const HashedMemtable& visited) : memtable(visited) { TakeFromRocksDb(&memtable); }
    Visit(const Visit&) = delete;
    ~Visit() { HandToRocksDb(&memtable.sorted_); }

    const HashedMemtable& memtable;
  };

  MemTableRep& Sorted() const {
    const Visit visit(*this);
    if (sorted_ == versions_.count()) return *skip_list_;
    std::scoped_lock lock(sorting_);
    std::vector<char*> entries = versions_.Entries(sorted_, versions_.count());
    SortRoughly(entries);  // So that each insertion finds its way still in the processor's cache.
    for (char* entry : entries) skip_list_->Insert(entry);
    sorted_ += entries.size();
    return *skip_list_;
  }

  const KeyComparator& compare_;
  const std::unique_ptr<MemTableRep> skip_list_;
  MemtableMemory memory_;
  mutable Versions versions_;
  mutable std::mutex sorting_;
  mutable std::atomic<uint32_t> sorted_ = 0;  // So many of the first versions are in the skip list.
};

class Factory : public rocksdb::MemTableRepFactory {
 public:
  const char* Name() const override { return "KaisoHashed"; }

  using MemTableRepFactory::CreateMemTableRep;
  MemTableRep* CreateMemTableRep(const MemTableRep::KeyComparator& compare, rocksdb::Allocator* allocator,
                                 const rocksdb::SliceTransform* /*prefixes*/, rocksdb::Logger* /*log*/) override {
    return new HashedMemtable(compare, allocator, seed_);
  }

 private:
  const uint64_t seed_ = RandomWord();  // So that nobody can choose keys that collide.
};

}  // namespace

void UseHashedMemtables(rocksdb::Options& options) {
  options.memtable_factory = std::make_shared<Factory>();
  options.allow_concurrent_memtable_write = false;
  options.memtable_prefix_bloom_size_ratio = 0;
}

}  // namespace kaiso::storage
