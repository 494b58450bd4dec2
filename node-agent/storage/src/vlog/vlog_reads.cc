#include <rocksdb/perf_level.h>
#include <rocksdb/snapshot.h>

#include <algorithm>

#include "engine/encoding.h"
#include "fs/background_reads.h"
#include "fs/read_scope.h"
#include "vlog/vlog.h"

namespace kaiso::storage {
namespace {

// Together these bound the memory of the values that are fetched at once.
constexpr size_t kMaxFetchedValues = 128;
constexpr uint64_t kMaxFetchedBytes = kMiB;

using FindFile = std::function<std::shared_ptr<ValueFile>(uint32_t number)>;

// Walks the index a stretch at a time, and fetches each stretch's values together.
class Scanner {
 public:
  Scanner(ValuePool& pool, KeyspaceActivity& keyspace, const Range& range, FindFile find, ScannedValues* scanned)
      : pool_(pool), keyspace_(keyspace), range_(range), find_(std::move(find)), scanned_(scanned) {}

  Status Run(rocksdb::Iterator& index, const Engine::ScanVisitor& visit, bool* more) {
    for (range_.reverse ? index.SeekToLast() : index.SeekToFirst(); index.Valid();) {
      KAISO_RETURN_IF_ERROR(Gather(index));
      ReadValues(pool_, keyspace_, reads_, scanned_ != nullptr ? ReadFor::kScan : ReadFor::kView,
                 Engine::Waiting::kAllowed);
      size_t visited = 0;
      bool wanted = true;
      for (auto read = reads_.begin(); wanted && visited < entries_.size(); ++visited) {
        const Entry& entry = entries_[visited];
        if (entry.logged) KAISO_RETURN_IF_ERROR(read->status);
        wanted = visit(entry.key, {entry.header, entry.logged ? read++->value() : entry.value});
      }
      if (scanned_ != nullptr) scanned_->Offer(reads_);
      *more = visited < entries_.size() || index.Valid();
      if (!wanted) break;
    }
    return FromRocksDb(index.status());
  }

 private:
  struct Entry {
    std::string key;
    ValueHeader header;
    bool logged = false;
    std::string value;
  };

  Status Gather(rocksdb::Iterator& index) {
    entries_.clear();
    reads_.clear();
    const size_t most_entries = std::clamp<size_t>(range_.most_entries, 1, kMaxFetchedValues);
    const uint64_t most_bytes = std::clamp<uint64_t>(range_.most_bytes, 1, kMaxFetchedBytes);
    entries_.reserve(most_entries);  // So that views of their keys hold.
    reads_.reserve(most_entries);
    uint64_t bytes = 0;
    for (; index.Valid() && entries_.size() < most_entries && bytes < most_bytes;
         range_.reverse ? index.Prev() : index.Next()) {
      Value stored;
      IndexEntry found;
      KAISO_RETURN_IF_ERROR(DecodeValue(index.value().ToStringView(), &stored));
      KAISO_RETURN_IF_ERROR(DecodeEntry(stored.bytes, &found));
      const bool logged = found.place && range_.parts == Parts::kWhole;
      const Entry& entry = entries_.emplace_back(std::string(index.key().ToStringView().substr(1)), stored.header,
                                                 logged, std::string(found.value));
      if (logged) reads_.emplace_back(entry.key, *found.place, find_(found.place->file));
      bytes += logged ? found.place->size : entry.key.size() + entry.value.size();
    }
    range_.most_entries = SubtractOrZero(range_.most_entries, entries_.size());
    range_.most_bytes = SubtractOrZero(range_.most_bytes, bytes);
    return Status::OK();
  }

  ValuePool& pool_;
  KeyspaceActivity& keyspace_;
  Range range_;
  const FindFile find_;
  ScannedValues* const scanned_;  // Null for a view.
  std::vector<Entry> entries_;
  std::vector<ValueRead> reads_;
};

class VlogView : public Engine::View {
 public:
  VlogView(ValuePool& pool, KeyspaceActivity& keyspace, rocksdb::DB& index, const ValueFiles& files)
      : pool_(pool), keyspace_(keyspace), index_(index) {
    const ValueFiles::Epoch epoch = files.Enter();
    snapshot_.emplace(&index);
    files_ = files.Findable();
  }

  Status Scan(const Range& range, const Engine::ScanVisitor& visit, bool* more) override {
    *more = false;
    const StoredRange stored(range);
    if (stored.start >= stored.end) return Status::OK();
    const BackgroundReads background(BackgroundReads::From::kNearest);
    rocksdb::ReadOptions options = stored.Bounds();
    options.snapshot = snapshot_->snapshot();
    options.fill_cache = false;
    const auto find = [&](uint32_t number) { return files_.contains(number) ? files_.at(number) : nullptr; };
    const std::unique_ptr<rocksdb::Iterator> index(index_.NewIterator(options));
    return Scanner(pool_, keyspace_, range, find, nullptr).Run(*index, visit, more);
  }

 private:
  ValuePool& pool_;
  KeyspaceActivity& keyspace_;
  rocksdb::DB& index_;
  std::optional<rocksdb::ManagedSnapshot> snapshot_;
  ValueFiles::Map files_;
};

}  // namespace

// Answers the keys from the cache, then from the index, and last with the values that the index refers to.
class Vlog::Lookups {
 public:
  Lookups(Vlog& vlog, std::span<const Key> keys, const GetVisitor& visit) : vlog_(vlog), keys_(keys), visit_(visit) {}
  Lookups(const Lookups&) = delete;
  ~Lookups() { vlog_.folder_->keyspace().CountGets(from_memory_, from_devices_); }

  void Run(Waiting waiting, Seeing seeing, Parts parts) {
    for (size_t index = 0; wanted_ && index < keys_.size(); ++index) TryCache(index, seeing);
    if (missed_keys_.empty() || !wanted_) return;
    const ValueFiles::Epoch epoch = vlog_.files_.Enter();
    const auto found = [&](size_t miss, const Status& status, const Value& stored) {
      IndexEntry entry;
      const Status decoded = status.ok() ? DecodeEntry(stored.bytes, &entry) : status;
      if (!entry.place || parts == Parts::kHeader)
        return Answer(misses_[miss].index, decoded, {stored.header, entry.value});
      reads_.emplace_back(missed_keys_[miss].bytes, *entry.place, vlog_.files_.Find(entry.place->file));
      misses_[miss].header = stored.header;
      readers_.push_back(miss);
      return true;
    };
    vlog_.tree_->Find(missed_keys_, waiting, std::cref(found), seeing);
    for (size_t first = 0; wanted_ && first < reads_.size();) first = FetchFrom(first, waiting);
  }

 private:
  struct Miss {
    size_t index;
    ValueCache::Keys::Ticket ticket;
    ValueHeader header;
  };

  void TryCache(size_t index, Seeing seeing) {
    const Key& key = keys_[index];
    ValueCache::Keys::Ticket ticket;
    if (key.space == KeySpace::kData && seeing == Seeing::kAll) ticket = vlog_.cached_.TicketOf(key.bytes);
    if (Value value; vlog_.cached_.Find(ticket, key.bytes, &cached_bytes_, &value)) {
      const ReadScope scope(/*may_wait=*/true, nullptr);
      Answer(index, Status::OK(), value);
      return;
    }
    missed_keys_.push_back(key);
    misses_.push_back({index, ticket});
  }

  // Returns the first read that it has left.
  size_t FetchFrom(size_t first, Waiting waiting) {
    size_t end = first;
    for (uint64_t bytes = 0; end < std::min(reads_.size(), first + kMaxFetchedValues) && bytes < kMaxFetchedBytes;
         ++end)
      bytes += reads_[end].place.size;
    ReadValues(vlog_.pool_, vlog_.folder_->keyspace(), std::span(reads_).subspan(first, end - first), ReadFor::kGet,
               waiting);
    for (size_t at = first; wanted_ && at < end; ++at) {
      const ValueRead read = std::move(reads_[at]);
      const Miss& miss = misses_[readers_[at]];
      ReadScope scope(/*may_wait=*/true, nullptr);
      if (read.tier) scope.NoteRead(*read.tier);
      const Value value = read.status.ok() ? Value{miss.header, read.value()} : Value();
      if (read.status.ok()) vlog_.cached_.Insert(miss.ticket, read.key, value);
      Answer(miss.index, read.status, value);
    }
    return end;
  }

  // It needs a ReadScope.
  bool Answer(size_t index, const Status& status, const Value& value) {
    if (keys_[index].space == KeySpace::kData && !status.IsBusy()) {
      ++(ReadScope::Current()->slowest_tier() ? from_devices_ : from_memory_);
      vlog_.collector_->CountRead();
    }
    return wanted_ = visit_(index, status, value);
  }

  Vlog& vlog_;
  const std::span<const Key> keys_;
  const GetVisitor& visit_;
  bool wanted_ = true;
  uint64_t from_memory_ = 0;
  uint64_t from_devices_ = 0;
  Arena<3072> arena_;
  std::pmr::string cached_bytes_{arena_.get()};
  std::pmr::vector<Key> missed_keys_{arena_.get()};  // These two go together, and so do the next two.
  std::pmr::vector<Miss> misses_{arena_.get()};
  std::pmr::vector<ValueRead> reads_{arena_.get()};
  std::pmr::vector<size_t> readers_{arena_.get()};
};

void Vlog::Get(std::span<const Key> keys, Waiting waiting, const GetVisitor& visit, Seeing seeing, Parts parts) {
  const WriterMeter::Sample timed(folder_->keyspace().callers);
  Lookups(*this, keys, visit).Run(waiting, seeing, parts);
}

Status Vlog::Scan(const Range& range, const ScanVisitor& visit, bool* more) {
  KeyspaceActivity& keyspace = folder_->keyspace();
  const WriterMeter::Sample timed(keyspace.callers);
  rocksdb::SetPerfLevel(rocksdb::PerfLevel::kDisable);
  *more = false;
  const StoredRange stored(range);
  if (stored.start >= stored.end) return Status::OK();
  if (range.space == KeySpace::kData) {
    keyspace.reads.fetch_add(1, std::memory_order_relaxed);
    collector_->CountRead();
  }
  const ValueFiles::Epoch epoch = files_.Enter();
  const std::unique_ptr<rocksdb::Iterator> index(db().NewIterator(stored.Bounds()));
  const auto find = [this](uint32_t number) { return files_.Find(number); };
  return Scanner(pool_, keyspace, range, find, &collector_->scanned()).Run(*index, visit, more);
}

std::unique_ptr<Engine::View> Vlog::NewView() {
  return std::make_unique<VlogView>(pool_, folder_->keyspace(), db(), files_);
}

}  // namespace kaiso::storage
