#include "node/device_watch.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <condition_variable>
#include <format>
#include <fstream>
#include <iterator>
#include <utility>

#include "base/aligned_buffer.h"
#include "plan/slowness.h"
#include "tier/block_cache.h"
#include "tier/membership.h"

namespace kaiso::storage {
namespace {

using namespace std::chrono_literals;

// Waiting is counted in ticks, not by the clock, so that time when the process did not run does not count.
constexpr auto kTick = 500ms;
constexpr int kTicksUntilHung = 8;
constexpr int kFailuresUntilSick = 2;

// The clock, less the time that this thread has spent waiting for a processor.
Seconds TimeNotStarved() {
  int64_t running_ns = 0;
  int64_t waiting_ns = 0;
  std::ifstream statistics("/proc/thread-self/schedstat");
  const Clock::time_point now = Clock::now();
  statistics >> running_ns >> waiting_ns;
  return now.time_since_epoch() - std::chrono::nanoseconds(waiting_ns);
}

// It goes around the writer gate and any device model, so it never queues behind the node's own work.
Status WriteProbe(System& system, const Device& device, Seconds* took) {
  // Without its marker, the folder is not the device any more.
  const std::string marker = JoinPath(device.path, kMarkerName);
  PathInfo info;
  KAISO_RETURN_IF_ERROR(FromErrno(system.Stat(marker, &info), "find", marker));

  const std::string path = JoinPath(device.path, kProbeName);
  File file;
  int error = File::TryOpen(system, path, O_RDWR | O_CREAT | O_DIRECT, &file);
  if (error == EINVAL) error = File::TryOpen(system, path, O_RDWR | O_CREAT, &file);
  KAISO_RETURN_IF_ERROR(FromErrno(error, "open", path));
  AlignedBuffer memory;
  const std::span<char> page = memory.Get(kPageBytes);
  std::ranges::fill(page, '\0');
  const Seconds start = TimeNotStarved();
  KAISO_RETURN_IF_ERROR(file.Write(0, {page.data(), page.size()}));
  KAISO_RETURN_IF_ERROR(file.Sync());
  KAISO_RETURN_IF_ERROR(file.Read(0, page));
  *took = TimeNotStarved() - start;
  return Status::OK();
}

Status Examine(System& system, const Device& device, Volume* volume, Seconds* took) {
  KAISO_RETURN_IF_ERROR(FromErrno(system.StatVolume(device.path, volume), "examine", device.path));
  Status written = WriteProbe(system, device, took);
  if (!written.IsNoSpace()) return written;
  volume->free_bytes = 0;
  return Status::OK();
}

}  // namespace

class DeviceWatch::Probe {
 public:
  Probe(DeviceWatch& watch, Device& device)
      : watch_(watch), device_(device), thread_(watch.interval_, [this](const std::stop_token&) { Run(); }) {
    thread_.Wake();
  }

  // A slow probe does not make a device hung while other syncs finish on it.
  void Tick() {
    std::scoped_lock lock(mutex_);
    const uint64_t syncs = device_.syncs;
    if (std::exchange(syncs_seen_, syncs) != syncs) silent_ticks_ = 0;
    if (under_way_ && ++silent_ticks_ == kTicksUntilHung) {
      Flag(std::format("{} hangs: no write to it has finished for {} s", device_.path, kTick * kTicksUntilHung / 1s));
      ended_or_hung_.notify_all();
    }
  }

  // For a removed device. Waits for the probe under way, and drops the device's lock. False if the probe hangs: then
  // its own thread drops the lock once it can.
  bool Retire() {
    std::unique_lock lock(mutex_);
    ended_or_hung_.wait(lock, [this] { return !under_way_ || silent_ticks_ >= kTicksUntilHung; });
    parked_ = under_way_;
    if (parked_) return false;
    lock.unlock();
    device_.lock = File();
    return true;
  }

 private:
  void Run() {
    std::unique_lock lock(mutex_);
    if (device_.standing >= Standing::kFailed) {
      device_.failed_probes = 0;
      return;
    }
    under_way_ = true;
    silent_ticks_ = 0;
    const bool was_left_out = IsLeftOutCache();
    if (was_left_out) Flag(device_.problem());  // It may have been left out at start-up.
    std::vector<std::shared_ptr<Copy>> abandoned = std::exchange(abandoned_, {});
    lock.unlock();
    abandoned.clear();

    Finding finding;
    Status status = was_left_out ? watch_.rejoin_(device_) : Status::OK();
    if (status.ok()) status = Examine(watch_.tiers_.system(), device_, &finding.volume, &finding.took);
    if (status.ok()) Judge(finding);

    lock.lock();
    under_way_ = false;
    ended_or_hung_.notify_all();
    if (parked_) {
      abandoned.swap(abandoned_);
      lock.unlock();
      device_.lock = File();
      return;
    }
    device_.failed_probes = status.ok() ? 0 : device_.failed_probes + 1;
    if (device_.failed_probes >= kFailuresUntilSick) Flag(MessageOf(status));
    if (!status.ok()) return;
    // A cache device that was left out during this probe has yet to rejoin.
    if (flagged_ && IsLeftOutCache() == was_left_out && !device_.gone()) Clear();
  }

  bool IsLeftOutCache() const { return device_.tier.role == TierRole::kCache && device_.left_out(); }

  void Judge(const Finding& finding) {
    const Clock::time_point now = Clock::now();
    const Seconds elapsed = now - std::exchange(judged_at_, now);
    const auto rate = [&](const std::atomic<uint64_t>& counter, double& before) {
      const auto total = static_cast<double>(counter.load());
      return (total - std::exchange(before, total)) / elapsed.count();
    };
    const Traffic traffic{rate(device_.reads, totals_.reads), rate(device_.syncs, totals_.syncs),
                          rate(device_.background_read_bytes, totals_.read_bytes),
                          rate(device_.written_bytes, totals_.written_bytes)};
    const Seconds elsewhere = watch_.NoteAndCompare(device_, finding);
    const std::optional<DeviceProfile> profile = watch_.profiles_.Of(device_);
    if (!profile || watch_.profiles_.IsMeasuring(device_)) return;
    const bool slow = slowness_.Observe({finding.took, elsewhere, traffic}, *profile);
    if (device_.slow.exchange(slow) == slow) return;
    watch_.tiers_.events().Add(slow ? Severity::kWarning : Severity::kInfo,
                               slow ? std::format("{} is far slower than its profile: a page takes {:.0f} ms",
                                                  device_.path, finding.took / 1ms)
                                    : device_.path + " is as fast as its profile again");
  }

  void Flag(const std::string& problem) {
    device_.SetProblem(problem);
    if (std::exchange(flagged_, true)) return;
    const bool is_cache = IsLeftOutCache();
    if (is_cache) AbandonCopies();
    watch_.tiers_.events().Add(
        is_cache ? Severity::kWarning : Severity::kError,
        std::format("a device of tier \"{}\" is {}: {}", device_.tier.name, is_cache ? "left out" : "sick", problem));
  }

  // Reads must leave the device now, but closing its files may hang, so that is left to the next probe.
  void AbandonCopies() {
    Tables& tables = watch_.tiers_.tables();
    for (const std::shared_ptr<StoredFile>& table : tables.All()) {
      std::shared_ptr<Copy> copy = table->cached();
      if (copy != nullptr && &copy->device == &device_) abandoned_.push_back(std::move(copy));
    }
    if (BlockStore* store = tables.blocks().FindStore(device_))
      std::ranges::move(store->Abandon(), std::back_inserter(abandoned_));
    tables.Abandon(device_);
  }

  void Clear() {
    flagged_ = false;
    device_.SetProblem("");
    watch_.tiers_.events().Add(Severity::kInfo, device_.path + " works again");
    if (device_.tier.role == TierRole::kCache) watch_.rejoined_();
  }

  DeviceWatch& watch_;
  Device& device_;

  mutable std::mutex mutex_;  // Never held across I/O.
  std::condition_variable ended_or_hung_;
  bool under_way_ = false;
  bool parked_ = false;
  bool flagged_ = false;
  int silent_ticks_ = 0;
  uint64_t syncs_seen_ = 0;
  std::vector<std::shared_ptr<Copy>> abandoned_;

  // Only its own thread uses these.
  Slowness slowness_;
  Traffic totals_;
  Clock::time_point judged_at_ = Clock::now();

  Periodic thread_;
};

DeviceWatch::DeviceWatch(TierSet& tiers, const Profiles& profiles, Clock::duration interval,
                         std::function<Status(Device&)> rejoin, std::function<void()> rejoined)
    : tiers_(tiers),
      profiles_(profiles),
      interval_(interval),
      rejoin_(std::move(rejoin)),
      rejoined_(std::move(rejoined)) {
  for (Device* device : tiers_.devices()) Watch(*device);
  timekeeper_.emplace(kTick, [this](const std::stop_token&) {
    std::scoped_lock lock(probes_mutex_);
    for (const auto& entry : probes_) entry.second->Tick();
  });
}

DeviceWatch::~DeviceWatch() = default;

void DeviceWatch::Watch(Device& device) {
  std::scoped_lock lock(probes_mutex_);
  probes_[&device] = std::make_unique<Probe>(*this, device);
}

// A probe that hangs cannot be joined, so it stays until the watch ends.
void DeviceWatch::Forget(const Device& device) {
  std::unique_lock lock(probes_mutex_);
  Probe& probe = *probes_.at(&device);
  lock.unlock();
  if (!probe.Retire()) return;
  lock.lock();
  const auto stopped_after_the_lock = probes_.extract(&device);
  lock.unlock();
}

// Returns the time on the quickest other device, or on one of the same file system, whose load this one shares.
Seconds DeviceWatch::NoteAndCompare(const Device& device, const Finding& finding) {
  std::scoped_lock lock(findings_mutex_);
  findings_[&device] = finding;
  std::optional<Seconds> quickest;
  Seconds alongside{0};
  for (const auto& [other, found] : findings_) {
    if (other == &device || !other->works()) continue;
    quickest = std::min(quickest.value_or(found.took), found.took);
    if (found.volume.id == finding.volume.id) alongside = std::max(alongside, found.took);
  }
  return std::max(quickest.value_or(alongside), alongside);
}

Volume DeviceWatch::VolumeOf(const Device& device) const {
  std::scoped_lock lock(findings_mutex_);
  const auto found = findings_.find(&device);
  return found == findings_.end() ? Volume() : found->second.volume;
}

}  // namespace kaiso::storage
