#pragma once

#include <cstdint>
#include <vector>

#include "base/units.h"
#include "model/presets.h"

namespace kaiso::storage {

// Shares a device equally among the calls in it: while there are N, each advances at an Nth of
// the device's speed with N callers. It neither sleeps nor reads a clock.
// Threading: one thread at a time, with times that never go back.
class Channel {
 public:
  struct Call {
    const Speeds* speeds;
    uint64_t bytes;
    bool continues = false;  // It carries on a transfer, so it pays no latency.
    double share_left = 1;
  };

  explicit Channel(double slowdown) : slowdown_(slowdown) {}

  // Ownership: the call stays where it is until Leave.
  void Enter(Call& call, Clock::time_point now);
  // Counts the time as spent in the channel, among the calls that are in it now.
  void GiveHeadStart(Call& call, Seconds time) const { call.share_left -= time / WholeTime(call); }
  // If nobody enters or leaves. A call keeps its share until it leaves, so this goes on below zero.
  Seconds TimeLeft(const Call& call, Clock::time_point now);
  void Leave(const Call& call, Clock::time_point now);

 private:
  Seconds WholeTime(const Call& call) const;
  void Advance(Clock::time_point now);

  const double slowdown_;
  std::vector<Call*> calls_;
  Clock::time_point advanced_to_;
};

}  // namespace kaiso::storage
