#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>

namespace kaiso::storage {

// What bytes are for, from the strongest claim on a device to the weakest.
enum class Use : uint8_t { kMetadata, kLog, kFlush, kTable, kCache };

// One device's ledger. Bytes are charged before they are written and released after
// they are gone, so the capacity holds at every moment. Threading: any thread.
class Space {
 public:
  enum class Verdict : uint8_t { kGranted, kEvictFirst, kFull };

  explicit Space(uint64_t capacity_bytes) { Resize(capacity_bytes); }

  uint64_t capacity() const { return capacity_; }
  // Never refused. Until what it holds fits again, it grants nothing.
  void Resize(uint64_t capacity_bytes);
  uint64_t Used() const;
  uint64_t Used(Use use) const;
  // What this use could still take if the cache were empty. Negative when over.
  int64_t Room(Use use) const;
  // Keeps weaker uses out of the room that logs and flushes will need.
  void SetReserves(uint64_t log_bytes, uint64_t flush_bytes);
  // A closed ledger has no room for any use.
  void SetClosed(bool closed);
  bool closed() const;

 private:
  friend class Charge;

  int64_t RoomLocked(Use use) const;
  int64_t Ceiling(Use use) const;
  int64_t DataBytes() const;
  int64_t& BytesOf(Use use) { return used_[static_cast<size_t>(use)]; }
  int64_t BytesOf(Use use) const { return used_[static_cast<size_t>(use)]; }

  mutable std::mutex mutex_;
  std::atomic<uint64_t> capacity_ = 0;
  int64_t held_back_ = 0;
  std::array<int64_t, static_cast<size_t>(Use::kCache) + 1> used_{};
  int64_t log_reserve_ = 0;
  int64_t flush_reserve_ = 0;
  bool closed_ = false;
};

// Bytes of one file in a ledger, in whole pages, until it is destroyed.
class Charge {
 public:
  Charge(Space& space, Use use) : space_(space), use_(use) {}
  Charge(const Charge&) = delete;
  ~Charge() { Set(0); }

  Space::Verdict TryGrow(uint64_t total_bytes);
  // Never refused: for bytes that are already there.
  void Set(uint64_t total_bytes);
  void ChangeUse(Use use);
  // Counts the bytes in this total too, in place of the last one. Null for none.
  void CountIn(std::atomic<int64_t>* total);

 private:
  void Add(int64_t bytes);

  Space& space_;
  Use use_;  // Guarded by the ledger's mutex, like the rest.
  int64_t bytes_ = 0;
  std::atomic<int64_t>* total_ = nullptr;
};

}  // namespace kaiso::storage
