// The result of an asynchronous call.
#pragma once

#include <condition_variable>
#include <coroutine>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "kaiso/status.h"

namespace kaiso {
namespace internal {

[[gnu::visibility("default")]] bool OnClientThread();

// Where a call and its Future meet.
template <typename R>
class Rendezvous {
 public:
  // Unlike std::function, it takes callbacks that can only be moved.
  struct Callback {
    virtual ~Callback() = default;
    virtual void Run(R result) noexcept = 0;
  };

  void Set(R result) {
    std::unique_lock lock(mutex_);
    const std::unique_ptr<Callback> callback = std::move(callback_);
    if (callback) {
      lock.unlock();
      return callback->Run(std::move(result));
    }
    result_.emplace(std::move(result));
    lock.unlock();
    is_set_.notify_one();
  }

  R Wait() {
    std::unique_lock lock(mutex_);
    if (!result_ && OnClientThread()) {
      return Status{.code = Code::kInvalid,
                    .message = "a callback must not wait for a call: use Then or co_await",
                    .may_have_applied = true};
    }
    is_set_.wait(lock, [this] { return result_.has_value(); });
    return *std::move(result_);
  }

  // Takes the callback, unless the result is there already.
  bool RunWhenSet(std::unique_ptr<Callback>& callback) {
    const std::scoped_lock lock(mutex_);
    if (result_) return false;
    callback_ = std::move(callback);
    return true;
  }

 private:
  std::mutex mutex_;
  std::condition_variable is_set_;
  std::optional<R> result_;
  std::unique_ptr<Callback> callback_;
};

}  // namespace internal

// A call that is under way. R is a Result or a Status. Take it once: with Get, Then or co_await.
// A Future that is dropped leaves its call running.
//
// Threading: callbacks and resumed coroutines run on the client's thread, where all of its calls wait for
//   them. They may start calls and close the client. They must not block, and an exception ends the program.
template <typename R>
class [[nodiscard]] Future {
 public:
  explicit Future(std::shared_ptr<internal::Rendezvous<R>> rendezvous) : rendezvous_(std::move(rendezvous)) {}
  Future(Future&&) noexcept = default;
  Future& operator=(Future&&) noexcept = default;

  // Blocks until the call ends.
  R Get() { return rendezvous_->Wait(); }

  // Calls `function` with an R once the call ends. If it has ended, that happens here and now.
  template <typename Function>
  void Then(Function function) {
    auto callback = Wrap(std::move(function));
    if (!rendezvous_->RunWhenSet(callback)) callback->Run(Get());
  }

  auto operator co_await() { return Awaiter{rendezvous_}; }

 private:
  using Callback = internal::Rendezvous<R>::Callback;

  template <typename Function>
  static std::unique_ptr<Callback> Wrap(Function function) {
    struct Wrapper final : Callback {
      explicit Wrapper(Function given) : wrapped(std::move(given)) {}
      void Run(R result) noexcept override { wrapped(std::move(result)); }
      Function wrapped;
    };
    return std::make_unique<Wrapper>(std::move(function));
  }

  struct Awaiter {
    bool await_ready() const { return false; }
    bool await_suspend(std::coroutine_handle<> coroutine) {
      auto callback = Wrap([this, coroutine](R given) {
        result.emplace(std::move(given));
        coroutine.resume();
      });
      // The coroutine may be resumed, and this object gone, before RunWhenSet returns.
      const auto kept = rendezvous;
      return kept->RunWhenSet(callback);
    }
    R await_resume() { return result ? *std::move(result) : rendezvous->Wait(); }

    std::shared_ptr<internal::Rendezvous<R>> rendezvous;
    std::optional<R> result{};
  };

  std::shared_ptr<internal::Rendezvous<R>> rendezvous_;
};

}  // namespace kaiso
