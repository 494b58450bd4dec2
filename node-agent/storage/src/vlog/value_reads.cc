#include "vlog/value_reads.h"

#include <algorithm>
#include <format>
#include <vector>

#include "fs/read_scope.h"
#include "vlog/value_pool.h"

namespace kaiso::storage {
namespace {

constexpr uint64_t kMaxExtentBytes = 256 * kKiB;

// The bytes of one or more records that lie side by side.
struct Extent {
  std::span<ValueRead> reads;
  uint64_t offset = 0;
  uint64_t end = 0;
  std::optional<WantedBlock> wanted;
};

bool IsSound(const ValueRead& read) {
  const std::optional<Record> record = ParseRecord(read.record);
  return record && record->whole.size() == read.place.size && record->key == read.key;
}

class Fetch {
 public:
  Fetch(ValuePool& pool, ReadFor purpose) : pool_(pool), purpose_(purpose) {
    options_.io_activity =
        purpose == ReadFor::kGet ? rocksdb::Env::IOActivity::kGet : rocksdb::Env::IOActivity::kDBIterator;
  }

  void Run(KeyspaceActivity& keyspace, std::span<ValueRead> reads, Engine::Waiting waiting) {
    Arena<512> arena;
    std::pmr::vector<Extent> deferred(arena.get());
    for (size_t first = 0; first < reads.size();) {
      Extent extent = NextExtent(reads.subspan(first));
      first += std::max<size_t>(extent.reads.size(), 1);
      if (extent.reads.empty() || Try(extent, /*may_wait=*/false)) continue;
      if (waiting == Engine::Waiting::kAllowed) deferred.push_back(std::move(extent));
    }
    std::pmr::vector<WantedBlock*> blocks(arena.get());
    for (Extent& extent : deferred) {
      if (extent.wanted && extent.wanted->size <= kMaxExtentBytes) blocks.push_back(&*extent.wanted);
    }
    if (!blocks.empty()) {
      const WriterMeter::Scope timed(keyspace.readers,
                                     blocks[0]->copy->reader->TakesBatches() ? std::ssize(blocks) : 1);
      pool_.reads().Fetch(blocks);
    }
    for (Extent& extent : deferred) {
      Try(extent, /*may_wait=*/true);
      if (purpose_ != ReadFor::kScan) continue;
      for (const ValueRead& read : extent.reads) {
        if (read.status.ok() && read.file->name.is_chunk) pool_.cache().InsertScanned(read);
      }
    }
  }

 private:
  // It has no reads if the first needs none.
  Extent NextExtent(std::span<ValueRead> reads) {
    ValueRead& first = reads.front();
    if (first.file == nullptr) {
      first.status = Status::Corruption(std::format("the index refers to file {}, which is gone", first.place.file));
      return {};
    }
    if (purpose_ == ReadFor::kScan && first.file->name.is_chunk && pool_.cache().FindScanned(first)) return {};
    Extent extent{reads.first(1), first.place.offset, first.place.end()};
    for (size_t next = 1; purpose_ != ReadFor::kGet && next < reads.size(); ++next) {
      const Place& place = reads[next].place;
      const uint64_t offset = std::min<uint64_t>(extent.offset, place.offset);
      const uint64_t end = std::max(extent.end, place.end());
      if (!AreNeighbours(reads[next - 1].place, place) || end - offset > kMaxExtentBytes) break;
      extent = {reads.first(next + 1), offset, end};
    }
    return extent;
  }

  // False, with the reads Busy, if it would have had to wait.
  bool Try(Extent& extent, bool may_wait) {
    ReadScope scope(may_wait, extent.wanted ? &*extent.wanted : nullptr);
    const ValueFile& file = *extent.reads.front().file;
    const size_t size = extent.end - extent.offset;
    std::array<char, kPageBytes> small;
    const auto large = size > small.size() ? std::make_unique_for_overwrite<char[]>(size) : nullptr;
    std::string_view bytes;
    const Status status = file.Read(extent.offset, {large ? large.get() : small.data(), size}, options_, &bytes);
    for (ValueRead& read : extent.reads) {
      read.status = status;
      if (status.ok()) read.record = bytes.substr(read.place.offset - extent.offset, read.place.size);
    }
    for (ValueRead& read : extent.reads) {
      if (status.ok() && !IsSound(read)) read.status = may_wait ? ReadPastCaches(read) : Status::Busy();
      read.tier = scope.slowest_tier();
    }
    if (!may_wait) extent.wanted = std::move(scope.wanted());
    return may_wait || std::ranges::none_of(extent.reads, [](const ValueRead& read) { return read.status.IsBusy(); });
  }

  Status ReadPastCaches(ValueRead& read) {
    rocksdb::IOOptions again = options_;
    again.verify_and_reconstruct_read = true;
    std::string buffer(read.place.size, '\0');
    std::string_view bytes;
    KAISO_RETURN_IF_ERROR(read.file->Read(read.place.offset, buffer, again, &bytes));
    read.record = bytes;
    return IsSound(read) ? Status::OK() : read.file->Damaged(read.place.offset);
  }

  ValuePool& pool_;
  const ReadFor purpose_;
  rocksdb::IOOptions options_;
};

}  // namespace

void ReadValues(ValuePool& pool, KeyspaceActivity& keyspace, std::span<ValueRead> reads, ReadFor purpose,
                Engine::Waiting waiting) {
  Fetch(pool, purpose).Run(keyspace, reads, waiting);
}

}  // namespace kaiso::storage
