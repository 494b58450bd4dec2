#pragma once

#include <atomic>
#include <cerrno>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/system.h"
#include "fault/disk_image.h"

namespace kaiso::storage {

enum class Call : uint8_t {
  kOpen,
  kRead,
  kStat,
  kList,
  kMapForReading,
  // These change the disk.
  kCreate,
  kWrite,
  kAllocate,
  kTruncate,
  kSync,  // Also Persist.
  kRename,
  kLink,
  kUnlink,
  kMakeDirectory,
  kRemoveDirectory,
  kMapForWriting,
};

// Some calls. An empty field matches all.
struct Calls {
  std::set<Call> kinds;
  std::string under;
  std::string suffix;  // Of the name that the file was opened by.
  int after = 0;       // This many matching calls go through first.
};

// Runs the real drivers on real files, with faults. Syncs and direct I/O never reach the real disk.
// Threading: any thread.
class FaultSystem : public System {
 public:
  void Fail(Calls calls, int error);
  void Hang(Calls calls);
  void WaitUntilHung();
  // Ends all failures, hangs and cuts.
  void Heal();
  // Since the last Heal: whether a rule of Fail has applied, and whether a cut or a single failure has come.
  bool struck() const { return struck_; }
  bool interrupted() const { return interrupted_; }

  // Set these before any I/O.
  std::optional<std::string> refuse_direct_io_under;
  bool refuse_io_uring = false;
  bool is_pmem = false;
  std::atomic<uint64_t> most_free_bytes = UINT64_MAX;  // This one may change at any time.
  // Runs after each change to the disk, while no other is under way.
  std::function<void(Call, const std::string& path)> on_change;

  // Needed for Reboot. No file may be open.
  DiskImage& TrackDurability(const std::string& root);
  // Stops every call for good, so that the image can be used while files are open.
  void Freeze();
  // Lets this many more changes through, and fails all later ones. Heal then stands for a killed process.
  void CutPowerAfter(int changes);
  // Lets this many more calls through, reads too, and fails only the next.
  void FailOnceAfter(int calls, int error);
  // Heals, and leaves the files as a power cut could have. No file may be open.
  void Reboot(uint64_t seed);

  int Open(const std::string& path, int flags, int* fd) override;
  void Close(int fd) override;
  int Read(int fd, uint64_t offset, std::span<char> buffer, size_t* got) override;
  void ReadMany(std::span<RawRead> reads) override;
  int Write(int fd, uint64_t offset, std::string_view data) override;
  int Allocate(int fd, uint64_t offset, uint64_t size, bool extend) override;
  int Truncate(int fd, uint64_t size) override;
  int Sync(int fd) override;
  int Stat(const std::string& path, PathInfo* info) override;
  int StatVolume(const std::string& path, Volume* volume) override;
  int List(const std::string& directory, std::vector<std::string>* names) override;
  int Rename(const std::string& from, const std::string& to) override;
  int Link(const std::string& from, const std::string& to) override;
  int Unlink(const std::string& path) override;
  int MakeDirectory(const std::string& path) override;
  int RemoveDirectory(const std::string& path) override;
  int MapForReading(int fd, size_t size, Mapping* mapping) override;
  int MapForWriting(const std::string& path, size_t next_offset, Mapping* mapping) override;
  void Unmap(const Mapping& mapping) override;
  void Store(const Mapping& mapping, size_t offset, std::string_view data) override;
  int Persist(const Mapping& mapping, size_t offset, size_t size) override;

 protected:
  struct OpenFile {
    std::string path;
    DiskImage::Handle inode;
  };

  OpenFile FileOf(int fd) const;

 private:
  struct Rule {
    Calls calls;
    int error;  // 0 hangs.
  };

  OpenFile FileOf(const Mapping& mapping) const;
  int Admit(Call call, const std::string& path);
  // Makes the call unless a fault stops it. If it works and durability is tracked, `record` follows.
  int Change(Call call, const std::string& path, const std::function<int()>& make, const std::function<void()>& record);

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Rule> rules_;
  std::optional<int> calls_until_failure_;
  int single_error_ = 0;
  int hung_ = 0;
  uint64_t healings_ = 0;
  std::atomic<bool> struck_ = false;
  std::atomic<bool> interrupted_ = false;
  std::map<int, OpenFile> files_;
  std::map<const char*, OpenFile> mappings_;

  std::mutex disk_mutex_;  // Taken before mutex_.
  std::optional<int> changes_until_cut_;
  std::string root_;
  std::optional<DiskImage> image_;
};

}  // namespace kaiso::storage
