#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace kaiso::storage {

// Follows the changes under a folder, and knows which of them a power cut could undo.
// Threading: one thread at a time.
class DiskImage {
 public:
  struct Inode;
  using Handle = std::shared_ptr<Inode>;

  // Whatever the folder holds now counts as durable.
  explicit DiskImage(std::string root);

  Handle Find(const std::string& path) const;  // Or null.
  Handle Create(const std::string& path, bool is_directory);
  void Link(const std::string& from, const std::string& to);
  void Rename(const std::string& from, const std::string& to);  // Within one directory.
  void Remove(const std::string& path);

  static void Write(Inode& file, uint64_t offset, std::string_view data);
  static void Resize(Inode& file, uint64_t size);
  static void Extend(Inode& file, uint64_t size);
  // On real pmem, a sync does not reach stores that are still in a processor's buffers.
  void Sync(const Handle& inode, bool is_pmem);

  void Store(const Handle& file, uint64_t offset, std::string_view data);
  void SyncRange(const Handle& file, uint64_t offset, uint64_t size);
  void DrainThisThread();

  // Replaces the folder's contents with one of the states that a power cut could leave.
  void Crash(std::mt19937_64& random) const;
  // Writes such a state into another folder, which is empty.
  void CrashInto(const std::string& folder, std::mt19937_64& random) const;

  // Hands what is unsynced to the next process. Stores count as persisted, since a dying thread drains them.
  void Save(const std::string& path);
  // Takes that over, for each subfolder that nobody has changed since.
  void Inherit(const std::string& path);

 private:
  struct PendingStore {
    Handle file;
    std::thread::id thread;
    uint64_t offset;
    uint64_t size;
  };

  void Change(const std::string& path, const Handle& inode);
  template <typename Filter>
  void PersistStores(Filter filter);

  const std::string root_path_;
  Handle root_;
  std::vector<PendingStore> stores_;
};

}  // namespace kaiso::storage
