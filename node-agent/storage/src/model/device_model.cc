#include "model/device_model.h"

#include <sys/prctl.h>

#include <algorithm>
#include <atomic>
#include <format>
#include <mutex>
#include <thread>
#include <vector>

#include "model/channel.h"
#include "model/presets.h"
#include "model/write_charger.h"

namespace kaiso::storage {
namespace {

constexpr double kMostSlowdown = 200;

// Nobody wakes a sleeper when others leave, so a long call looks again now and then.
constexpr Seconds kShortNap{0.002};
constexpr Seconds kLongNap{0.02};
// A thread that was held up for longer does not get it all back as a burst of free calls.
constexpr Seconds kMostOversleep{0.05};

void Nap(Seconds time_left) {
  // By default the kernel may add 50 microseconds to every sleep.
  [[maybe_unused]] thread_local const int slack_set = ::prctl(PR_SET_TIMERSLACK, 1UL, 0UL, 0UL, 0UL);
  std::this_thread::sleep_for(std::min(time_left, std::clamp(time_left / 2, kShortNap, kLongNap)));
}

class SleepingModel : public DeviceModel {
 public:
  SleepingModel(const Preset& preset, double slowdown)
      : preset_(preset), slowdown_(slowdown), main_channel_(slowdown), write_channel_(slowdown) {}

  void Read(uint64_t bytes) override { ReadTogether({&bytes, 1}); }

  void ReadTogether(std::span<const uint64_t> bytes) override {
    Delay(main_channel_, preset_.reads, bytes, /*is_piece=*/false);
  }

  void Write(uint64_t bytes) override {
    const WriterMeter::Scope writing(writers_);
    Delay(preset_.one_channel ? main_channel_ : write_channel_, preset_.writes, {&bytes, 1}, bytes == kWritePieceBytes);
  }

  void SetDelays(bool on) override { delays_ = on; }
  const WriterMeter& writers() const override { return writers_; }

  std::string Describe() const override {
    const std::string model = std::format("a model of {}", preset_.name);
    return slowdown_ == 1 ? model : std::format("{}, slowed {} times", model, slowdown_);
  }

 private:
  void Delay(Channel& channel, const Speeds& speeds, std::span<const uint64_t> sizes, bool is_piece) {
    if (!delays_ || std::ranges::count(sizes, 0) == std::ssize(sizes)) return;
    thread_local Seconds overslept{0};
    const std::thread::id self = std::this_thread::get_id();

    std::unique_lock lock(mutex_);
    std::vector<Channel::Call> calls;
    for (const uint64_t bytes : sizes)
      calls.push_back({&speeds, std::max(bytes, preset_.least_bytes), is_piece && streamer_ == self});
    std::ranges::sort(calls, {}, &Channel::Call::bytes);  // The order in which they end.
    streamer_ = is_piece ? self : std::thread::id();
    Clock::time_point now = Clock::now();
    for (Channel::Call& call : calls) channel.Enter(call, now);
    for (Channel::Call& call : calls) channel.GiveHeadStart(call, overslept);
    Seconds left{0};
    for (const Channel::Call& call : calls) {
      while ((left = channel.TimeLeft(call, now)) > Seconds(0) && delays_) {
        lock.unlock();
        Nap(left);
        lock.lock();
        now = Clock::now();
      }
      channel.Leave(call, now);
    }
    overslept = std::clamp(-left, Seconds(0), kMostOversleep);
  }

  const Preset& preset_;
  const double slowdown_;
  std::atomic<bool> delays_ = true;
  WriterMeter writers_;

  std::mutex mutex_;
  Channel main_channel_;
  Channel write_channel_;
  std::thread::id streamer_;  // Whose piece of a file was the last call, if it was one.
};

}  // namespace

Status DeviceModel::Create(const std::string& preset, double slowdown, std::shared_ptr<DeviceModel>* model) {
  const Preset* found = FindPreset(preset);
  if (found == nullptr) {
    std::string names;
    for (const Preset& known : Presets()) names.append(names.empty() ? "" : ", ").append(known.name);
    return Status::InvalidArgument(std::format("unknown model preset \"{}\": use one of {}", preset, names));
  }
  if (!(slowdown >= 1 && slowdown <= kMostSlowdown)) {
    return Status::InvalidArgument(
        std::format("a model's slowdown must be from 1 to {}, not {}", kMostSlowdown, slowdown));
  }
  *model = std::make_shared<SleepingModel>(*found, slowdown);
  return Status::OK();
}

}  // namespace kaiso::storage
