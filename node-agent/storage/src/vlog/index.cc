#include "vlog/index.h"

#include <algorithm>
#include <deque>

#include "fs/background_reads.h"

namespace kaiso::storage {
namespace {

// In KeySpace::kFiles, beside the names of files. A file's size, and this time, are stored as versions.
constexpr std::string_view kGarbageKey = "garbage-since";
// A record's offset has 32 bits.
constexpr uint64_t kMaxBatchBytes = kGiB;
// Users wait for no more of the collector's writes than this at a time.
constexpr size_t kRepointedAtOnce = 256;

bool IsLogged(const Write& write) {
  return write.kind == Write::Kind::kPut && write.key.space == KeySpace::kData &&
         write.value.bytes.size() >= kLeastLoggedValue;
}

Write Listing(std::string_view key, uint64_t number) {
  return {.key = {KeySpace::kFiles, key}, .value = {.header = {.version = number}}};
}

size_t BitOf(std::string_view key) { return std::hash<std::string_view>()(key) & 0xffff; }

int64_t NowMs() {
  using std::chrono::milliseconds;
  return std::chrono::duration_cast<milliseconds>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

Status Index::Load(std::vector<std::pair<ValueFileName, uint64_t>>* listed) {
  bool sound = true;
  const auto visit = [&](std::string_view key, const Value& value) {
    if (key == kGarbageKey) {
      garbage_since_ms_ = static_cast<int64_t>(value.header.version);
    } else if (const std::optional<ValueFileName> name = ParseValueFileName(key)) {
      listed->emplace_back(*name, value.header.version);
    } else {
      sound = false;
    }
    return sound;
  };
  bool more = false;
  KAISO_RETURN_IF_ERROR(tree_.Scan({.space = KeySpace::kFiles}, visit, &more));
  return sound ? Status::OK() : Status::Corruption("the index lists something other than a buffer or a chunk");
}

uint64_t Index::LoggedBytes(std::span<const Write> writes) {
  uint64_t bytes = 0;
  for (const Write& write : writes) bytes += IsLogged(write) ? RecordBytes(write.key.bytes, write.value.bytes) : 0;
  return bytes;
}

Status Index::Apply(std::span<const Write> writes, int64_t time_ms, uint64_t buffer_bytes) {
  Request request{writes, time_ms};
  const uint64_t bytes = LoggedBytes(writes);
  if (bytes > kMaxBatchBytes) return Status::InvalidArgument("a batch has more than 1 GiB of values");
  // Only a small buffer is kept, since a host may write from hundreds of threads.
  thread_local std::string kept;
  std::string large;
  std::string& records = bytes <= 32 * kKiB ? kept : large;
  records.clear();
  records.reserve(bytes);
  for (const Write& write : writes) {
    if (IsLogged(write)) AppendRecord(write.key.bytes, write.value.bytes, &records);
  }
  request.records = records;
  writers_.Run(request, [&](std::span<Request* const> requests) {
    const Status committed = Commit(requests, std::min(buffer_bytes, kMaxBatchBytes));
    for (Request* served : requests) served->status = committed;
  });
  return request.status ? *request.status : Status::IOError("the write was abandoned");
}

Status Index::Commit(std::span<Request* const> requests, uint64_t buffer_bytes) {
  std::scoped_lock turn(turn_);
  KAISO_RETURN_IF_ERROR(RequireWrites());
  size_t count = 1;
  for (const Request* request : requests) count += request->writes.size() + 1;
  Arena<2048> arena;
  std::pmr::vector<Write> writes(arena.get());
  std::pmr::vector<std::string> bytes(arena.get());  // It never grows, so views of them hold.
  writes.reserve(count);
  bytes.reserve(count);
  uint32_t buffer = listed_buffer_;
  int64_t time_ms = 0;
  int64_t garbage_since_ms = kNever;
  Changes changes;
  for (const Request* request : requests) {
    std::shared_ptr<ValueFile> file;
    uint64_t offset = 0;
    if (!request->records.empty()) {
      KAISO_RETURN_IF_ERROR(buffers_.Append(request->records, buffer_bytes, &file, &offset));
      if (std::exchange(buffer, file->name.number) != file->name.number)
        writes.push_back(Listing(bytes.emplace_back(file->name.Text()), 0));
    }
    for (const Write& write : request->writes) {
      Note(write, &garbage_since_ms, &changes);
      writes.push_back(write);
      if (write.kind != Write::Kind::kPut) continue;
      IndexEntry entry{.value = write.value.bytes};
      if (IsLogged(write)) {
        const auto size = static_cast<uint32_t>(RecordBytes(write.key.bytes, write.value.bytes));
        entry.place = {buffer, static_cast<uint32_t>(std::exchange(offset, offset + size)), size};
      }
      writes.back().value.bytes = bytes.emplace_back(EncodeEntry(entry));
    }
    time_ms = std::max(time_ms, request->time_ms);
  }
  if (garbage_since_ms < garbage_since_ms_) writes.push_back(Listing(kGarbageKey, garbage_since_ms));
  if (logged_) KAISO_RETURN_IF_ERROR(buffers_.Sync());
  KAISO_RETURN_IF_ERROR(Store(writes, time_ms));
  listed_buffer_ = buffer;
  garbage_since_ms_ = std::min<int64_t>(garbage_since_ms_, garbage_since_ms);
  garbage_in_sweep_ms_ = std::min(garbage_in_sweep_ms_, garbage_since_ms);
  std::scoped_lock lock(changes_mutex_);
  changes_ = {changes_.logged_bytes + changes.logged_bytes, changes_.unlogged_writes + changes.unlogged_writes,
              changes_.ranges_deleted || changes.ranges_deleted};
  return Status::OK();
}

void Index::Note(const Write& write, int64_t* garbage_since_ms, Changes* changes) {
  if (write.key.space != KeySpace::kData) return;
  const bool is_range = write.kind == Write::Kind::kDeleteRange;
  if (touched_ != nullptr) is_range ? touched_->set() : touched_->set(BitOf(write.key.bytes));
  const int64_t since_ms = write.kind == Write::Kind::kPut ? write.value.header.expires_at_ms : NowMs();
  if (since_ms != 0) *garbage_since_ms = std::min(*garbage_since_ms, since_ms);

  changes->ranges_deleted |= is_range;
  if (IsLogged(write)) {
    changes->logged_bytes += RecordBytes(write.key.bytes, write.value.bytes);
  } else {
    ++changes->unlogged_writes;
  }
}

Status Index::Store(std::span<const Write> writes, int64_t time_ms) {
  Status stored = tree_.Store(writes, time_ms);
  failing_ = !stored.ok();
  return stored;
}

// Records that the index cannot refer to would take room, which only the index can free.
Status Index::RequireWrites() { return failing_ ? Store({}) : Status::OK(); }

Index::Changes Index::TakeChanges() {
  std::scoped_lock lock(changes_mutex_);
  return std::exchange(changes_, {});
}

Index::Changes Index::PeekChanges() {
  std::scoped_lock lock(changes_mutex_);
  return changes_;
}

// Looks each key up once, and gives the candidates that it refers to their headers.
Status Index::Match(std::span<Candidate> sorted, std::vector<bool>* live) {
  std::vector<Key> keys;
  std::vector<size_t> firsts;
  for (size_t at = 0; at < sorted.size(); ++at) {
    if (at > 0 && sorted[at].key == sorted[at - 1].key) continue;
    keys.push_back({.bytes = sorted[at].key});
    firsts.push_back(at);
  }
  firsts.push_back(sorted.size());
  live->assign(sorted.size(), false);
  Status failure;
  const BackgroundReads background(BackgroundReads::From::kNearest);
  tree_.Find(keys, Engine::Waiting::kAllowed, [&](size_t index, const Status& status, const Value& value) {
    if (status.IsNotFound()) return true;
    IndexEntry entry;
    failure = status.ok() ? DecodeEntry(value.bytes, &entry) : status;
    const auto same_key = sorted.subspan(firsts[index], firsts[index + 1] - firsts[index]);
    if (const auto found = std::ranges::find(same_key, entry.place, &Candidate::from); found != same_key.end()) {
      found->header = value.header;
      (*live)[&*found - sorted.data()] = true;
    }
    return failure.ok();
  });
  return failure;
}

Status Index::KeepLive(std::vector<Candidate>& candidates) {
  {
    std::scoped_lock turn(turn_);
    KAISO_RETURN_IF_ERROR(RequireWrites());
    touched_ = std::make_unique<Touched>();
  }
  std::ranges::sort(candidates, {}, &Candidate::key);
  std::vector<bool> live;
  KAISO_RETURN_IF_ERROR(Match(candidates, &live));
  size_t kept = 0;
  for (size_t at = 0; at < candidates.size(); ++at) {
    if (live[at]) candidates[kept++] = candidates[at];
  }
  candidates.resize(kept);
  return Status::OK();
}

Status Index::Repoint(std::span<const Candidate> moved) {
  for (size_t first = 0; first < moved.size(); first += kRepointedAtOnce) {
    std::vector<Write> writes;
    std::deque<std::string> entries;
    const auto add = [&](const Candidate& each) {
      const auto kind = each.to.file == 0 ? Write::Kind::kDelete : Write::Kind::kPut;
      writes.push_back({kind, {.bytes = each.key}, {each.header, entries.emplace_back(EncodeEntry({each.to}))}});
    };
    std::scoped_lock turn(turn_);
    std::vector<Candidate> in_doubt;
    for (const Candidate& each : moved.subspan(first, std::min(kRepointedAtOnce, moved.size() - first))) {
      touched_->test(BitOf(each.key)) ? in_doubt.push_back(each) : add(each);
    }
    std::vector<bool> live;
    KAISO_RETURN_IF_ERROR(Match(in_doubt, &live));
    for (size_t at = 0; at < in_doubt.size(); ++at) {
      if (live[at]) add(in_doubt[at]);
    }
    if (!writes.empty()) KAISO_RETURN_IF_ERROR(Store(writes));
  }
  std::scoped_lock turn(turn_);
  touched_.reset();
  return Status::OK();
}

Status Index::List(const ValueFile& chunk) {
  const std::string name = chunk.name.Text();
  const Write listing = Listing(name, chunk.whole_bytes);
  std::scoped_lock turn(turn_);
  return Store({&listing, 1});
}

Status Index::Unlist(std::span<const std::shared_ptr<ValueFile>> files) {
  std::deque<std::string> names;
  std::vector<Write> writes;
  for (const auto& file : files)
    writes.push_back({Write::Kind::kDelete, {KeySpace::kFiles, names.emplace_back(file->name.Text())}});
  {
    std::scoped_lock turn(turn_);
    KAISO_RETURN_IF_ERROR(Store(writes));
  }
  return logged_ ? Status::OK() : tree_.Flush();
}

void Index::BeginSweep() {
  std::scoped_lock turn(turn_);
  garbage_in_sweep_ms_ = kNever;
}

Status Index::EndSweep(int64_t earliest_expiry_ms) {
  std::scoped_lock turn(turn_);
  const int64_t since_ms = std::min(garbage_in_sweep_ms_, earliest_expiry_ms);
  const Write marker = Listing(kGarbageKey, since_ms);
  if (since_ms != garbage_since_ms_) KAISO_RETURN_IF_ERROR(Store({&marker, 1}));
  garbage_since_ms_ = since_ms;
  return Status::OK();
}

}  // namespace kaiso::storage
