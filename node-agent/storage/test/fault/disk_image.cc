#include "fault/disk_image.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <utility>

#include "base/file.h"
#include "base/units.h"

namespace kaiso::storage {

using Handle = DiskImage::Handle;
using Entries = std::map<std::string, Handle>;

struct DiskImage::Inode {
  bool is_directory = false;

  std::string bytes;
  std::string durable_bytes;  // Persisted stores may lie past the durable size.
  uint64_t durable_size = 0;
  bool is_mapped = false;
  // Spans what has been written or cut off since the last sync.
  uint64_t dirty_start = UINT64_MAX;
  uint64_t dirty_end = 0;

  Entries entries;
  Entries durable_entries;
  std::vector<Entries> unsynced_changes;  // Each is atomic. A null handle removes its name.
};

namespace {

namespace fs = std::filesystem;
using Inode = DiskImage::Inode;

constexpr uint64_t kLineBytes = 64;
constexpr uint64_t kSectorBytes = 512;

std::string NameOf(const std::string& path) { return path.substr(path.rfind('/') + 1); }

void Apply(const Entries& change, Entries& entries) {
  for (const auto& [name, inode] : change) entries[name] = inode;
  std::erase_if(entries, [](const auto& entry) { return entry.second == nullptr; });
}

void Overwrite(std::string& bytes, uint64_t offset, std::string_view data) {
  bytes.resize(std::max<uint64_t>(bytes.size(), offset + data.size()));
  bytes.replace(offset, data.size(), data);
}

std::string_view Part(std::string_view bytes, uint64_t offset, uint64_t size) {
  return bytes.substr(std::min<uint64_t>(offset, bytes.size()), size);
}

void MarkDirty(Inode& file, uint64_t start, uint64_t end) {
  file.dirty_start = std::min(file.dirty_start, start);
  file.dirty_end = std::max(file.dirty_end, end);
}

std::ofstream CreateOrThrow(const std::string& path) {
  std::ofstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit | std::ios::badbit);
  return file;
}

Handle Read(const std::string& path, std::map<uint64_t, Handle>& seen) {
  PathInfo info;
  System().Stat(path, &info);
  Handle& inode = seen[info.inode];
  if (inode != nullptr) return inode;
  inode = std::make_shared<Inode>(info.is_directory);
  if (info.is_directory) {
    for (const auto& entry : fs::directory_iterator(path))
      inode->entries[NameOf(entry.path())] = Read(entry.path(), seen);
    inode->durable_entries = inode->entries;
  } else {
    inode->bytes.resize(info.size);
    std::ifstream(path, std::ios::binary).read(inode->bytes.data(), static_cast<std::streamsize>(info.size));
    inode->durable_bytes = inode->bytes;
    inode->durable_size = info.size;
  }
  return inode;
}

class Wreck {
 public:
  explicit Wreck(std::mt19937_64& random) : random_(random) {}

  void WriteEntries(const Inode& directory, const std::string& path) {
    Entries entries = directory.durable_entries;
    for (const Entries& change : directory.unsynced_changes) {
      if (Coin()) Apply(change, entries);
    }
    for (const auto& [name, inode] : entries) Write(*inode, JoinPath(path, name));
  }

 private:
  bool Coin() { return random_() % 2 == 0; }
  uint64_t Between(uint64_t least, uint64_t most) { return least + random_() % (most - least + 1); }

  void Write(const Inode& inode, const std::string& path) {
    if (inode.is_directory) {
      fs::create_directory(path);
      WriteEntries(inode, path);
    } else if (const auto [first, is_first] = written_.emplace(&inode, path); is_first) {
      CreateOrThrow(path) << (inode.is_mapped ? LeftOfStores(inode) : LeftOfWrites(inode)) << std::flush;
    } else {
      fs::create_hard_link(first->second, path);
    }
  }

  std::string LeftOfStores(const Inode& file) {
    std::string left = file.durable_bytes;
    left.resize(Coin() ? file.durable_size : file.bytes.size());
    const uint64_t kept_of_four = Between(0, 4);
    for (uint64_t at = 0; at < left.size(); at += kLineBytes) {
      if (random_() % 4 < kept_of_four) Part(file.bytes, at, kLineBytes).copy(&left[at], left.size() - at);
    }
    return left;
  }

  // Sectors that were overwritten in place land in any order.
  std::string LeftOfWrites(const Inode& file) {
    std::string left = LeftOfAppends(file);
    if (file.bytes.size() < file.durable_size) return left;
    const uint64_t end = std::min(file.dirty_end, file.durable_size);
    const uint64_t kept_of_four = Between(0, 4);
    for (uint64_t at = RoundDown(file.dirty_start, kSectorBytes); at < end; at += kSectorBytes) {
      Part(random_() % 4 < kept_of_four ? file.bytes : file.durable_bytes, at, kSectorBytes).copy(&left[at], end - at);
    }
    return left;
  }

  std::string LeftOfAppends(const Inode& file) {
    const uint64_t synced = file.durable_size;
    if (file.bytes.size() <= synced || random_() % 4 == 0) return Coin() ? file.bytes : file.durable_bytes;
    const uint64_t size = Coin() ? file.bytes.size() : Between(synced, file.bytes.size());
    const uint64_t landed = Coin() ? size : std::max(synced, RoundDown(Between(synced, size), kSectorBytes));
    return file.bytes.substr(0, landed).append(size - landed, '\0');
  }

  std::mt19937_64& random_;
  std::map<const Inode*, std::string> written_;
};

// Copies inodes to a stream, or back from it.
class Archive {
 public:
  explicit Archive(std::ostream& out) : out_(&out) {}
  explicit Archive(std::istream& in) : in_(&in) {}

  void Copy(Handle& inode) {
    uint64_t number = std::ranges::find(inodes_, inode) - inodes_.begin();
    Copy(number);
    const bool is_new = number == inodes_.size();
    if (is_new) inodes_.push_back(out_ != nullptr ? inode : std::make_shared<Inode>());
    inode = inodes_.at(number);
    if (!is_new) return;
    if (std::exchange(inode->is_mapped, false)) {
      inode->durable_bytes = inode->bytes;
      inode->durable_bytes.resize(inode->durable_size);
    }
    CopyAll(inode->is_directory, inode->bytes, inode->durable_bytes, inode->durable_size, inode->dirty_start,
            inode->dirty_end, inode->entries, inode->durable_entries);
    for (Entries& change : Resized(inode->unsynced_changes)) Copy(change);
  }

 private:
  void CopyAll(auto&... fields) { (Copy(fields), ...); }
  void Copy(std::integral auto& number) { CopyBytes(reinterpret_cast<char*>(&number), sizeof number); }
  void Copy(std::string& text) {
    Resized(text);
    CopyBytes(text.data(), text.size());
  }

  void Copy(Entries& entries) {
    std::vector<std::pair<std::string, Handle>> list(entries.begin(), entries.end());
    for (auto& [name, inode] : Resized(list)) CopyAll(name, inode);
    entries = {list.begin(), list.end()};
  }

  template <typename List>
  List& Resized(List& list) {
    size_t size = list.size();
    Copy(size);
    list.resize(size);
    return list;
  }

  void CopyBytes(char* data, size_t size) {
    if (out_ != nullptr) out_->write(data, static_cast<std::streamsize>(size));
    if (in_ != nullptr) in_->read(data, static_cast<std::streamsize>(size));
  }

  std::ostream* out_ = nullptr;
  std::istream* in_ = nullptr;
  std::vector<Handle> inodes_{nullptr};
};

bool LookAlike(const Inode& a, const Inode& b) {
  return a.bytes == b.bytes && std::ranges::equal(a.entries, b.entries, [](const auto& x, const auto& y) {
           return x.first == y.first && LookAlike(*x.second, *y.second);
         });
}

}  // namespace

DiskImage::DiskImage(std::string root) : root_path_(std::move(root)) {
  std::map<uint64_t, Handle> seen;
  root_ = Read(root_path_, seen);
}

Handle DiskImage::Find(const std::string& path) const {
  if (path.size() <= root_path_.size()) return path == root_path_ ? root_ : nullptr;
  const Handle parent = Find(DirectoryOf(path));
  if (parent == nullptr) return nullptr;
  const auto found = parent->entries.find(NameOf(path));
  return found == parent->entries.end() ? nullptr : found->second;
}

void DiskImage::Change(const std::string& path, const Handle& inode) {
  Inode& parent = *Find(DirectoryOf(path));
  Apply(parent.unsynced_changes.emplace_back(Entries{{NameOf(path), inode}}), parent.entries);
}

Handle DiskImage::Create(const std::string& path, bool is_directory) {
  auto inode = std::make_shared<Inode>(is_directory);
  Change(path, inode);
  return inode;
}

void DiskImage::Link(const std::string& from, const std::string& to) { Change(to, Find(from)); }
void DiskImage::Remove(const std::string& path) { Change(path, nullptr); }

void DiskImage::Rename(const std::string& from, const std::string& to) {
  Inode& parent = *Find(DirectoryOf(from));
  const Entries change{{NameOf(from), nullptr}, {NameOf(to), Find(from)}};
  Apply(parent.unsynced_changes.emplace_back(change), parent.entries);
}

void DiskImage::Write(Inode& file, uint64_t offset, std::string_view data) {
  MarkDirty(file, offset, offset + data.size());
  Overwrite(file.bytes, offset, data);
}

void DiskImage::Resize(Inode& file, uint64_t size) {
  if (size < file.bytes.size()) MarkDirty(file, size, file.bytes.size());
  file.bytes.resize(size);
}

void DiskImage::Extend(Inode& file, uint64_t size) { Resize(file, std::max<uint64_t>(file.bytes.size(), size)); }

void DiskImage::Sync(const Handle& inode, bool is_pmem) {
  inode->durable_entries = inode->entries;
  inode->unsynced_changes.clear();
  inode->durable_size = inode->bytes.size();
  const uint64_t start = std::exchange(inode->dirty_start, UINT64_MAX);
  const uint64_t end = std::exchange(inode->dirty_end, 0);
  if (start < end) Overwrite(inode->durable_bytes, start, Part(inode->bytes, start, end - start));
  if (!is_pmem) SyncRange(inode, 0, inode->bytes.size());
  inode->durable_bytes.resize(inode->durable_size);
}

void DiskImage::Store(const Handle& file, uint64_t offset, std::string_view data) {
  file->is_mapped = true;
  Overwrite(file->bytes, offset, data);
  stores_.push_back({file, std::this_thread::get_id(), offset, data.size()});
}

template <typename Filter>
void DiskImage::PersistStores(Filter filter) {
  std::erase_if(stores_, [&](const PendingStore& store) {
    if (!filter(store)) return false;
    Overwrite(store.file->durable_bytes, store.offset, Part(store.file->bytes, store.offset, store.size));
    return true;
  });
}

void DiskImage::SyncRange(const Handle& file, uint64_t offset, uint64_t size) {
  PersistStores([&](const PendingStore& store) {
    return store.file == file && store.offset >= offset && store.offset + store.size <= offset + size;
  });
}

void DiskImage::DrainThisThread() {
  PersistStores([](const PendingStore& store) { return store.thread == std::this_thread::get_id(); });
}

void DiskImage::Crash(std::mt19937_64& random) const {
  for (const auto& entry : root_->entries) fs::remove_all(JoinPath(root_path_, entry.first));
  CrashInto(root_path_, random);
}

void DiskImage::CrashInto(const std::string& folder, std::mt19937_64& random) const {
  Wreck(random).WriteEntries(*root_, folder);
}

void DiskImage::Save(const std::string& path) {
  std::ofstream file = CreateOrThrow(path);
  Archive(file).Copy(root_);
  file.close();
}

void DiskImage::Inherit(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit | std::ios::badbit);
  Handle saved;
  Archive(file).Copy(saved);
  for (const auto& [name, inode] : saved->entries) {
    const auto now = root_->entries.find(name);
    if (now != root_->entries.end() && LookAlike(*now->second, *inode)) now->second = inode;
  }
  root_->durable_entries = root_->entries;
}

}  // namespace kaiso::storage
