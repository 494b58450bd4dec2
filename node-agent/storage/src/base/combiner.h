#pragma once

#include <semaphore.h>

#include <cstddef>
#include <deque>
#include <mutex>
#include <span>
#include <vector>

#include "base/arena.h"

namespace kaiso::storage {

// Lets a few callers at a time serve the requests of all who arrive meanwhile. A lone caller never waits.
// Threading: any thread.
template <typename Request>
class Combiner {
 public:
  // Where serving is quicker than waking a thread, a leader should serve several rounds before it hands on.
  Combiner(size_t most_leaders, size_t most_requests, int most_rounds = 1)
      : free_leads_(most_leaders), most_requests_(most_requests), most_rounds_(most_rounds) {}

  // Returns once this caller's `serve`, or another's, has had the request. It takes a std::span<Request* const>.
  template <typename Serve>
  void Run(Request& request, Serve serve) {
    Caller self(request);
    std::unique_lock lock(mutex_);
    if (free_leads_ > 0) {
      --free_leads_;
    } else {
      waiting_.push_back(&self);
      lock.unlock();
      self.Sleep();
      if (!self.leads) return;
      lock.lock();
    }
    Arena<1024> arena;
    Lead lead{*this, std::pmr::vector<Caller*>(arena.get())};
    std::unique_lock gathering = std::move(lock);  // After a throw, this ends before the lead, which needs the mutex.
    std::pmr::vector<Request*> requests({&request}, arena.get());
    for (int round = 1;; ++round) {
      for (; !waiting_.empty() && requests.size() < most_requests_; waiting_.pop_front()) {
        requests.push_back(&waiting_.front()->request);
        lead.followers.push_back(waiting_.front());
      }
      gathering.unlock();
      if (!requests.empty()) serve(std::span<Request* const>(requests));
      if (requests.empty() || round == most_rounds_) return;
      requests.clear();
      gathering.lock();
    }
  }

 private:
  struct Caller {
    explicit Caller(Request& its_request) : request(its_request) { sem_init(&woken, 0, 0); }
    Caller(const Caller&) = delete;
    ~Caller() { sem_destroy(&woken); }

    void Sleep() {
      while (sem_wait(&woken) != 0) {
      }
    }

    Request& request;
    bool leads = false;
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

  void HandOn() {
    std::unique_lock lock(mutex_);
    if (waiting_.empty()) {
      ++free_leads_;
      return;
    }
    Caller* next = waiting_.front();
    waiting_.pop_front();
    lock.unlock();
    next->leads = true;
    sem_post(&next->woken);
  }

  std::mutex mutex_;
  size_t free_leads_;
  const size_t most_requests_;
  const int most_rounds_;
  std::deque<Caller*> waiting_;
};

}  // namespace kaiso::storage
