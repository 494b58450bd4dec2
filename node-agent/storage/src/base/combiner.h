#pragma once

#include <semaphore.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "base/arena.h"

namespace kaiso::storage {

// Lets a few callers at a time serve the requests of all who arrive meanwhile. Nobody waits for a batch to fill.
// Threading: any thread.
template <typename Request>
class Combiner {
 public:
  struct Rules {
    size_t most_leaders = 1;
    size_t most_requests = 1;
    // Where serving is quicker than waking a thread, a leader should serve several rounds before it hands on.
    int most_rounds = 1;
    // A caller who finds fewer waiting first lets other threads have its processor, if any want it.
    size_t wanted_followers = 0;
  };

  explicit Combiner(Rules rules) : rules_(rules), free_leads_(rules.most_leaders) {}

  // Returns once this caller's `serve`, or another's, has had the request. It takes a std::span<Request* const>.
  template <typename Serve>
  void Run(Request& request, Serve serve) {
    Caller self(request);
    std::unique_lock lock(mutex_);
    if (!TakeLead(self, lock)) {
      lock.unlock();
      Await(self);
      if (self.state != State::kLeading) return;
      lock.lock();
    }
    Arena<1024> arena;
    Lead lead{*this, std::pmr::vector<Caller*>(arena.get())};
    std::unique_lock gathering = std::move(lock);  // After a throw, this ends before the lead, which needs the mutex.
    std::pmr::vector<Request*> requests({&request}, arena.get());
    for (int round = 1;; ++round) {
      for (; !waiting_.empty() && requests.size() < rules_.most_requests; waiting_.pop_front()) {
        requests.push_back(&waiting_.front()->request);
        lead.followers.push_back(waiting_.front());
        waiting_.front()->state = State::kFollowing;
      }
      gathering.unlock();
      if (!requests.empty()) serve(std::span<Request* const>(requests));
      if (requests.empty() || round == rules_.most_rounds) return;
      requests.clear();
      gathering.lock();
    }
  }

 private:
  // In the first two it is in `waiting_`. One that yields will look for a free lead by itself.
  enum class State : uint8_t { kYielding, kWaiting, kFollowing, kLeading };

  struct Caller {
    explicit Caller(Request& its_request) : request(its_request) { sem_init(&woken, 0, 0); }
    Caller(const Caller&) = delete;
    ~Caller() { sem_destroy(&woken); }

    Request& request;
    State state = State::kYielding;
    sem_t woken{};  // Unlike the standard library's, it may be destroyed while its waker is still returning.
  };

  // It ends also if serving throws, so a request must start out as a failure.
  struct Lead {
    ~Lead() {
      combiner.HandOn();
      for (Caller* follower : followers) sem_post(&follower->woken);
    }

    Combiner& combiner;
    std::pmr::vector<Caller*> followers;
  };

  // On false, someone will wake the caller.
  bool TakeLead(Caller& caller, std::unique_lock<std::mutex>& lock) {
    waiting_.push_back(&caller);
    if (waiting_.size() <= rules_.wanted_followers) {
      lock.unlock();
      std::this_thread::yield();
      lock.lock();
      if (caller.state == State::kFollowing) return false;
    }
    caller.state = State::kWaiting;
    if (free_leads_ == 0) return false;
    --free_leads_;
    std::erase(waiting_, &caller);
    return true;
  }

  // To sleep and be woken costs more than a quick turn does, so a caller first yields, as long as that has lately paid.
  void Await(Caller& caller) {
    constexpr int kYields = 48;
    constexpr int kMostCredit = 64;
    constexpr int kCostOfWaste = 4;
    constexpr int kSleepsBetweenTries = 16;
    const int credit = yield_credit_.load(std::memory_order_relaxed);
    const auto set_credit = [&](int to) { yield_credit_.store(to, std::memory_order_relaxed); };
    for (int yields = 0; credit >= 0 && yields < kYields; ++yields) {
      if (sem_trywait(&caller.woken) == 0) return set_credit(std::min(credit + 1, kMostCredit));
      std::this_thread::yield();
    }
    const int after_waste = credit >= kCostOfWaste ? credit - kCostOfWaste : -kSleepsBetweenTries;
    set_credit(credit < 0 ? credit + 1 : after_waste);
    while (sem_wait(&caller.woken) != 0) {
    }
  }

  void HandOn() {
    std::unique_lock lock(mutex_);
    if (waiting_.empty() || waiting_.front()->state == State::kYielding) {
      ++free_leads_;
      return;
    }
    Caller* next = waiting_.front();
    waiting_.pop_front();
    next->state = State::kLeading;
    lock.unlock();
    sem_post(&next->woken);
  }

  const Rules rules_;
  std::atomic<int> yield_credit_ = 0;
  std::mutex mutex_;
  size_t free_leads_;
  std::deque<Caller*> waiting_;
};

}  // namespace kaiso::storage
