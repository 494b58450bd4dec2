#include "kaiso/keyspace.h"

#include <algorithm>

#include "limits.h"
#include "operations.h"

namespace kaiso {
namespace {

using namespace internal;

Status CheckWrite(const WriteView& write) {
  if (Status status = CheckKey(write.key); !status.ok()) return status;
  if (write.kind == Write::Kind::kDelete && write.expiry.kind != Expiry::Kind::kDefault) {
    return Invalid("a delete takes no expiry");
  }
  return kValueBytes.Check("the value", write.value.size(), "bytes");
}

Status CheckRange(const Range& range) {
  return kBoundBytes.Check("a bound of the range",
                           std::max({range.start.size(), range.end.size(), range.prefix.size()}), "bytes");
}

// Checks the writes of a batch, or the keys of a MultiGet.
Status CheckAll(const auto& items, auto check, auto bytes_of) {
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (Status status = check(items[i]); !status.ok()) {
      status.batch_index = i;
      status.message = "at index " + std::to_string(i) + ": " + status.message;
      return status;
    }
    bytes += bytes_of(items[i]);
  }
  if (Status status = kBatchKeys.Check("the call", items.size(), "keys"); !status.ok()) return status;
  return kBatchBytes.Check("the call", bytes, "bytes of keys and values");
}

// Gives `start` a promise, and returns its future.
template <typename R>
Future<R> Begin(auto start) {
  const auto promise = std::make_shared<Rendezvous<R>>();
  start(promise);
  return Future<R>(promise);
}

template <typename R>
Future<R> Ready(R result) {
  return Begin<R>([&](const Promise<R>& promise) { promise->Set(std::move(result)); });
}

// A call whose response becomes its result.
template <typename R>
class SingleCall final : public Call {
 public:
  using Convert = R (*)(Response&);

  SingleCall(const Errand& errand, Request request, Convert convert, Promise<R> promise)
      : Call(errand, std::move(request)), convert_(convert), promise_(std::move(promise)) {}

 private:
  std::optional<Failure> Accept(Response response) override {
    errand_.End(Code::kOk);
    promise_->Set(convert_(response));
    return std::nullopt;
  }

  void Reject(Status status) override {
    errand_.End(status.code);
    promise_->Set(std::move(status));
  }

  const Convert convert_;
  const Promise<R> promise_;
};

template <typename R>
Future<R> Send(Core& core, RouteCache& routes, Timeout timeout, Request request, R (*convert)(Response&)) {
  return Begin<R>([&](const Promise<R>& promise) {
    const Errand errand = Errand::Begin(core, routes, request.method, timeout);
    core.Submit(std::make_unique<SingleCall<R>>(errand, std::move(request), convert, promise));
  });
}

template <typename R>
Future<R> SendWrite(Core& core, RouteCache& routes, WriteView write, const WriteOptions& options,
                    R (*convert)(Response&)) {
  write.condition = options.condition;
  write.expiry = options.expiry;
  if (Status status = CheckWrite(write); !status.ok()) return Ready<R>(std::move(status));
  return Send(core, routes, options.timeout, EncodeWrite(write), convert);
}

template <typename T>
Result<T> As(Response& response) {
  return std::get<T>(std::move(response));
}

Result<Entry> AsEntry(Response& response) {
  auto& entry = std::get<std::optional<Entry>>(response);
  return entry ? Result<Entry>(*std::move(entry)) : NotFound();
}

Result<std::uint64_t> AsVersion(Response& response) {
  const std::uint64_t version = std::get<WriteResult>(response).version;
  return version != 0 ? Result(version) : NotFound();
}

Status AsDone(Response& /*response*/) { return {}; }

}  // namespace

Future<Result<Entry>> Keyspace::GetAsync(std::string_view key, const ReadOptions& options) const {
  if (Status status = CheckKey(key); !status.ok()) return Ready<Result<Entry>>(std::move(status));
  return Send(*core_, *routes_, options.timeout, EncodeGet(key, options.max_staleness), AsEntry);
}

Future<Result<std::vector<Result<Entry>>>> Keyspace::MultiGetAsync(std::vector<std::string> keys,
                                                                   const ReadOptions& options) const {
  return Begin<Result<std::vector<Result<Entry>>>>([&](const auto& promise) {
    Status status = CheckAll(keys, CheckKey, [](const std::string& key) { return key.size(); });
    if (!status.ok()) return promise->Set(std::move(status));
    StartMultiGet(Errand::Begin(*core_, *routes_, Method::kMultiGet, options.timeout), std::move(keys),
                  options.max_staleness, promise);
  });
}

Future<Result<std::uint64_t>> Keyspace::PutAsync(std::string_view key, std::string_view value,
                                                 const WriteOptions& options) const {
  return SendWrite(*core_, *routes_, {Write::Kind::kPut, key, value}, options, AsVersion);
}

Future<Status> Keyspace::DeleteAsync(std::string_view key, const WriteOptions& options) const {
  return SendWrite(*core_, *routes_, {Write::Kind::kDelete, key}, options, AsDone);
}

Future<Result<WriteResult>> Keyspace::IncrementAsync(std::string_view key, std::int64_t delta,
                                                     const WriteOptions& options) const {
  return SendWrite(*core_, *routes_, {Write::Kind::kIncrement, key, {}, delta}, options, As<WriteResult>);
}

Future<Result<std::uint64_t>> Keyspace::TouchAsync(std::string_view key, const WriteOptions& options) const {
  return SendWrite(*core_, *routes_, {Write::Kind::kTouch, key}, options, AsVersion);
}

Future<Result<std::vector<WriteResult>>> Keyspace::BatchAsync(const std::vector<Write>& writes, Timeout timeout) const {
  using Results = std::vector<WriteResult>;
  if (writes.empty()) return Ready(Result(Results()));
  Status status = CheckAll(
      writes, [](const Write& write) { return CheckWrite(ViewOf(write)); },
      [](const Write& write) { return write.key.size() + write.value.size(); });
  if (!status.ok()) return Ready<Result<Results>>(std::move(status));
  return Send(*core_, *routes_, timeout, EncodeBatch(writes), As<Results>);
}

Future<Status> Keyspace::DeleteRangeAsync(const Range& range, Timeout timeout) const {
  if (range.start.empty() && range.end.empty() && range.prefix.empty()) {
    return Ready(Invalid("the range has no bound: use DeleteAll to delete every key"));
  }
  if (Status status = CheckRange(range); !status.ok()) return Ready(std::move(status));
  return Begin<Status>([&](const auto& promise) { StartDeleteRange(*core_, *routes_, range, timeout, promise); });
}

Future<Status> Keyspace::DeleteAllAsync(Timeout timeout) const {
  return Begin<Status>([&](const auto& promise) { StartDeleteRange(*core_, *routes_, {}, timeout, promise); });
}

Future<Result<Page>> Keyspace::ScanPageAsync(const Range& range, const ScanOptions& options) const {
  Status status = CheckRange(range);
  if (status.ok()) status = kPageBytes.Check("the page", options.page_bytes, "bytes");
  Result<Request> request = status.ok() ? EncodeScan(range, options) : status;
  if (!request.ok()) return Ready<Result<Page>>(request.status());
  return Send(*core_, *routes_, options.timeout, *std::move(request), As<Page>);
}

Future<Result<Layout>> Keyspace::GetLayoutAsync(const Range& range, Timeout timeout) const {
  if (Status status = CheckRange(range); !status.ok()) return Ready<Result<Layout>>(std::move(status));
  return Begin<Result<Layout>>([&](const auto& promise) {
    Divide(*core_, *routes_, range, timeout).Then([promise](Result<Division> division) {
      promise->Set(division.ok() ? Result(std::move(division->layout)) : division.status());
    });
  });
}

Scanner Keyspace::Scan(Range range, ScanOptions options) const { return {*this, std::move(range), std::move(options)}; }

Scanner::Scanner(Keyspace keyspace, Range range, ScanOptions options)
    : keyspace_(std::move(keyspace)), range_(std::move(range)), options_(std::move(options)), began_(Clock::now()) {}

std::optional<Result<Entry>>& Scanner::Peek() {
  while (!next_ && (taken_ < page_.size() || more_pages_)) {
    if (taken_ < page_.size()) {
      next_.emplace(std::move(page_[taken_++]));
    } else if (Status status = FetchPage(); !status.ok()) {
      next_.emplace(std::move(status));
    }
  }
  return next_;
}

Status Scanner::FetchPage() {
  more_pages_ = false;
  ScanOptions options = options_;
  if (options.timeout) {
    options.timeout = std::chrono::ceil<std::chrono::milliseconds>(began_ + Clamp(*options.timeout) - Clock::now());
  }
  Result<Page> page = keyspace_.ScanPage(range_, options);
  if (!page.ok()) return page.status();
  page_ = std::move(page->entries);
  taken_ = 0;
  options_.cursor = std::move(page->cursor);
  more_pages_ = !options_.cursor.empty() && (options_.limit == 0 || options_.limit > page_.size());
  if (options_.limit > 0) options_.limit -= std::min(options_.limit, page_.size());
  return {};
}

}  // namespace kaiso
