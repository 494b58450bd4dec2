#include "kaiso/load.h"

#include <algorithm>
#include <deque>
#include <random>
#include <utility>

#include "kaiso/keyspace.h"
#include "limits.h"
#include "operations.h"
#include "packing.h"

namespace kaiso {
namespace {

using namespace internal;

// The size of the tables that a load makes, and of its log entries.
constexpr std::size_t kChunkBytes = 3840 << 10;
constexpr std::size_t kChunkRecords = 100'000;
// More than a record takes in a chunk beside its routing key and value.
constexpr std::size_t kRecordOverhead = 32;
constexpr std::size_t kMostParallel = 16;

// What is left of a chunk, and what shards have taken of it.
struct Chunk {
  LoadTerms terms;
  // What a routing key has before its key.
  std::size_t hash_bytes;
  std::string start;
  std::string records;
  LoadTotals totals{};
  Promise<Result<LoadTotals>> promise = std::make_shared<Rendezvous<Result<LoadTotals>>>();
};

// A chunk takes further steps if its shard has split, or a quota lets only a part through.
class ChunkStep final : public Call {
 public:
  static void Submit(const Errand& errand, Chunk chunk) {
    errand.core.Submit(std::make_unique<ChunkStep>(errand, std::move(chunk)));
  }

  ChunkStep(const Errand& errand, Chunk chunk)
      : Call(errand, EncodeIngest(chunk.terms, chunk.start, chunk.records), chunk.records.size()),
        chunk_(std::move(chunk)) {}

 private:
  std::optional<Failure> Accept(Response response) override {
    const auto [taken, present, present_bytes] = std::get<Ingested>(response);
    if (taken == 0) return MalformedReply();
    std::string_view rest = chunk_.records;
    PackedRecord last;
    std::uint64_t bytes = 0;
    for (std::uint32_t i = 0; i < taken; ++i) {
      if (rest.empty()) return MalformedReply();
      last = CutRecord(rest);
      bytes += last.routing_key.size() + last.value.size();
    }
    chunk_.totals.stored += taken - present;
    chunk_.totals.stored_bytes += bytes - present_bytes - (taken - present) * chunk_.hash_bytes;
    chunk_.totals.present += present;
    if (rest.empty()) return errand_.End(Code::kOk), chunk_.promise->Set(chunk_.totals), std::nullopt;

    chunk_.start = std::string(last.routing_key) + '\0';
    chunk_.records.erase(0, chunk_.records.size() - rest.size());
    Errand next = errand_;
    next.deadline = errand_.core.DeadlineFor(chunk_.terms.timeout);
    Submit(next, std::move(chunk_));
    return std::nullopt;
  }

  void Reject(Status status) override {
    errand_.End(status.code);
    chunk_.promise->Set(std::move(status));
  }

  Chunk chunk_;
};

}  // namespace

class internal::Loader {
 public:
  Loader(std::shared_ptr<Core> core, RouteCache& routes, const LoadOptions& options, Division division)
      : core_(std::move(core)),
        routes_(routes),
        terms_{options, division.layout.keyspace_id},
        division_(std::move(division)) {
    if (terms_.id != LoadOptions().id) return;
    std::random_device random;
    for (std::uint8_t& byte : terms_.id) byte = random();
  }

  std::string SortKey(std::string_view key) const { return division_.partitioning.RoutingKeyOf(key); }
  std::size_t hash_bytes() const { return division_.partitioning.hashed ? sizeof(std::uint64_t) : 0; }
  void Expect(std::uint64_t bytes) { terms_.expected_bytes = bytes; }
  const LoadTotals& totals() const { return totals_; }

  Status Add(const Record& record) {
    if (Status status = Check(record); !status.ok()) return status;
    std::string routing_key = SortKey(record.key);
    if (routing_key <= last_) return Invalid("the key is out of order: a load's sort keys must rise");
    const std::size_t bytes = open_.size() + routing_key.size() + record.value.size() + kRecordOverhead;
    if (EnterPartOf(routing_key) || bytes > kChunkBytes || open_records_ == kChunkRecords) Seal();
    if (!failure_.ok()) return failure_;
    AppendRecord(open_, {routing_key, record.value}, terms_.keep_versions ? record.version : 0, record.expiry);
    ++open_records_;
    last_ = std::move(routing_key);
    return {};
  }

  Result<LoadTotals> Finish() {
    Seal();
    while (!in_flight_.empty()) AwaitOldest();
    return failure_.ok() ? Result(totals_) : failure_;
  }

 private:
  static Status Check(const Record& record) {
    if (Status status = CheckKey(record.key); !status.ok()) return status;
    if (record.expiry.kind == Expiry::Kind::kAfter || record.expiry.kind == Expiry::Kind::kKeep) {
      return Invalid("a record of a load takes only Expiry::At or Expiry::Never");
    }
    return kValueBytes.Check("the value", record.value.size(), "bytes");
  }

  // Says whether the key lies in a later shard than the one before it.
  bool EnterPartOf(std::string_view routing_key) {
    const std::vector<Part>& parts = division_.layout.parts;
    const std::size_t before = part_;
    while (part_ + 1 < parts.size() && parts[part_].end <= routing_key) ++part_;
    return part_ != before;
  }

  void Seal() {
    if (open_.empty()) return;
    if (in_flight_.size() == terms_.parallel) AwaitOldest();
    if (!failure_.ok()) return;
    Chunk chunk{terms_, hash_bytes(), std::exchange(start_, last_ + '\0'), std::exchange(open_, {})};
    open_records_ = 0;
    in_flight_.emplace_back(chunk.promise);
    ChunkStep::Submit(Errand::Begin(*core_, routes_, Method::kIngest, terms_.timeout), std::move(chunk));
  }

  // The totals stop at the first failure, so that they count the first records.
  void AwaitOldest() {
    const Result<LoadTotals> done = in_flight_.front().Get();
    in_flight_.pop_front();
    if (!failure_.ok()) return;
    if (!done.ok()) {
      failure_ = done.status();
      failure_.may_have_applied = true;
      return;
    }
    totals_.stored += done->stored;
    totals_.stored_bytes += done->stored_bytes;
    totals_.present += done->present;
  }

  const std::shared_ptr<Core> core_;
  RouteCache& routes_;
  LoadTerms terms_;
  // As at the start.
  const Division division_;

  // The chunk that is being filled: the routing key that it covers from, its records, and their part.
  std::string start_;
  std::string open_;
  std::size_t open_records_ = 0;
  std::size_t part_ = 0;
  // The latest routing key.
  std::string last_;

  std::deque<Future<Result<LoadTotals>>> in_flight_;
  LoadTotals totals_;
  Status failure_;
};

Result<Load> Keyspace::NewLoad(const LoadOptions& options) const {
  if (options.parallel == 0 || options.parallel > kMostParallel) {
    return Invalid("a load's parallel is " + std::to_string(options.parallel) + ": give 1 to 16");
  }
  // Cached routes may be from before a swap, and any call brings them up to date.
  const Result<Entry> probe = Get(std::string(1, '\0'), {.timeout = options.timeout});
  if (!probe.ok() && probe.status().code != Code::kNotFound) return probe.status();
  Result<Division> division = Divide(*core_, *routes_, {}, options.timeout).Get();
  if (!division.ok()) return division.status();
  return Load(std::make_unique<Loader>(core_, *routes_, options, *std::move(division)));
}

Load::Load(std::unique_ptr<Loader> loader) : loader_(std::move(loader)) {}
Load::Load(Load&&) noexcept = default;
Load& Load::operator=(Load&&) noexcept = default;
Load::~Load() = default;

std::string Load::SortKey(std::string_view key) const { return loader_->SortKey(key); }

std::string_view Load::KeyOf(std::string_view sort_key) const {
  return sort_key.substr(std::min(loader_->hash_bytes(), sort_key.size()));
}

void Load::Expect(std::uint64_t bytes) { loader_->Expect(bytes); }
Status Load::Add(const Record& record) { return loader_->Add(record); }
Result<LoadTotals> Load::Finish() { return loader_->Finish(); }
LoadTotals Load::totals() const { return loader_->totals(); }

}  // namespace kaiso
