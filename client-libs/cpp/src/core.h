// The client's thread, and the way in to it.
#pragma once

#include <atomic>
#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "cluster.h"
#include "kaiso/config.h"
#include "route_cache.h"
#include "session.h"
#include "telemetry.h"
#include "tls.h"

namespace kaiso::internal {

// Work that the core owns, from Submit until it asks to be retired.
class Task {
 public:
  explicit Task(std::size_t bytes) : bytes_(bytes) {}
  virtual ~Task() = default;

  virtual void Start() = 0;
  // Ends the task, which may not have started. It must not retire itself.
  virtual void Abort(Status status) = 0;

 private:
  friend class Core;
  const std::size_t bytes_;
  std::list<std::unique_ptr<Task>>::iterator place_;
};

// One thread does all routing, sending and retrying, so nothing behind this class needs a lock.
// Threading: any thread, except where a method says otherwise.
class Core {
 public:
  // The thread keeps the core alive until Close.
  static std::shared_ptr<Core> Start(const Config& config, Certificates certificates);
  Core(const Config& config, Certificates certificates);
  ~Core();

  Clock::time_point DeadlineFor(Timeout timeout) const { return Clock::now() + Clamp(timeout.value_or(timeout_)); }
  Telemetry& telemetry() { return *telemetry_; }
  RouteCache& RoutesOf(const std::string& keyspace);
  // Aborts the task here and now if the client is closed, or holds too many.
  void Submit(std::unique_ptr<Task> task);
  void Close();

  // These belong to the client's thread.
  Cluster& cluster() { return cluster_; }
  Session& session() { return session_; }
  void Retire(Task& task);

 private:
  using Tasks = std::list<std::unique_ptr<Task>>;

  void Run();
  // Starts what has been submitted. It returns false once the client is closed.
  bool StartSubmitted();
  bool HasSubmitted();

  const std::chrono::milliseconds timeout_;
  Timers timers_;
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<Telemetry> telemetry_;
  Cluster cluster_;
  Session session_;
  Tasks running_;
  // Of all tasks, submitted or running.
  std::atomic<std::size_t> task_count_ = 0;
  std::atomic<std::size_t> task_bytes_ = 0;

  std::mutex mutex_;
  std::map<std::string, RouteCache> keyspaces_;
  Tasks submitted_;
  bool closed_ = false;

  std::thread thread_;
  std::once_flag joined_;
};

}  // namespace kaiso::internal
