#pragma once

#include <array>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace kaiso::storage {

// Who is writing, from the most urgent to the least. An import is a table or a chunk that a shard's writes wait for.
enum class Urgency : uint8_t { kLog, kFlush, kImport, kCompaction, kMigration, kCacheFill };

// Bounds the writers inside one device. A pass covers one write, not a whole file, so an
// urgent writer waits for no more than that. Logs have one place beyond the limit, and those
// that background writers leave free, so a log only ever waits for another log.
class WriterGate {
 public:
  class Pass {
   public:
    Pass(WriterGate& gate, Urgency urgency) : gate_(gate), urgency_(urgency) { gate_.Enter(urgency_); }
    Pass(const Pass&) = delete;
    ~Pass() { gate_.Leave(urgency_); }

   private:
    WriterGate& gate_;
    const Urgency urgency_;
  };

  // While one exists, writers less urgent than an import wait, for a second at most each time.
  class Rush {
   public:
    explicit Rush(WriterGate& gate) : gate_(gate) { gate_.CountRush(1); }
    Rush(const Rush&) = delete;
    ~Rush() { gate_.CountRush(-1); }

   private:
    WriterGate& gate_;
  };

  // The most background writers. 0 means no limit, for logs too.
  void SetLimit(uint32_t limit) {
    std::scoped_lock lock(mutex_);
    limit_ = limit;
    changed_.notify_all();
    room_for_log_.notify_all();
  }

  uint32_t Waiting() {
    std::scoped_lock lock(mutex_);
    return waiting_logs_ + WaitingBefore(waiting_.size());
  }

  // Inside or waiting, logs aside.
  uint32_t Present() {
    std::scoped_lock lock(mutex_);
    return inside_ + WaitingBefore(waiting_.size());
  }

 private:
  uint32_t WaitingBefore(size_t rank) const {
    uint32_t count = 0;
    for (size_t before = 0; before < rank; ++before) count += waiting_[before];
    return count;
  }

  void CountRush(int change) {
    std::scoped_lock lock(mutex_);
    rushes_ += change;
    changed_.notify_all();
  }

  void Enter(Urgency urgency) {
    std::unique_lock lock(mutex_);
    if (urgency == Urgency::kLog) {
      ++waiting_logs_;
      room_for_log_.wait(lock, [&] { return limit_ == 0 || logs_inside_ == 0 || logs_inside_ + inside_ <= limit_; });
      --waiting_logs_;
      ++logs_inside_;
      return;
    }
    if (urgency > Urgency::kImport) changed_.wait_for(lock, std::chrono::seconds(1), [&] { return rushes_ == 0; });
    const auto rank = static_cast<size_t>(urgency);
    ++waiting_[rank];
    changed_.wait(lock, [&] { return limit_ == 0 || inside_ + WaitingBefore(rank) < limit_; });
    --waiting_[rank];
    ++inside_;
  }

  void Leave(Urgency urgency) {
    std::scoped_lock lock(mutex_);
    room_for_log_.notify_one();
    if (urgency == Urgency::kLog) {
      --logs_inside_;
      return;
    }
    --inside_;
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::condition_variable room_for_log_;
  std::array<uint32_t, static_cast<size_t>(Urgency::kCacheFill) + 1> waiting_{};
  uint32_t waiting_logs_ = 0;
  uint32_t inside_ = 0;  // Background writers.
  uint32_t logs_inside_ = 0;
  uint32_t limit_ = 0;
  int rushes_ = 0;
};

}  // namespace kaiso::storage
