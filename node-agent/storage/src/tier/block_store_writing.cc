#include <algorithm>
#include <limits>

#include "tier/block_cache.h"
#include "tier/block_store.h"

namespace kaiso::storage {
namespace {

// A segment is rewritten only if that frees this share of it, so a new block costs at most four writes.
constexpr double kLeastFreedShare = 0.25;

}  // namespace

Status BlockStore::WriteFile(const std::string& path, std::string_view bytes, Copy& copy) {
  if (copy.charge.TryGrow(bytes.size()) != Space::Verdict::kGranted) return Status::NoSpace();
  std::unique_ptr<Writer> writer;
  KAISO_RETURN_IF_ERROR(device.driver->Create(path, FileKind::kTable, Staging::kInPlace, &writer));
  KAISO_RETURN_IF_ERROR(writer->Allocate(bytes.size()));
  written_bytes += bytes.size();
  {
    std::scoped_lock lock(mutex_);
    worn_bytes_ += static_cast<double>(bytes.size());
  }
  // In pieces, so that an urgent writer does not wait at the gate for a whole segment.
  for (std::string_view rest = bytes; !rest.empty();) {
    const std::string_view piece = rest.substr(0, kMiB);
    rest.remove_prefix(piece.size());
    const auto write = [&] {
      KAISO_RETURN_IF_ERROR(writer->Append(piece));
      return rest.empty() ? writer->Close() : Status::OK();
    };
    KAISO_RETURN_IF_ERROR(device.Admit(Urgency::kCacheFill, piece.size(), write));
  }
  return device.driver->Open(path, FileKind::kTable, bytes.size(), &copy.reader);
}

// The draft's blocks are lost if it fails.
void BlockStore::Store(SegmentDraft& draft) {
  const std::string path = PathOf(draft.serial);
  const std::string_view bytes = draft.Finish();
  const auto copy = std::make_shared<Copy>(device, Use::kCache);
  const Status written = device.usable() ? WriteFile(path, bytes, *copy) : Status::NoSpace();
  const bool failed = !written.ok() && !written.IsNoSpace();
  if (!std::exchange(failing_, failed) && failed) {
    cache_.events().Add(Severity::kWarning, "cannot cache blocks: " + MessageOf(written));
  }
  if (std::scoped_lock lock(mutex_); Has(draft.slot, draft.serial)) {
    if (written.ok()) {
      constexpr Worth kUntilSurveyed{false, std::numeric_limits<double>::max()};
      Place(draft.slot, {draft.serial, bytes.size(), draft.weight(), draft.weight(), false, kUntilSurveyed, true});
      cache_.slots().Set(draft.slot, copy);
      return;
    }
    Forget(draft.slot);
  }
  if (!device.left_out()) RemoveFile(cache_.system(), path).PermitUncheckedError();
}

void BlockStore::WriteCarried() {
  std::unique_lock lock(mutex_);
  const Draft draft = std::exchange(carried_, nullptr);
  lock.unlock();
  if (draft != nullptr) Store(*draft);
}

void BlockStore::Carry(BlockIndex& index, uint64_t offset, std::string_view bytes, uint32_t checksum) {
  std::unique_lock lock(mutex_);
  if (carried_ != nullptr && !carried_->Fits(bytes.size())) {
    lock.unlock();
    WriteCarried();
    lock.lock();
  }
  if (carried_ == nullptr) carried_ = NewDraft();
  if (carried_ != nullptr) index.Insert(carried_->Append(index.owner(), offset, bytes, checksum));
}

bool BlockStore::TakesMore() {
  std::scoped_lock lock(mutex_);
  return limit_ > 0 && WearAllows(segment_bytes_);
}

bool BlockStore::Keep(BlockIndex& index, uint64_t offset, std::string_view bytes) {
  std::scoped_lock writing(write_mutex_);
  if (!TakesMore()) return false;
  Carry(index, offset, bytes, BlockChecksum(index.owner(), offset, bytes));
  return true;
}

// Removes the segment that frees the most, and carries its wanted blocks over. False if none is worth that.
bool BlockStore::Clean() {
  std::unique_lock lock(mutex_);
  const auto freed_share = [](const auto& entry) {
    const Segment& s = entry.second;
    return s.size == 0 ? 0 : 1 - static_cast<double>(s.wanted_weight) / static_cast<double>(s.weight);
  };
  const auto best = std::ranges::max_element(segments_, {}, freed_share);
  if (best == segments_.end() || freed_share(*best) < kLeastFreedShare) return false;
  const Slot slot = best->first;
  const Segment victim = best->second;
  if (victim.wanted_weight > 0 && !WearAllows(victim.size + segment_bytes_)) return false;
  std::shared_ptr<Copy> copy = cache_.slots().Get(slot);
  lock.unlock();

  std::vector<BlockRecord> records;
  std::string bytes(victim.wanted_weight > 0 ? victim.size : 0, '\0');
  if (bytes.empty() || !copy->reader->Read(0, bytes).ok() || !ReadRecords(*copy->reader, victim.size, &records).ok()) {
    records.clear();
  }
  device.background_read_bytes += bytes.size();
  std::vector<std::pair<std::shared_ptr<BlockIndex>, BlockRecord>> wanted;
  for (const BlockRecord& record : records) {
    std::shared_ptr<BlockIndex> index = cache_.IndexOf(record.owner);
    if (index != nullptr && index->Keeps(record.In(slot), *this)) wanted.emplace_back(std::move(index), record);
  }
  copy.reset();
  Remove(slot, victim.serial);
  // Each keeps its checksum, so damage on the way is still found.
  for (const auto& [index, record] : wanted) {
    Carry(*index, record.offset, std::string_view(bytes).substr(record.position, record.size), record.checksum);
  }
  return true;
}

// Takes one step towards writing the oldest full draft. False if there is none to take.
bool BlockStore::WriteNext() {
  std::unique_lock lock(mutex_);
  if (full_.empty() || !WearAllows(full_.front()->weight())) return false;
  const Draft draft = full_.front();
  const bool fits = weight_ + draft->weight() <= limit_;
  lock.unlock();
  if (!fits) return Clean();
  Store(*draft);
  lock.lock();
  std::erase(full_, draft);
  accepting_ = limit_ >= segment_bytes_;
  return true;
}

void BlockStore::Write() {
  while (device.usable()) {
    std::scoped_lock writing(write_mutex_);
    if (!WriteNext()) return;
  }
}

void BlockStore::Flush() {
  if (!device.usable()) return;
  if (std::scoped_lock lock(mutex_); open_ != nullptr) full_.push_back(std::exchange(open_, nullptr));
  Write();
  std::scoped_lock writing(write_mutex_);
  std::unique_lock lock(mutex_);
  if (carried_ == nullptr || weight_ + carried_->weight() > limit_ || !WearAllows(carried_->weight())) return;
  lock.unlock();
  WriteCarried();
}

void BlockStore::Trim() {
  std::unique_lock lock(mutex_);
  const bool closed = limit_ == 0;
  std::vector<std::pair<Slot, uint64_t>> unused;
  for (const auto& [slot, segment] : segments_) {
    if (segment.size > 0 && (segment.dead || closed)) unused.emplace_back(slot, segment.serial);
  }
  lock.unlock();
  for (const auto& [slot, serial] : unused) Remove(slot, serial);
  if (closed) Abandon();
  const auto over = [&] {
    std::scoped_lock held(mutex_);
    return weight_ > limit_;
  };
  while (over()) {
    std::scoped_lock writing(write_mutex_);
    if (!Clean() && !EvictOne()) return;
  }
}

}  // namespace kaiso::storage
