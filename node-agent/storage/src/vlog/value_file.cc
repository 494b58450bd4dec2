#include "vlog/value_file.h"

#include <format>

#include "fs/background_reads.h"
#include "fs/read_scope.h"
#include "fs/readers.h"

namespace kaiso::storage {

Status ValueFile::Open(const Folder& folder, const ValueFileName& name, std::shared_ptr<ValueFile>* file) {
  const std::string text = name.Text();
  const std::shared_ptr<StoredFile> stored = folder.Find(text);
  if (stored == nullptr) return Status::Corruption(text + " is on none of the tiers");
  auto opened = std::make_shared<ValueFile>(name, stored);
  if (name.is_chunk) {
    KAISO_RETURN_IF_ERROR(NewTableReader(folder, text, &opened->chunk_));
    opened->whole_bytes = stored->size.load();
    folder.tiers().tables().Identify(stored, std::format("V{:016X}", name.id));
  } else {
    KAISO_RETURN_IF_ERROR(opened->FollowHome(folder));
  }
  *file = std::move(opened);
  return Status::OK();
}

ValueFile::OpenBuffer ValueFile::buffer() const {
  std::scoped_lock lock(mutex_);
  return buffer_;
}

Status ValueFile::FollowHome(const Folder& folder) {
  if (std::scoped_lock lock(mutex_); buffer_.home == stored->home()) return Status::OK();
  std::scoped_lock links_lock(stored->links_mutex);
  const std::shared_ptr<Copy> home = stored->home();
  std::unique_ptr<Reader> reader;
  KAISO_RETURN_IF_ERROR(home->device.driver->Open(folder.PathOn(home->device, name.Text()), stored->kind, 0, &reader));
  std::scoped_lock lock(mutex_);
  buffer_ = {home, std::move(reader)};
  return Status::OK();
}

Status ValueFile::Read(uint64_t offset, std::span<char> buffer, const rocksdb::IOOptions& options,
                       std::string_view* bytes) const {
  if (offset + buffer.size() > stored->size) return Damaged(offset);
  if (chunk_ != nullptr) {
    rocksdb::Slice read;
    Status status = chunk_->Read(offset, buffer.size(), options, &read, buffer.data(), nullptr);
    *bytes = read.ToStringView();
    return status;
  }
  const OpenBuffer open = this->buffer();
  Device& device = open.home->device;
  ReadScope* scope = ReadScope::Current();
  // A buffer on persistent memory is read by a system call too, but that never waits.
  if (scope != nullptr && !scope->may_wait() && device.tier.driver != DriverKind::kPmem) return Status::Busy();
  if (!BackgroundReads::Active()) device.reads.fetch_add(1, std::memory_order_relaxed);
  if (scope != nullptr) scope->NoteRead(device.tier_index);
  *bytes = {buffer.data(), buffer.size()};
  return open.reader->Read(offset, buffer);
}

Status ValueFile::ReadFront(uint64_t size, std::string* contents) const {
  if (size > stored->size) return Damaged(stored->size);
  const BackgroundReads background(BackgroundReads::From::kHome);
  contents->resize(size);
  for (uint64_t at = 0; at < size; at += kMiB) {
    std::string_view piece;
    KAISO_RETURN_IF_ERROR(Read(at, std::span(*contents).subspan(at, std::min(kMiB, size - at)), {}, &piece));
  }
  return Status::OK();
}

Status ValueFile::VisitRecords(std::string_view contents, const RecordVisitor& visit) const {
  if (contents.empty()) return Status::OK();
  if (!contents.starts_with(kValueFileHeader)) return Damaged(0);
  for (size_t at = kValueFileHeader.size(); at < contents.size();) {
    const std::optional<Record> record = ParseRecord(contents.substr(at));
    if (!record) return Damaged(at);
    visit({name.number, static_cast<uint32_t>(at), static_cast<uint32_t>(record->whole.size())}, *record);
    at += record->whole.size();
  }
  return Status::OK();
}

Status ValueFile::Damaged(uint64_t offset) const {
  return Status::Corruption(std::format("{} fails its checksum at byte {}", name.Text(), offset));
}

}  // namespace kaiso::storage
