#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "tier/block_segment.h"

namespace kaiso::storage {

class BlockCache;

// What losing some cached bytes would cost: whether a least share shields them, and their heat for each byte.
using Worth = std::pair<bool, double>;

// The cached blocks of one device: segments that are written whole and never changed.
//
// Durability: none is needed, so nothing is synced. What a power cut tears fails its checksum.
// Threading: any thread. Only the methods that say so wait for I/O.
class BlockStore {
 public:
  BlockStore(BlockCache& cache, Device& its_device) : device(its_device), cache_(cache) {}

  // The size of the segments of a store that may grow so large.
  static uint64_t SegmentBytesFor(uint64_t budget_bytes);

  // Takes in a file that was found at start-up. It waits for I/O.
  Status Load(const std::string& name, std::vector<BlockRecord>* records, Slot* slot);
  // Writes stop at `bytes`, and at a mean of `bytes_per_second`. Segments beyond the limit stay until Trim.
  void SetLimits(uint64_t bytes, uint64_t segment_bytes, uint64_t bytes_per_second);

  // Caches a block that has just been read, unless the writer is behind or has no room.
  bool Offer(BlockIndex& index, uint64_t offset, std::string_view bytes);

  // False while it has no room at all, or the device's wear allows no write.
  bool TakesMore();

  // These four wait for I/O.
  // Caches a block ahead of the others, if it takes more.
  bool Keep(BlockIndex& index, uint64_t offset, std::string_view bytes);
  // Writes the full segments, and makes room for them by rewriting those with many unwanted blocks.
  void Write();
  // Writes the part-filled ones too.
  void Flush();
  // Comes within the limit, and removes the segments that have no block left.
  void Trim();

  std::optional<Worth> LeastWorth() const;
  // Removes the segment of that worth. False if there is none.
  bool EvictOne();
  // Lets go of everything without any I/O. The files close when the caller drops them.
  std::vector<std::shared_ptr<Copy>> Abandon();

  void BeginSurvey(std::span<SlotTally> tallies);
  void EndSurvey(std::span<const SlotTally> tallies);

  // On the device.
  uint64_t bytes() const { return bytes_; }
  uint64_t memory_bytes() const;
  bool empty() const;

  Device& device;
  std::atomic<uint64_t> written_bytes = 0;

 private:
  struct Segment {
    uint64_t serial = 0;
    uint64_t size = 0;  // 0 for a draft.
    uint64_t weight = 0;
    uint64_t wanted_weight = 0;
    bool dead = false;
    Worth worth;
    bool fresh = false;  // Written since the last survey began.
  };
  using Draft = std::shared_ptr<SegmentDraft>;

  std::string PathOf(uint64_t serial) const;
  // These five need mutex_.
  Draft NewDraft();
  void Place(Slot slot, const Segment& segment);
  std::shared_ptr<Copy> Forget(Slot slot);
  bool Has(Slot slot, uint64_t serial) const;
  bool WearAllows(uint64_t bytes);

  void Remove(Slot slot, uint64_t serial);
  // These need write_mutex_.
  bool WriteNext();
  bool Clean();
  void Carry(BlockIndex& index, uint64_t offset, std::string_view bytes, uint32_t checksum);
  void WriteCarried();
  void Store(SegmentDraft& draft);
  Status WriteFile(const std::string& path, std::string_view bytes, Copy& copy);

  BlockCache& cache_;
  std::mutex write_mutex_;  // Held across I/O, and taken before mutex_.
  bool failing_ = false;    // Guarded by it.

  std::atomic<bool> accepting_ = false;
  std::atomic<uint64_t> bytes_ = 0;
  mutable std::mutex mutex_;
  std::map<Slot, Segment> segments_;
  uint64_t next_serial_ = 1;
  uint64_t weight_ = 0;
  uint64_t limit_ = 0;
  uint64_t segment_bytes_ = 0;
  Draft open_;
  std::deque<Draft> full_;
  Draft carried_;  // The blocks that outlived their segments, which are kept apart from new ones.

  double wear_per_second_ = 0;
  double worn_bytes_ = 0;  // Written, and not yet paid for by time.
  Clock::time_point worn_at_ = Clock::now();
};

}  // namespace kaiso::storage
