#include "fs/placed_writer.h"

#include <algorithm>
#include <mutex>

#include "tier/transfer.h"

namespace kaiso::storage {
namespace {

using rocksdb::IODebugContext;
using rocksdb::IOOptions;

constexpr uint64_t kLeastStep = 64 * kKiB;
// Mapped space is faulted in as it is allocated, so it grows in smaller steps.
constexpr uint64_t kMostMappedStep = kMiB;
constexpr uint64_t kMostStep = 8 * kMiB;
// RocksDB opens by logging an empty batch, and a full instance must still open.
constexpr uint64_t kOpeningRecordBytes = 32;

Urgency UrgencyOfTable(Use use, bool awaited) {
  if (use == Use::kFlush) return Urgency::kFlush;
  return awaited ? Urgency::kImport : Urgency::kCompaction;
}

class PlacedWriter : public rocksdb::FSWritableFile, public OpenFile {
 public:
  PlacedWriter(Folder& folder, std::string name, TablePurpose purpose)
      : folder_(folder),
        tiers_(folder.tiers()),
        name_(std::move(name)),
        file_(std::make_shared<StoredFile>(KindOf(name_), folder.keyspace())),
        use_(is_table() && purpose.level == 0 && !purpose.imported ? Use::kFlush : UseOf(name_)),
        urgency_(is_table() ? UrgencyOfTable(use_, purpose.imported || IsChunk(name_)) : Urgency::kLog),
        level_(is_table() ? &folder.keyspace().levels[purpose.level] : nullptr),
        expected_bytes_(is_table() ? purpose.expected_bytes : kLeastStep),
        load_bytes_(purpose.load_bytes),
        tier_(purpose.tier),
        rushed_(purpose.rushed),
        stripe_(IsChunk(name_) ? folder.NextStripe() : nullptr) {
    if (is_table()) file_->level = purpose.level;
  }

  ~PlacedWriter() override { Finish().PermitUncheckedError(); }

  Status Create() {
    const Folder::Stillness still = HoldStill();
    if (!is_table()) KAISO_RETURN_IF_ERROR(folder_.RemoveTwin());
    const std::shared_ptr<const Route> route = folder_.route();
    Status status;
    for (Device* device : Candidates(*route, expected_bytes_)) {
      const std::string path = folder_.PathOn(*device, name_);
      status = device->driver->Create(path, file_->kind, Staging::kInPlace, &writer_);
      if (status.ok()) {
        Adopt(std::make_shared<Copy>(*device, use_));
        folder_.Add(name_, file_);
        if (!is_table()) folder_.SetWriter(*file_, this);
        break;
      }
      // The name may be about to appear on another device, where an empty twin must not shadow it.
      KAISO_RETURN_IF_ERROR(Withdraw(*device));
      if (!status.IsNoSpace()) break;
    }
    return status;
  }

  Status MoveOn() override {
    return Run([&] {
      const std::shared_ptr<const Route> route = folder_.route();
      for (Device* device : Candidates(*route, room_bytes_)) {
        if (device == &copy_->device || !device->usable()) continue;
        KAISO_RETURN_IF_ERROR(SyncWriter());
        if (Status moved = Relocate(*device, RoomFor(file_->size, *device)); !moved.IsNoSpace()) return moved;
      }
      return Status::OK();
    });
  }

  using FSWritableFile::Append;
  Status Append(const rocksdb::Slice& data, const IOOptions& /*options*/, IODebugContext* /*debug*/) override {
    return Run([&] {
      const uint64_t end = file_->size + data.size();
      if (end > room_bytes_) KAISO_RETURN_IF_ERROR(Grow(end));
      KAISO_RETURN_IF_ERROR(Admit(data.size(), [&] { return writer_->Append(data.ToStringView()); }));
      file_->size = end;
      return Status::OK();
    });
  }

  Status Allocate(uint64_t offset, uint64_t size, const IOOptions& /*options*/, IODebugContext* /*debug*/) override {
    Status grown;
    KAISO_RETURN_IF_ERROR(Run([&] {
      if (offset + size > room_bytes_) grown = Grow(offset + size);
      return grown.IsNoSpace() && !sync_failed_ ? Status::OK() : grown;
    }));
    return grown;
  }

  Status Sync(const IOOptions& /*options*/, IODebugContext* /*debug*/) override {
    return Run([&] { return SyncWriter(); });
  }

  Status Close(const IOOptions& /*options*/, IODebugContext* /*debug*/) override { return Finish(); }
  Status Flush(const IOOptions& /*options*/, IODebugContext* /*debug*/) override { return Status::OK(); }
  uint64_t GetFileSize(const IOOptions& /*options*/, IODebugContext* /*debug*/) override { return file_->size; }
  bool IsSyncThreadSafe() const override { return true; }

  void SetPreallocationBlockSize(size_t bytes) override {
    std::scoped_lock lock(mutex_);
    foreseen_bytes_ = bytes;
  }

 private:
  bool is_table() const { return file_->kind == FileKind::kTable; }
  Folder::Stillness HoldStill() { return is_table() ? Folder::Stillness() : folder_.HoldStill(); }

  template <typename Step>
  Status Run(Step step) {
    std::scoped_lock lock(mutex_);
    if (writer_ == nullptr) return Status::IOError(name_ + " is closed");
    // A second sync could report success for pages that the first one lost.
    if (failure_.ok()) failure_ = step();
    return failure_;
  }

  template <typename Write>
  Status Admit(uint64_t bytes, Write write) {
    const WriterMeter::Scope timed(level_ != nullptr ? level_->writers : tiers_.activity().log_writers);
    (level_ != nullptr ? level_->written_bytes : tiers_.activity().log_bytes)
        .fetch_add(bytes, std::memory_order_relaxed);
    return copy_->device.Admit(urgency_, bytes, write);
  }

  Status SyncWriter() {
    Status synced = Admit(0, [&] { return writer_->Sync(); });
    sync_failed_ = !synced.ok();
    return synced;
  }

  TierIndex WantedTier() const {
    if (tier_) return *tier_;
    const std::shared_ptr<const Scheme> scheme = tiers_.scheme();
    return is_table() ? scheme->TierOf(file_->keyspace().id, file_->level) : scheme->log_tier;
  }

  bool HasRoom(const Device& device, uint64_t bytes) const {
    const KeyspaceActivity& keyspace = file_->keyspace();
    const uint64_t most = is_table() ? tiers_.scheme()->ShareOn(device.tier_index, keyspace.id).max_bytes : UINT64_MAX;
    return std::cmp_greater_equal(device.space.Room(use_), bytes) &&
           keyspace.table_bytes[device.tier_index] + bytes <= most;
  }

  // A load that filled the device would make its level move down, so that the first part was written twice.
  bool HoldsLoad(const Device& device) const {
    const uint64_t rest = SubtractOrZero(load_bytes_, file_->keyspace().table_bytes[device.tier_index]);
    return rest == 0 || HasRoom(device, rest);
  }

  // The wanted tier, the slower ones, and last the faster ones; those that stay and have room come first.
  Devices Candidates(const Route& route, uint64_t bytes) const {
    // Metadata is replaced by renaming, which cannot cross devices.
    if (file_->kind == FileKind::kMetadata) return {route.homes.front()};
    Devices devices = route.homes;
    std::erase_if(devices, [&](const Device* device) {
      return !(stripe_ != nullptr ? route.KeepsTo(*device) : route.IsMain(*device));
    });
    std::ranges::sort(devices, {}, [&](const Device* d) { return std::pair(d->tier_index, d != stripe_); });
    const auto wanted = std::ranges::find(devices, WantedTier(), &Device::tier_index);
    std::stable_partition(wanted, devices.end(), [&](const Device* device) { return HoldsLoad(*device); });
    std::reverse(devices.begin(), wanted);
    std::ranges::rotate(devices, wanted);
    std::ranges::stable_partition(devices, [](const Device* device) { return !device->leaving(); });
    std::ranges::stable_partition(devices, [&](const Device* d) { return HasRoom(*d, bytes); });
    return devices;
  }

  void Adopt(std::shared_ptr<Copy> copy) {
    copy_ = std::move(copy);
    if (rushed_) rush_.emplace(copy_->device.gate);
    file_->SwapHome(copy_);
    if (file_->kind != FileKind::kMetadata && copy_->device.tier_index != WantedTier()) ++tiers_.activity().spills;
  }

  Status Withdraw(const Device& device) {
    const std::string path = folder_.PathOn(device, name_);
    KAISO_RETURN_IF_ERROR(RemoveStoredFile(tiers_.system(), path, file_->kind));
    return SyncDirectory(tiers_.system(), DirectoryOf(path));
  }

  uint64_t RoomFor(uint64_t end, const Device& device) const {
    if (file_->kind == FileKind::kMetadata) return RoundUp(end, kPageBytes);
    const bool mapped = device.tier.driver == DriverKind::kPmem;
    uint64_t step = std::min(std::max(end, kLeastStep), mapped ? kMostMappedStep : kMostStep);
    // A log in many extents makes each sync journal an extent block too. An unused log stays small.
    if (use_ == Use::kLog && !mapped && end > kOpeningRecordBytes) step = std::max(step, foreseen_bytes_);
    return RoundUp(end + std::min(step, device.space.capacity() / 64), kPageBytes);
  }

  Status Grow(uint64_t end) {
    const uint64_t room = RoomFor(end, copy_->device);
    const Status grown = MakeRoom(tiers_, *copy_, *writer_, room, use_);
    if (grown.ok()) room_bytes_ = room;
    if (!grown.IsNoSpace()) return Status(grown);
    const std::shared_ptr<const Route> route = folder_.route();
    for (Device* device : Candidates(*route, std::max(room, expected_bytes_))) {
      if (device == &copy_->device) continue;
      KAISO_RETURN_IF_ERROR(SyncWriter());
      if (Status moved = Relocate(*device, RoomFor(end, *device)); !moved.IsNoSpace()) return moved;
    }
    return use_ == Use::kLog && end <= kOpeningRecordBytes ? GrowIntoHoldBack() : Status(grown);
  }

  Status GrowIntoHoldBack() {
    copy_->charge.ChangeUse(Use::kMetadata);
    Status grown = MakeRoom(tiers_, *copy_, *writer_, kPageBytes, Use::kMetadata);
    copy_->charge.ChangeUse(use_);
    return grown;
  }

  Status Relocate(Device& target, uint64_t room) {
    Device& old = copy_->device;
    std::unique_ptr<Reader> source;
    KAISO_RETURN_IF_ERROR(old.driver->Open(folder_.PathOn(old, name_), file_->kind, file_->size, &source));
    Transfer transfer(tiers_, target, use_, urgency_, folder_.PathOn(target, name_), file_->kind);
    KAISO_RETURN_IF_ERROR(transfer.Write(*source, file_->size, room, nullptr));

    std::scoped_lock lock(file_->links_mutex);
    KAISO_RETURN_IF_ERROR(transfer.Publish());
    source.reset();
    writer_ = transfer.TakeWriter();
    room_bytes_ = room;
    const std::shared_ptr<Copy> charged_until_gone = copy_;
    Adopt(transfer.copy());
    // The old copy must be gone for good before the new one grows. A failure here is never
    // NoSpace, which would send the file on to a third device.
    const Status withdrawn = Withdraw(old);
    return withdrawn.ok() ? withdrawn : Status::IOError(MessageOf(withdrawn));
  }

  Status Finish() {
    const Folder::Stillness still = HoldStill();
    folder_.SetWriter(*file_, nullptr);
    std::scoped_lock lock(mutex_);
    if (writer_ == nullptr) return Status::OK();
    // A writer that has failed is only let go; its error has been reported.
    const bool whole = failure_.ok();
    Status closed = whole ? writer_->Close() : Status::OK();
    writer_.reset();
    rush_.reset();
    if (!whole || !closed.ok()) return closed;
    copy_->charge.Set(file_->size);
    std::scoped_lock links_lock(file_->links_mutex);
    if (is_table() && !file_->links.empty()) tiers_.tables().Add(file_);
    return closed;
  }

  Folder& folder_;
  TierSet& tiers_;
  const std::string name_;
  const std::shared_ptr<StoredFile> file_;
  const Use use_;
  const Urgency urgency_;
  KeyspaceActivity::Level* const level_;
  const uint64_t expected_bytes_;
  const uint64_t load_bytes_;
  const std::optional<TierIndex> tier_;
  const bool rushed_;
  const Device* const stripe_;

  std::mutex mutex_;
  std::shared_ptr<Copy> copy_;
  std::unique_ptr<Writer> writer_;
  std::optional<WriterGate::Rush> rush_;
  uint64_t room_bytes_ = 0;
  uint64_t foreseen_bytes_ = 0;  // For a log, RocksDB says about one memtable.
  bool sync_failed_ = false;
  Status failure_;
};

}  // namespace

Status NewPlacedWriter(Folder& folder, const std::string& name, TablePurpose purpose,
                       std::unique_ptr<rocksdb::FSWritableFile>* writer) {
  if (const std::shared_ptr<StoredFile> old = folder.Find(name)) {
    KAISO_RETURN_IF_ERROR(folder.Remove(name));
    KAISO_RETURN_IF_ERROR(
        SyncDirectory(folder.tiers().system(), DirectoryOf(folder.PathOn(old->home()->device, name))));
  }
  if (folder.Pins(name)) purpose = {.expected_bytes = purpose.expected_bytes, .tier = folder.tiers().FirstDataTier()};
  auto created = std::make_unique<PlacedWriter>(folder, name, purpose);
  KAISO_RETURN_IF_ERROR(created->Create());
  *writer = std::move(created);
  return Status::OK();
}

Status WritePlacedFile(Folder& folder, const std::string& name, TablePurpose purpose, std::string_view contents) {
  std::unique_ptr<rocksdb::FSWritableFile> writer;
  KAISO_RETURN_IF_ERROR(NewPlacedWriter(folder, name, purpose, &writer));
  KAISO_RETURN_IF_ERROR(writer->Allocate(0, contents.size(), {}, nullptr));
  // In pieces, so that an urgent writer does not wait at the gate for the whole file.
  for (size_t at = 0; at < contents.size(); at += kMiB)
    KAISO_RETURN_IF_ERROR(writer->Append(contents.substr(at, kMiB), {}, nullptr));
  KAISO_RETURN_IF_ERROR(writer->Sync({}, nullptr));
  return writer->Close({}, nullptr);
}

}  // namespace kaiso::storage
