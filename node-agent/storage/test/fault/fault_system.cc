#include "fault/fault_system.h"

#include <fcntl.h>

#include <algorithm>
#include <utility>

namespace kaiso::storage {
namespace {

bool Matches(Calls& calls, Call call, const std::string& path) {
  const bool named = path.starts_with(calls.under) && path.ends_with(calls.suffix);
  return named && (calls.kinds.empty() || calls.kinds.contains(call)) && calls.after-- <= 0;
}

int Nothing() { return 0; }

}  // namespace

void FaultSystem::Fail(Calls calls, int error) {
  std::scoped_lock lock(mutex_);
  rules_.push_back({std::move(calls), error});
}

void FaultSystem::Hang(Calls calls) { Fail(std::move(calls), 0); }

void FaultSystem::WaitUntilHung() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return hung_ > 0; });
}

void FaultSystem::Heal() {
  std::scoped_lock lock(disk_mutex_, mutex_);
  rules_.clear();
  calls_until_failure_ = changes_until_cut_ = std::nullopt;
  struck_ = interrupted_ = false;
  hung_ = 0;
  ++healings_;
  changed_.notify_all();
}

DiskImage& FaultSystem::TrackDurability(const std::string& root) {
  std::scoped_lock lock(disk_mutex_);
  return image_.emplace(root_ = root);
}

void FaultSystem::Freeze() {
  disk_mutex_.lock();
  mutex_.lock();
}

void FaultSystem::CutPowerAfter(int changes) {
  std::scoped_lock lock(disk_mutex_);
  changes_until_cut_ = changes;
}

void FaultSystem::FailOnceAfter(int calls, int error) {
  std::scoped_lock lock(mutex_);
  calls_until_failure_ = calls;
  single_error_ = error;
}

void FaultSystem::Reboot(uint64_t seed) {
  Heal();
  std::scoped_lock lock(disk_mutex_);
  std::mt19937_64 random(seed);
  image_->Crash(random);
  image_.emplace(root_);
}

FaultSystem::OpenFile FaultSystem::FileOf(int fd) const {
  std::scoped_lock lock(mutex_);
  return files_.at(fd);
}

FaultSystem::OpenFile FaultSystem::FileOf(const Mapping& mapping) const {
  std::scoped_lock lock(mutex_);
  return mappings_.at(mapping.data);
}

int FaultSystem::Admit(Call call, const std::string& path) {
  std::unique_lock lock(mutex_);
  if (calls_until_failure_ && (*calls_until_failure_)-- == 0) {
    interrupted_ = true;
    return single_error_;
  }
  for (Rule& rule : rules_) {
    if (!Matches(rule.calls, call, path)) continue;
    if (rule.error != 0) {
      struck_ = true;
      return rule.error;
    }
    ++hung_;
    changed_.notify_all();
    changed_.wait(lock, [this, before = healings_] { return healings_ != before; });
    break;
  }
  return 0;
}

int FaultSystem::Change(Call call, const std::string& path, const std::function<int()>& make,
                        const std::function<void()>& record) {
  if (const int error = Admit(call, path); error != 0) return error;
  std::scoped_lock disk_lock(disk_mutex_);
  if (changes_until_cut_ && (*changes_until_cut_)-- <= 0) {
    interrupted_ = true;
    return EIO;
  }
  if (const int error = make(); error != 0) return error;
  if (image_) record();
  if (on_change) on_change(call, path);
  return 0;
}

int FaultSystem::Open(const std::string& path, int flags, int* fd) {
  if ((flags & O_DIRECT) != 0 && refuse_direct_io_under && path.starts_with(*refuse_direct_io_under)) return EINVAL;
  const auto open = [&] { return System::Open(path, flags & ~O_DIRECT, fd); };
  DiskImage::Handle inode;  // Found as the file is opened, since another thread may then remove its name.
  const auto record = [&] {
    inode = image_->Find(path);
    if (inode == nullptr) inode = image_->Create(path, /*is_directory=*/false);
    if ((flags & O_TRUNC) != 0) DiskImage::Resize(*inode, 0);
  };
  const bool creates = (flags & O_CREAT) != 0;
  int error = creates ? Change(Call::kCreate, path, open, record) : Admit(Call::kOpen, path);
  if (error != 0) return error;
  std::scoped_lock lock(disk_mutex_, mutex_);
  if (!creates) error = open();
  if (!creates && image_) inode = image_->Find(path);
  if (error == 0) files_[*fd] = {path, inode};
  return error;
}

void FaultSystem::Close(int fd) {
  std::scoped_lock lock(mutex_);
  files_.erase(fd);
  System::Close(fd);
}

int FaultSystem::Read(int fd, uint64_t offset, std::span<char> buffer, size_t* got) {
  const int error = Admit(Call::kRead, FileOf(fd).path);
  return error != 0 ? error : System::Read(fd, offset, buffer, got);
}

void FaultSystem::ReadMany(std::span<RawRead> reads) {
  if (refuse_io_uring) return;
  for (RawRead& read : reads) {
    if (Admit(Call::kRead, FileOf(read.fd).path) == 0) System::ReadMany({&read, 1});
  }
}

int FaultSystem::Write(int fd, uint64_t offset, std::string_view data) {
  const OpenFile file = FileOf(fd);
  return Change(
      Call::kWrite, file.path, [&] { return System::Write(fd, offset, data); },
      [&] { DiskImage::Write(*file.inode, offset, data); });
}

int FaultSystem::Allocate(int fd, uint64_t offset, uint64_t size, bool extend) {
  const OpenFile file = FileOf(fd);
  return Change(
      Call::kAllocate, file.path, [&] { return System::Allocate(fd, offset, size, extend); },
      [&] { DiskImage::Extend(*file.inode, extend ? offset + size : 0); });
}

int FaultSystem::Truncate(int fd, uint64_t size) {
  const OpenFile file = FileOf(fd);
  return Change(
      Call::kTruncate, file.path, [&] { return System::Truncate(fd, size); },
      [&] { DiskImage::Resize(*file.inode, size); });
}

int FaultSystem::Sync(int fd) {
  const OpenFile file = FileOf(fd);
  return Change(Call::kSync, file.path, Nothing, [&] { image_->Sync(file.inode, is_pmem); });
}

int FaultSystem::Stat(const std::string& path, PathInfo* info) {
  const int error = Admit(Call::kStat, path);
  return error != 0 ? error : System::Stat(path, info);
}

int FaultSystem::StatVolume(const std::string& path, Volume* volume) {
  int error = Admit(Call::kStat, path);
  if (error == 0) error = System::StatVolume(path, volume);
  volume->free_bytes = std::min(volume->free_bytes, most_free_bytes.load());
  return error;
}

int FaultSystem::List(const std::string& directory, std::vector<std::string>* names) {
  const int error = Admit(Call::kList, directory);
  return error != 0 ? error : System::List(directory, names);
}

int FaultSystem::Rename(const std::string& from, const std::string& to) {
  return Change(Call::kRename, to, [&] { return System::Rename(from, to); }, [&] { image_->Rename(from, to); });
}

int FaultSystem::Link(const std::string& from, const std::string& to) {
  return Change(Call::kLink, to, [&] { return System::Link(from, to); }, [&] { image_->Link(from, to); });
}

int FaultSystem::Unlink(const std::string& path) {
  return Change(Call::kUnlink, path, [&] { return System::Unlink(path); }, [&] { image_->Remove(path); });
}

int FaultSystem::MakeDirectory(const std::string& path) {
  return Change(
      Call::kMakeDirectory, path, [&] { return System::MakeDirectory(path); },
      [&] { image_->Create(path, /*is_directory=*/true); });
}

int FaultSystem::RemoveDirectory(const std::string& path) {
  return Change(
      Call::kRemoveDirectory, path, [&] { return System::RemoveDirectory(path); }, [&] { image_->Remove(path); });
}

int FaultSystem::MapForReading(int fd, size_t size, Mapping* mapping) {
  const int error = Admit(Call::kMapForReading, FileOf(fd).path);
  return error != 0 ? error : System::MapForReading(fd, size, mapping);
}

int FaultSystem::MapForWriting(const std::string& path, size_t next_offset, Mapping* mapping) {
  const auto map = [&] {
    if (const int error = System::MapForWriting(path, next_offset, mapping); error != 0) return error;
    mapping->is_pmem = is_pmem;
    std::scoped_lock lock(mutex_);
    mappings_[mapping->data] = {path, image_ ? image_->Find(path) : nullptr};
    return 0;
  };
  return Change(Call::kMapForWriting, path, map, Nothing);
}

void FaultSystem::Unmap(const Mapping& mapping) {
  std::scoped_lock lock(mutex_);
  mappings_.erase(mapping.data);
  System::Unmap(mapping);
}

void FaultSystem::Store(const Mapping& mapping, size_t offset, std::string_view data) {
  const OpenFile file = FileOf(mapping);
  std::scoped_lock lock(disk_mutex_);
  if (changes_until_cut_ && *changes_until_cut_ < 0) return;
  System::Store(mapping, offset, data);
  if (image_) image_->Store(file.inode, offset, data);
}

int FaultSystem::Persist(const Mapping& mapping, size_t offset, size_t size) {
  const OpenFile file = FileOf(mapping);
  return Change(Call::kSync, file.path, Nothing,
                [&] { is_pmem ? image_->DrainThisThread() : image_->SyncRange(file.inode, offset, size); });
}

}  // namespace kaiso::storage
