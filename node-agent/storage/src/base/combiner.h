#pragma once

#include <semaphore.h>

#include <cstddef>
#include <deque>
#include <mutex>
#include <span>
#include <vector>

namespace kaiso::storage {

// Lets a few callers at a time serve the requests of all who arrive meanwhile. A lone caller never waits.
// Threading: any thread.
template <typename Request>
class Combiner {
 public:
  Combiner(size_t most_leaders, size_t most_requests) : free_leads_(most_leaders), most_requests_(most_requests) {}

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
    Lead lead{*this};
    std::vector<Request*> requests{&request};
    for (; !waiting_.empty() && requests.size() < most_requests_; waiting_.pop_front()) {
      requests.push_back(&waiting_.front()->request);
      lead.followers.push_back(waiting_.front());
    }
    lock.unlock();
    serve(std::span<Request* const>(requests));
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
    std::vector<Caller*> followers;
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
  std::deque<Caller*> waiting_;
};

}  // namespace kaiso::storage
