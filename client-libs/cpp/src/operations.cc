#include "operations.h"

#include <map>
#include <numeric>
#include <utility>

namespace kaiso::internal {
namespace {

// A MultiGet under way, which its parts share.
struct Gathering {
  std::vector<std::string> keys;
  std::chrono::milliseconds max_staleness;
  Promise<Result<std::vector<Result<Entry>>>> promise;
  std::vector<Result<Entry>> results{keys.size(), NotFound()};
  std::size_t unsettled = keys.size();
  bool had_routes = false;
  // Of the first key that failed.
  Code code = Code::kOk;
};

// Reads some of a MultiGet's keys. It groups them anew for each attempt, since their shard may have split, and
// leaves those of other shards to further parts.
class MultiGetPart final : public Call {
 public:
  MultiGetPart(const Errand& errand, std::shared_ptr<Gathering> whole, std::vector<std::size_t> indexes,
               std::size_t bytes)
      : Call(errand, {.method = Method::kMultiGet}, bytes), whole_(std::move(whole)), indexes_(std::move(indexes)) {}

 private:
  bool Prepare(RouteTable& table) override {
    whole_->had_routes = true;
    if (indexes_.empty()) return Deliver(), false;
    std::map<const Shard*, std::vector<std::size_t>> by_shard;
    for (const std::size_t i : indexes_) by_shard[table.ShardAt({.key = whole_->keys[i]})].push_back(i);
    indexes_ = std::move(by_shard.extract(by_shard.begin()).mapped());
    for (auto& [shard, indexes] : by_shard) {
      errand_.core.Submit(std::make_unique<MultiGetPart>(errand_, whole_, std::move(indexes), 0));
    }
    std::vector<std::string_view> keys;
    for (const std::size_t i : indexes_) keys.emplace_back(whole_->keys[i]);
    request_ = EncodeMultiGet(keys, whole_->max_staleness);
    return true;
  }

  std::optional<Failure> Accept(Response response) override {
    auto& results = std::get<std::vector<KeyResult>>(response);
    if (results.size() != indexes_.size()) return MalformedReply();
    std::optional<Failure> retried;
    const std::vector<std::size_t> asked = std::exchange(indexes_, {});
    for (std::size_t n = 0; n < asked.size(); ++n) {
      if (auto* entry = std::get_if<std::optional<Entry>>(&results[n])) {
        Settle(asked[n], *entry ? Result<Entry>(std::move(**entry)) : NotFound());
      } else if (const auto& failure = std::get<Failure>(results[n]); failure.retry == Retry::kNever) {
        Settle(asked[n], failure.WithOutcome(false).status);
      } else {
        indexes_.push_back(asked[n]);
        retried = failure;
      }
    }
    return retried;
  }

  void Reject(Status status) override {
    if (!whole_->had_routes) {
      errand_.End(status.code);
      return whole_->promise->Set(std::move(status));
    }
    for (const std::size_t i : indexes_) Settle(i, status);
  }

  void Settle(std::size_t index, Result<Entry> result) {
    if (whole_->code == Code::kOk && result.status().code != Code::kNotFound) whole_->code = result.status().code;
    whole_->results[index] = std::move(result);
    if (--whole_->unsettled == 0) Deliver();
  }

  void Deliver() {
    errand_.End(whole_->code);
    whole_->promise->Set(std::move(whole_->results));
  }

  const std::shared_ptr<Gathering> whole_;
  std::vector<std::size_t> indexes_;
};

// Deletes one shard's part of a range, and then starts the next step.
class DeleteRangeStep final : public Call {
 public:
  struct Whole {
    Range range;
    bool has_own_deadline;
    Promise<Status> promise;
  };

  static void Submit(const Errand& errand, Whole whole, std::string_view cursor) {
    Result<Request> request = EncodeDeleteRange(whole.range, cursor);
    if (!request.ok()) return errand.End(Code::kUnsupported), whole.promise->Set(MalformedReply().status);
    errand.core.Submit(std::make_unique<DeleteRangeStep>(errand, *std::move(request), std::move(whole)));
  }

  DeleteRangeStep(const Errand& errand, Request request, Whole whole)
      : Call(errand, std::move(request)), whole_(std::move(whole)) {}

 private:
  std::optional<Failure> Accept(Response response) override {
    if (const std::string& cursor = std::get<Page>(response).cursor; cursor.empty()) {
      errand_.End(Code::kOk);
      whole_.promise->Set({});
    } else {
      const auto deadline = whole_.has_own_deadline ? errand_.deadline : errand_.core.DeadlineFor({});
      Submit({errand_.core, errand_.routes, deadline, errand_.watch}, whole_, cursor);
    }
    return std::nullopt;
  }

  void Reject(Status status) override {
    const bool follows_a_step = request_.position.kind == Position::Kind::kRoutingKey;
    status.may_have_applied |= follows_a_step;
    errand_.End(status.code);
    whole_.promise->Set(std::move(status));
  }

  const Whole whole_;
};

// Ends as soon as it has routes.
class Divider final : public Call {
 public:
  Divider(const Errand& errand, const Range& range, Promise<Result<Division>> promise)
      : Call(errand, {.method = Method::kScan, .position = Position::Of(range, false)}), promise_(std::move(promise)) {}

 private:
  bool Prepare(RouteTable& table) override { return promise_->Set(table.Divide(request_.position)), false; }
  std::optional<Failure> Accept(Response /*response*/) override { return MalformedReply(); }
  void Reject(Status status) override { promise_->Set(std::move(status)); }

  const Promise<Result<Division>> promise_;
};

}  // namespace

void StartMultiGet(const Errand& errand, std::vector<std::string> keys, std::chrono::milliseconds max_staleness,
                   Promise<Result<std::vector<Result<Entry>>>> promise) {
  std::vector<std::size_t> indexes(keys.size());
  std::iota(indexes.begin(), indexes.end(), 0);
  std::size_t bytes = 0;
  for (const std::string& key : keys) bytes += key.size();
  auto whole = std::make_shared<Gathering>(Gathering{std::move(keys), max_staleness, std::move(promise)});
  errand.core.Submit(std::make_unique<MultiGetPart>(errand, std::move(whole), std::move(indexes), bytes));
}

void StartDeleteRange(Core& core, RouteCache& routes, const Range& range, Timeout timeout, Promise<Status> promise) {
  DeleteRangeStep::Submit(Errand::Begin(core, routes, Method::kDeleteRange, timeout),
                          {range, timeout.has_value(), std::move(promise)}, {});
}

Future<Result<Division>> Divide(Core& core, RouteCache& routes, const Range& range, Timeout timeout) {
  const auto promise = std::make_shared<Rendezvous<Result<Division>>>();
  core.Submit(std::make_unique<Divider>(Errand{core, routes, core.DeadlineFor(timeout)}, range, promise));
  return Future(promise);
}

}  // namespace kaiso::internal
