#include "tier/transfer.h"

#include <xxhash.h>

#include <algorithm>
#include <cerrno>

#include "driver/log_length.h"

namespace kaiso::storage {
namespace {

// Reads the file in pieces, hands each to `visit`, and chains their hashes.
template <typename Visit>
Status ReadThrough(const Reader& reader, uint64_t size, uint64_t* checksum, Visit visit) {
  std::string piece;
  *checksum = 0;
  for (uint64_t offset = 0; offset < size; offset += piece.size()) {
    piece.resize(std::min(kMiB, size - offset));
    KAISO_RETURN_IF_ERROR(reader.Read(offset, piece));
    *checksum = XXH3_64bits_withSeed(piece.data(), piece.size(), *checksum);
    KAISO_RETURN_IF_ERROR(visit(piece));
  }
  return Status::OK();
}

}  // namespace

Transfer::Transfer(TierSet& tiers, Device& device, Use use, Urgency urgency, std::string path, FileKind kind)
    : tiers_(tiers),
      copy_(std::make_shared<Copy>(device, use)),
      use_(use),
      urgency_(urgency),
      path_(std::move(path)),
      kind_(kind) {}

Transfer::~Transfer() {
  if (published_) return;
  writer_.reset();
  // Start-up removes whatever is left.
  RemoveFile(tiers_.system(), path_ + std::string(kStagedSuffix)).PermitUncheckedError();
  if (kind_ == FileKind::kLog) RemoveStoredFile(tiers_.system(), path_, kind_).PermitUncheckedError();
}

Status Transfer::Write(const Reader& source, uint64_t size, uint64_t room_bytes, const Pace& pace) {
  Device& device = copy_->device;
  size_ = size;
  KAISO_RETURN_IF_ERROR(tiers_.Reserve(*copy_, room_bytes));
  KAISO_RETURN_IF_ERROR(device.driver->Create(path_, kind_, Staging::kStaged, &writer_));
  KAISO_RETURN_IF_ERROR(MakeRoom(tiers_, *copy_, *writer_, room_bytes, use_));
  return ReadThrough(source, size, &checksum_, [&](std::string_view piece) {
    if (pace) KAISO_RETURN_IF_ERROR(pace(piece.size()));
    return device.Admit(urgency_, piece.size(), [&] { return writer_->Append(piece); });
  });
}

Status Transfer::Verify() {
  Device& device = copy_->device;
  KAISO_RETURN_IF_ERROR(device.Admit(urgency_, 0, [&] { return writer_->Sync(); }));
  KAISO_RETURN_IF_ERROR(device.driver->Open(path_ + std::string(kStagedSuffix), kind_, size_, &copy_->reader));
  uint64_t checksum = 0;
  KAISO_RETURN_IF_ERROR(ReadThrough(*copy_->reader, size_, &checksum, [](std::string_view) { return Status::OK(); }));
  return checksum == checksum_ ? Status::OK() : Status::Corruption(path_ + " did not read back as it was written");
}

Status Transfer::Publish() {
  Status status = writer_->Publish();
  published_ = status.ok();
  if (!published_) RemoveFile(tiers_.system(), path_).PermitUncheckedError();
  return status;
}

Status MakeRoom(TierSet& tiers, Copy& copy, Writer& writer, uint64_t total_bytes, Use use) {
  KAISO_RETURN_IF_ERROR(tiers.Reserve(copy, total_bytes));
  while (true) {
    Status allocated = writer.Allocate(total_bytes);
    if (!allocated.IsNoSpace() || use == Use::kCache || !tiers.tables().EvictOne(copy.device)) return allocated;
  }
}

Status RemoveStoredFile(System& system, const std::string& path, FileKind kind) {
  KAISO_RETURN_IF_ERROR(RemoveFile(system, path));
  const std::string length = path + std::string(kLengthSuffix);
  if (PathInfo info; kind != FileKind::kLog || system.Stat(length, &info) == ENOENT) return Status::OK();
  // Or a power cut could bring back the log alone, with unsynced bytes that pass for damage.
  KAISO_RETURN_IF_ERROR(SyncDirectory(system, DirectoryOf(path)));
  return RemoveFile(system, length);
}

}  // namespace kaiso::storage
