// One packed stream to an agent.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "codec.h"
#include "timer.h"
#include "transport.h"

namespace kaiso::internal {

// What the client has seen of an agent, on both of its lanes.
struct Health {
  // Counts its messages.
  std::uint64_t heard = 0;
  // Set once it is silent or out of reach, and until it answers again.
  bool suspect = false;
};

// A call, as a lane sees it. It has left the lane by the time of Succeeded or Failed.
class Attempt {
 public:
  // Adds the call to a PackRequest. From here on it may be applied.
  virtual void AppendTo(std::string& pack, std::uint64_t id, Clock::time_point now) = 0;
  virtual void Succeeded(Method method, Response response) = 0;
  virtual void Failed(const Failure& failure) = 0;
  // Asked at each tick of a wait, so that a call can leave an agent that is frozen or cut off.
  // `silent_ticks` is 0 unless the agent counts as silent.
  virtual bool ShouldLeave(int silent_ticks) = 0;

 protected:
  ~Attempt() = default;
};

// Sends whatever calls are waiting in one message, and matches replies to them.
class Lane {
 public:
  // How many ticks of 100 ms a call waits before it may leave, and an agent before it counts as silent.
  static constexpr int kPatienceTicks = 3;

  Lane(Timers& timers, Transport& transport, std::string endpoint, Health& health, std::size_t max_in_flight);

  // Returns the attempt's ID.
  std::uint64_t Enqueue(Attempt& attempt);
  // Forgets an attempt, and says whether it had been sent.
  bool Withdraw(std::uint64_t id);

 private:
  void Flush();
  void Connect();
  void Receive(Stream& stream, std::string_view message);
  void End(const Failure& failure);
  void Tick();

  Transport& transport_;
  const std::string endpoint_;
  Health& health_;
  const std::size_t max_in_flight_;

  std::uint64_t last_id_ = 0;
  std::map<std::uint64_t, Attempt*> unsent_;
  std::map<std::uint64_t, Attempt*> sent_;

  bool has_stream_ = false;
  // The stream, while it can take a message.
  Stream* writable_ = nullptr;
  Clock::time_point next_dial_;
  Timer flush_;

  Timer tick_;
  std::uint64_t heard_at_last_tick_ = 0;
  int silent_ticks_ = 0;
};

}  // namespace kaiso::internal
