#include "model/channel.h"

namespace kaiso::storage {

void Channel::Enter(Call& call, Clock::time_point now) {
  Advance(now);
  calls_.push_back(&call);
}

Seconds Channel::TimeLeft(const Call& call, Clock::time_point now) {
  Advance(now);
  return call.share_left * WholeTime(call);
}

void Channel::Leave(const Call& call, Clock::time_point now) {
  Advance(now);
  std::erase(calls_, &call);
}

Seconds Channel::WholeTime(const Call& call) const {
  const size_t callers = calls_.size();
  const double per_byte = 1 / ValueAt(call.speeds->bytes_per_second, callers);
  const double per_page = 1 / ValueAt(call.speeds->pages_per_second, callers);
  const double latency = call.continues ? 0 : per_page - kPageBytes * per_byte;
  return Seconds(latency + static_cast<double>(call.bytes) * per_byte) * static_cast<double>(callers) * slowdown_;
}

void Channel::Advance(Clock::time_point now) {
  if (now == advanced_to_) return;
  for (Call* call : calls_) call->share_left -= (now - advanced_to_) / WholeTime(*call);
  advanced_to_ = now;
}

}  // namespace kaiso::storage
