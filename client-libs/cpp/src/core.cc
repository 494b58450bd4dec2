#include "core.h"

#include <pthread.h>

#include <utility>

#include "kaiso/future.h"

namespace kaiso::internal {
namespace {

// Asynchronous calls do not block, so these bound what a program can pile up.
constexpr std::size_t kMostTasks = 100'000;
constexpr std::size_t kMostTaskBytes = 1 << 30;

thread_local const Core* core_of_this_thread = nullptr;

}  // namespace

bool OnClientThread() { return core_of_this_thread != nullptr; }

std::shared_ptr<Core> Core::Start(const Config& config, Certificates certificates) {
  auto core = std::make_shared<Core>(config, std::move(certificates));
  core->thread_ = std::thread([core] { core->Run(); });
  return core;
}

Core::Core(const Config& config, Certificates certificates)
    : timeout_(config.timeout),
      transport_(Transport::Create(config, std::move(certificates))),
      telemetry_(Telemetry::Create(config.root_trace_ratio, timers_)),
      cluster_(config, timers_, *transport_) {}

Core::~Core() {
  // Only a callback closed the client, and it could not wait for its own thread.
  if (thread_.joinable()) thread_.detach();
}

RouteCache& Core::RoutesOf(const std::string& keyspace) {
  const std::scoped_lock lock(mutex_);
  return keyspaces_.try_emplace(keyspace, cluster_, keyspace).first->second;
}

void Core::Submit(std::unique_ptr<Task> task) {
  std::unique_lock lock(mutex_);
  if (closed_) return lock.unlock(), task->Abort(Closed());
  if (task_count_ >= kMostTasks || task_bytes_ + task->bytes_ > kMostTaskBytes) {
    lock.unlock();
    return task->Abort(
        {.code = Code::kOverloaded,
         .message = "the client holds 100,000 calls or 1 GiB, its limit client_queue: let some end first",
         .limit = "client_queue"});
  }
  ++task_count_, task_bytes_ += task->bytes_;
  // The client's own thread looks here before it sleeps.
  if (submitted_.empty() && core_of_this_thread != this) transport_->Wake();
  submitted_.push_back(std::move(task));
}

void Core::Retire(Task& task) {
  --task_count_, task_bytes_ -= task.bytes_;
  running_.erase(task.place_);
}

void Core::Close() {
  if (const std::scoped_lock lock(mutex_); !std::exchange(closed_, true)) transport_->Wake();
  if (core_of_this_thread != this) std::call_once(joined_, [this] { thread_.join(); });
}

void Core::Run() {
  core_of_this_thread = this;
  pthread_setname_np(pthread_self(), "kaiso");
  while (StartSubmitted()) {
    const std::optional<Clock::time_point> next_timer = timers_.RunDue();
    // Even with work to do it polls, so that calls which fail at once cannot starve the streams.
    transport_->Poll(HasSubmitted() ? kAtOnce : next_timer);
  }
  transport_.reset();
  running_.splice(running_.end(), submitted_);
  for (; !running_.empty(); running_.pop_front()) running_.front()->Abort(Closed());
  telemetry_->Flush();
}

bool Core::StartSubmitted() {
  Tasks fresh;
  {
    const std::scoped_lock lock(mutex_);
    if (closed_) return false;
    fresh.swap(submitted_);
  }
  while (!fresh.empty()) {
    const auto place = fresh.begin();
    running_.splice(running_.end(), fresh, place);
    (*place)->place_ = place;
    (*place)->Start();
  }
  return true;
}

bool Core::HasSubmitted() {
  const std::scoped_lock lock(mutex_);
  return !submitted_.empty();
}

}  // namespace kaiso::internal
