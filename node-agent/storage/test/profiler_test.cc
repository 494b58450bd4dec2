#include "profile/profiler.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <functional>
#include <mutex>
#include <thread>

#include "driver/pmem_driver.h"
#include "driver/posix_driver.h"
#include "model/device_model.h"
#include "model/presets.h"
#include "scratch_folder.h"

namespace kaiso::storage {
namespace {

// In memory, so that a model's delays are all that there is to measure.
constexpr const char* kMemory = "/dev/shm";

DeviceProfile MeasureModel(const std::string& preset, double slowdown) {
  const ScratchFolder folder(kMemory);
  std::shared_ptr<DeviceModel> model;
  EXPECT_TRUE(DeviceModel::Create(preset, slowdown, &model).ok());
  const auto driver = NewModelDriver(NewPosixDriver(System::Real(), /*direct=*/false), model);
  DeviceProfile profile;
  const Status status = MeasureDevice(System::Real(), *driver, folder.path(), 4 * kMiB, {}, &profile);
  EXPECT_TRUE(status.ok()) << status.ToString();
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
  return profile;
}

// Keeps the faster of each pair of points, and says whether all have come near the model's figures.
bool KeepFaster(std::vector<ProfilePoint>& kept, const std::vector<ProfilePoint>& others, const Speeds& speeds,
                double slowdown) {
  bool near = true;
  for (size_t level = 0; level < std::min(kept.size(), others.size()); ++level) {
    if (others[level].ops_per_second > kept[level].ops_per_second) kept[level] = others[level];
    near &= kept[level].ops_per_second > 0.85 * speeds.pages_per_second[level] / slowdown;
  }
  return near;
}

void ExpectCurve(const std::vector<ProfilePoint>& measured, const Speeds& speeds, double slowdown) {
  ASSERT_EQ(measured.size(), speeds.pages_per_second.size());
  for (size_t level = 0; level < measured.size(); ++level) {
    const ProfilePoint& point = measured[level];
    SCOPED_TRACE(point.concurrency);
    const double expected = speeds.pages_per_second[level] / slowdown;
    EXPECT_EQ(point.concurrency, 1U << level);
    EXPECT_LT(point.ops_per_second, 1.25 * expected);
    EXPECT_GT(point.ops_per_second, 0.6 * expected);
    const double expected_micros = 1e6 * point.concurrency / expected;
    EXPECT_GT(point.mean_latency_micros, expected_micros / 3);
    EXPECT_LT(point.mean_latency_micros, expected_micros * 3);
    EXPECT_GT(point.p99_latency_micros, point.mean_latency_micros / 2);
  }
}

// Other work on the machine slows rounds down, so a profile with a low point is measured again.
DeviceProfile ExpectPreset(const std::string& name, double slowdown) {
  const Preset& preset = *FindPreset(name);
  DeviceProfile best;
  for (int attempt = 0; attempt < 5; ++attempt) {
    const DeviceProfile profile = MeasureModel(name, slowdown);
    if (attempt == 0) best = profile;
    const bool reads_near = KeepFaster(best.reads, profile.reads, preset.reads, slowdown);
    if (KeepFaster(best.writes, profile.writes, preset.writes, slowdown) && reads_near) break;
  }
  ExpectCurve(best.reads, preset.reads, slowdown);
  ExpectCurve(best.writes, preset.writes, slowdown);
  return best;
}

TEST(Profiler, RecoversPmemAndItsPeakAtFourWriters) {
  const DeviceProfile profile = ExpectPreset("pmem", 200);
  EXPECT_EQ(profile.source, "measured");
  EXPECT_GT(profile.measured_unix_seconds, 0);
  EXPECT_EQ(profile.read_bytes, kPageBytes);
  EXPECT_EQ(profile.write_bytes, kPageBytes);
  ASSERT_EQ(profile.writes.size(), 7);
  const double peak = std::ranges::max(profile.writes, {}, &ProfilePoint::ops_per_second).ops_per_second;
  EXPECT_GE(profile.writes[2].ops_per_second, 0.9 * peak);
  for (size_t level = 3; level < 7; ++level) EXPECT_LT(profile.writes[level].ops_per_second, 0.9 * peak);
  EXPECT_LT(profile.writes.back().ops_per_second, 0.6 * peak);
}

TEST(Profiler, RecoversNvme) { ExpectPreset("nvme", 100); }

TEST(Profiler, RecoversSataWhoseReadersSlowItsWriter) {
  const DeviceProfile profile = ExpectPreset("sata", 40);
  EXPECT_GT(profile.stream_read_bytes_per_second, 0);
  EXPECT_GT(profile.stream_write_bytes_per_second, 0);
  EXPECT_LT(profile.stream_write_bytes_per_second, 370e6 / 40 * 1.5);
  EXPECT_GT(profile.write_speed_beside_reads, 0);
  EXPECT_LT(profile.write_speed_beside_reads, 0.9);
}

TEST(Profiler, RecoversHddAndEndsEarlyOnAVerySlowOne) {
  const std::jthread beside([] { ExpectPreset("hdd", 1); });
  const DeviceProfile profile = MeasureModel("hdd", 180);  // Three seconds a seek.
  ASSERT_EQ(profile.reads.size(), 1);
  ASSERT_EQ(profile.writes.size(), 1);
  EXPECT_NEAR(profile.reads.front().ops_per_second, 1.0 / 3, 0.1);
}

TEST(Profiler, FindsNoFallPastTheCoresInMemory) {
  const ScratchFolder folder(kMemory);
  DeviceProfile profile;
  // On a thread that is held to one core, as are the threads that it starts.
  std::jthread([&] {
    cpu_set_t core{};
    CPU_SET(::sched_getcpu(), &core);
    ASSERT_EQ(::sched_setaffinity(0, sizeof(core), &core), 0);
    ASSERT_TRUE(MeasureDevice(System::Real(), *NewPmemDriver(System::Real()), folder.path(), kMiB, {}, &profile).ok());
  }).join();
  ASSERT_EQ(profile.writes.size(), 7);
  EXPECT_EQ(profile.writes.back().ops_per_second, profile.writes.front().ops_per_second);
}

// Calls a hook after each call that can take space. The hook's result is the call's.
class WatchedSystem : public System {
 public:
  explicit WatchedSystem(std::function<int()> hook) : hook_(std::move(hook)) {}

  int Allocate(int fd, uint64_t offset, uint64_t size, bool extend) override {
    return Watch(System::Allocate(fd, offset, size, extend));
  }
  int Write(int fd, uint64_t offset, std::string_view data) override { return Watch(System::Write(fd, offset, data)); }

 private:
  int Watch(int error) {
    std::scoped_lock lock(mutex_);
    return error != 0 ? error : hook_();
  }

  std::mutex mutex_;
  const std::function<int()> hook_;
};

uint64_t BytesIn(const std::string& directory) {
  uint64_t bytes = 0;
  for (const auto& entry : std::filesystem::directory_iterator(directory)) {
    struct stat status{};
    if (::stat(entry.path().c_str(), &status) == 0) bytes += std::max(status.st_blocks * 512, status.st_size);
  }
  return bytes;
}

TEST(Profiler, StaysWithinTheLeastSpace) {
  const auto check = [](bool mapped) {
    SCOPED_TRACE(mapped ? "pmem" : "posix");
    const ScratchFolder folder(kMemory);
    uint64_t most_bytes = 0;
    WatchedSystem system([&] {
      most_bytes = std::max(most_bytes, BytesIn(folder.path()));
      return 0;
    });
    const auto driver = mapped ? NewPmemDriver(system) : NewPosixDriver(system, /*direct=*/true);
    DeviceProfile profile;
    ASSERT_TRUE(MeasureDevice(system, *driver, folder.path(), kLeastProfileBytes, {}, &profile).ok());
    EXPECT_EQ(most_bytes, kLeastProfileBytes);
    EXPECT_EQ(profile.writes.size(), 7);
    EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
    EXPECT_TRUE(MeasureDevice(system, *driver, folder.path(), kLeastProfileBytes - 1, {}, &profile).IsNoSpace());
  };
  const std::jthread beside(check, true);
  check(false);
}

// Profiles with `interrupt` as the hook from the `first` call on, and expects nothing to be left.
Status MeasureInterrupted(int first, const std::stop_token& stop, const std::function<int()>& interrupt) {
  const ScratchFolder folder(kMemory);
  int calls = 0;
  WatchedSystem system([&] { return ++calls >= first ? interrupt() : 0; });
  DeviceProfile profile;
  Status status =
      MeasureDevice(system, *NewPosixDriver(system, /*direct=*/false), folder.path(), 4 * kMiB, stop, &profile);
  EXPECT_LE(calls, first + 64) << "each writer may only finish the call that it is in";
  EXPECT_TRUE(profile.reads.empty());
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
  return status;
}

constexpr int kWhileWritingTheTable = 2;
constexpr int kAmongManyWriters = 200;

TEST(Profiler, StopsWhenAsked) {
  for (const int call : {kWhileWritingTheTable, kAmongManyWriters}) {
    std::stop_source stop;
    const auto request_stop = [&] {
      stop.request_stop();
      return 0;
    };
    EXPECT_TRUE(MeasureInterrupted(call, stop.get_token(), request_stop).IsAborted()) << call;
  }
}

TEST(Profiler, ReportsAFullDevice) {
  for (const int call : {kWhileWritingTheTable, kAmongManyWriters}) {
    EXPECT_TRUE(MeasureInterrupted(call, {}, [] { return ENOSPC; }).IsNoSpace()) << call;
  }
}

}  // namespace
}  // namespace kaiso::storage
