#include "lane.h"

#include <utility>
#include <vector>

#include "limits.h"

namespace kaiso::internal {
namespace {

using namespace std::chrono_literals;

// The size at which a message takes no further call.
constexpr std::size_t kPackBytes = 256 << 10;
// Spaces out connections to an agent that is down, however many calls want it.
constexpr auto kRedialGap = 20ms;
constexpr auto kTick = 100ms;

}  // namespace

Lane::Lane(Timers& timers, Transport& transport, std::string endpoint, Health& health, std::size_t max_in_flight)
    : transport_(transport),
      endpoint_(std::move(endpoint)),
      health_(health),
      max_in_flight_(max_in_flight),
      flush_(timers, [this] { Flush(); }),
      tick_(timers, [this] { Tick(); }) {}

std::uint64_t Lane::Enqueue(Attempt& attempt) {
  unsent_.emplace_hint(unsent_.end(), ++last_id_, &attempt);
  // Timers run once the thread has taken in all new calls, so those share the message.
  if (!flush_.is_set()) flush_.Set(kAtOnce);
  if (!tick_.is_set()) {
    heard_at_last_tick_ = health_.heard, silent_ticks_ = 0;
    tick_.SetAfter(kTick);
  }
  return last_id_;
}

bool Lane::Withdraw(std::uint64_t id) {
  if (unsent_.erase(id) > 0) return false;
  flush_.Set(kAtOnce);
  return sent_.erase(id) > 0;
}

void Lane::Flush() {
  if (unsent_.empty()) return;
  if (!has_stream_) return Connect();
  if (!writable_ || sent_.size() >= max_in_flight_) return;
  std::string pack;
  const auto now = Clock::now();
  for (std::size_t room = std::min(max_in_flight_ - sent_.size(), kPackCalls);
       room > 0 && !unsent_.empty() && pack.size() < kPackBytes; --room) {
    const auto [id, attempt] = *sent_.insert(sent_.end(), unsent_.extract(unsent_.begin()));
    attempt->AppendTo(pack, id, now);
  }
  std::exchange(writable_, nullptr)->Write(pack, false);
}

void Lane::Connect() {
  if (Clock::now() < next_dial_) return flush_.Set(next_dial_);
  has_stream_ = true;
  next_dial_ = Clock::now() + kRedialGap;
  transport_.Open(endpoint_, "/kaiso.v1.KeyValueService/Pack", std::nullopt,
                  {.writable = [this](Stream& stream) { writable_ = &stream, flush_.Set(kAtOnce); },
                   .received = [this](Stream& stream, std::string_view message) { Receive(stream, message); },
                   .ended = [this](const Ending& ending) { End(ending.failure); }});
}

void Lane::Receive(Stream& stream, std::string_view message) {
  ++health_.heard;
  health_.suspect = false;
  std::optional<std::vector<Reply>> replies = DecodePack(message);
  if (!replies) return stream.Cancel();
  for (Reply& reply : *replies) {
    const auto claimed = sent_.extract(reply.id);
    if (!claimed) continue;  // Its caller has given up.
    if (const auto* failure = std::get_if<Failure>(&reply.outcome)) {
      claimed.mapped()->Failed(*failure);
    } else {
      claimed.mapped()->Succeeded(reply.method, std::get<Response>(std::move(reply.outcome)));
    }
  }
  flush_.Set(kAtOnce);
}

void Lane::End(const Failure& failure) {
  has_stream_ = false, writable_ = nullptr;
  health_.suspect = true;
  const auto sent = std::exchange(sent_, {});
  const auto unsent = std::exchange(unsent_, {});
  for (const auto& [id, attempt] : sent) attempt->Failed(failure);
  for (const auto& [id, attempt] : unsent) attempt->Failed(failure.WithOutcome(false));
}

void Lane::Tick() {
  if (sent_.empty() && unsent_.empty()) return;
  tick_.SetAfter(kTick);
  silent_ticks_ = std::exchange(heard_at_last_tick_, health_.heard) == health_.heard ? silent_ticks_ + 1 : 0;
  const bool silent = silent_ticks_ >= kPatienceTicks;
  if (silent) health_.suspect = true;
  std::vector<std::pair<std::uint64_t, Attempt*>> leaving;
  for (const auto* attempts : {&sent_, &unsent_}) {
    for (const auto& [id, attempt] : *attempts) {
      if (attempt->ShouldLeave(silent ? silent_ticks_ : 0)) leaving.emplace_back(id, attempt);
    }
  }
  for (const auto& [id, attempt] : leaving) {
    attempt->Failed(Unreachable("no answer from " + endpoint_).WithOutcome(Withdraw(id)));
  }
}

}  // namespace kaiso::internal
