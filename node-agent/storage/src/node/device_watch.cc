#include "node/device_watch.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <format>
#include <utility>

#include "base/aligned_buffer.h"
#include "tier/markers.h"

namespace kaiso::storage {
namespace {

using namespace std::chrono_literals;

// Waiting is counted in ticks, not by the clock, so that time when the process did not run does not count.
constexpr auto kTick = 500ms;
constexpr int kTicksUntilHung = 8;
constexpr int kFailuresUntilSick = 2;

// It goes around the writer gate and any device model, so it never queues behind the node's own work.
Status WriteProbe(System& system, const Device& device) {
  // Without its marker, the folder is not the device any more.
  const std::string marker = JoinPath(device.path, kMarkerName);
  PathInfo info;
  KAISO_RETURN_IF_ERROR(FromErrno(system.Stat(marker, &info), "find", marker));

  const std::string path = JoinPath(device.path, kProbeName);
  File file;
  int error = File::TryOpen(system, path, O_WRONLY | O_CREAT | O_DIRECT, &file);
  if (error == EINVAL) error = File::TryOpen(system, path, O_WRONLY | O_CREAT, &file);
  KAISO_RETURN_IF_ERROR(FromErrno(error, "open", path));
  AlignedBuffer memory;
  const std::span<char> page = memory.Get(kPageBytes);
  std::ranges::fill(page, '\0');
  KAISO_RETURN_IF_ERROR(file.Write(0, {page.data(), page.size()}));
  return file.Sync();
}

Status Examine(System& system, const Device& device, Volume* volume) {
  KAISO_RETURN_IF_ERROR(FromErrno(system.StatVolume(device.path, volume), "examine", device.path));
  Status written = WriteProbe(system, device);
  if (!written.IsNoSpace()) return written;
  volume->free_bytes = 0;
  return Status::OK();
}

}  // namespace

class DeviceWatch::Probe {
 public:
  Probe(DeviceWatch& watch, Device& device)
      : watch_(watch), device_(device), thread_(1s, [this](const std::stop_token&) { Run(); }) {
    thread_.Wake();
  }

  // A slow probe does not make a device hung while other syncs finish on it.
  void Tick() {
    std::scoped_lock lock(mutex_);
    const uint64_t syncs = device_.syncs;
    if (std::exchange(syncs_seen_, syncs) != syncs) silent_ticks_ = 0;
    if (under_way_ && ++silent_ticks_ == kTicksUntilHung) {
      Flag(std::format("{} hangs: no write to it has finished for {} s", device_.path, kTick * kTicksUntilHung / 1s));
    }
  }

  Volume volume() const {
    std::scoped_lock lock(mutex_);
    return volume_;
  }

 private:
  void Run() {
    std::unique_lock lock(mutex_);
    under_way_ = true;
    silent_ticks_ = 0;
    const bool was_left_out = device_.left_out();
    if (was_left_out) Flag(device_.problem());  // It may have been left out at start-up.
    std::vector<std::shared_ptr<Copy>> abandoned = std::exchange(abandoned_, {});
    lock.unlock();
    abandoned.clear();

    Volume volume;
    Status status = was_left_out ? watch_.rejoin_(device_) : Status::OK();
    if (status.ok()) status = Examine(watch_.tiers_.system(), device_, &volume);

    lock.lock();
    under_way_ = false;
    failures_ = status.ok() ? 0 : std::min(failures_ + 1, kFailuresUntilSick);
    if (failures_ == kFailuresUntilSick) Flag(MessageOf(status));
    if (!status.ok()) return;
    volume_ = volume;
    // A cache device that was left out during this probe has yet to rejoin.
    if (flagged_ && device_.left_out() == was_left_out) Clear();
  }

  void Flag(const std::string& problem) {
    device_.SetProblem(problem);
    if (std::exchange(flagged_, true)) return;
    const bool is_cache = device_.left_out();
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
  bool under_way_ = false;
  bool flagged_ = false;
  int silent_ticks_ = 0;
  int failures_ = 0;
  uint64_t syncs_seen_ = 0;
  Volume volume_;
  std::vector<std::shared_ptr<Copy>> abandoned_;

  Periodic thread_;
};

DeviceWatch::DeviceWatch(TierSet& tiers, std::function<Status(Device&)> rejoin, std::function<void()> rejoined)
    : tiers_(tiers), rejoin_(std::move(rejoin)), rejoined_(std::move(rejoined)) {
  for (const auto& device : tiers_.devices()) probes_.push_back(std::make_unique<Probe>(*this, *device));
  timekeeper_.emplace(kTick, [this](const std::stop_token&) {
    for (const auto& probe : probes_) probe->Tick();
  });
}

DeviceWatch::~DeviceWatch() = default;

Volume DeviceWatch::VolumeOf(const Device& device) const { return probes_[device.index]->volume(); }

}  // namespace kaiso::storage
