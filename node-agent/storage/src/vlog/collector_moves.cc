#include <algorithm>
#include <format>

#include "fs/placed_writer.h"
#include "vlog/collector.h"
#include "vlog/value_pool.h"

namespace kaiso::storage {

// Only those of now, since writers may go on.
Status Collector::EmptyBuffers() {
  if (!counted_) KAISO_RETURN_IF_ERROR(TakeCensus());
  const FileList wanted = SoundFiles(/*chunks=*/false);
  while (true) {
    FileList left = SoundFiles(/*chunks=*/false);
    std::erase_if(left, [&](const auto& buffer) { return std::ranges::count(wanted, buffer) == 0; });
    if (left.empty()) return DeleteEmptied();
    KAISO_RETURN_IF_ERROR(Evacuate(left, the_.pool.totals().reclaimed_bytes));
  }
}

// Empties the first of the victims, and further ones until their live records fill a chunk.
Status Collector::Evacuate(const FileList& victims, std::atomic<uint64_t>& moved_bytes) {
  const uint64_t chunk_bytes = the_.pool.ChunkBytes();
  std::deque<std::string> bytes;
  std::vector<Candidate> candidates;
  FileList taken;
  uint64_t gathered_bytes = 0;
  for (const auto& victim : victims) {
    if (stopped_) return Status::Aborted();
    // Most of a buffer may be dead, which shows only later.
    if (gathered_bytes >= (victim->name.is_chunk ? chunk_bytes : 2 * chunk_bytes - chunk_bytes / 8)) break;
    KAISO_RETURN_IF_ERROR(the_.buffers.Seal(victim->name.number));
    const size_t before = candidates.size();
    const Status gathered = Gather(*victim, bytes, candidates);
    if (gathered.IsCorruption()) {
      // What can be read of it stays readable, and a scrub has the replica rebuilt.
      candidates.resize(before);
      damaged_.insert(victim->name.number);
      the_.folder.tiers().events().Add(Severity::kError, the_.folder.directory() + ": " + MessageOf(gathered));
      continue;
    }
    KAISO_RETURN_IF_ERROR(gathered);
    taken.push_back(victim);
    for (const Candidate& candidate : std::span(candidates).subspan(before)) gathered_bytes += candidate.record.size();
  }
  KAISO_RETURN_IF_ERROR(Rewrite(candidates, moved_bytes, /*replacing=*/!victims.front()->name.is_chunk));
  // What has died in a buffer since the census no longer counts.
  uint64_t dead_bytes = 0;
  for (const auto& file : taken)
    dead_bytes += !file->name.is_chunk && file->name.number > last_counted_ ? file->whole_bytes.load() : 0;
  for (const Candidate& live : candidates)
    dead_bytes = SubtractOrZero(dead_bytes, live.from.file > last_counted_ ? live.from.size : 0);
  NoteChanges();
  uncounted_bytes_ = SubtractOrZero(uncounted_bytes_, dead_bytes);
  emptied_.insert(emptied_.end(), taken.begin(), taken.end());
  RecountBuffers();
  return Status::OK();
}

// Adds the records that may be live.
Status Collector::Gather(const ValueFile& victim, std::deque<std::string>& bytes, std::vector<Candidate>& candidates) {
  const auto counted = census_.files.find(victim.name.number);
  const Census::File* known = counted == census_.files.end() ? nullptr : &counted->second;
  std::string contents;
  KAISO_RETURN_IF_ERROR(victim.ReadFront(known != nullptr ? known->end : victim.whole_bytes.load(), &contents));
  std::vector<std::pair<Place, Record>> records;
  size_t kept_bytes = 0;
  KAISO_RETURN_IF_ERROR(victim.VisitRecords(contents, [&](const Place& place, const Record& record) {
    if (known != nullptr && !known->MayBeLive(place)) return;
    records.emplace_back(place, record);
    kept_bytes += place.size;
  }));
  // Many victims may be needed to fill a chunk, so their garbage must not stay in memory.
  const char* source = contents.data();
  const bool packed = kept_bytes < contents.size() / 2;
  std::string& kept = bytes.emplace_back();
  kept.reserve(packed ? kept_bytes : 0);
  if (!packed) kept = std::move(contents);
  for (const auto& [place, record] : records) {
    const size_t at = packed ? kept.size() : record.whole.data() - source;
    if (packed) kept.append(record.whole);
    const std::string_view whole(kept.data() + at, place.size);
    candidates.push_back({whole.substr(record.key.data() - record.whole.data(), record.key.size()), whole, place});
  }
  return Status::OK();
}

// Writes those that are live into one chunk, in key order. `replacing` says that older chunks may hold their keys.
Status Collector::Rewrite(std::vector<Candidate>& candidates, std::atomic<uint64_t>& moved_bytes, bool replacing) {
  KAISO_RETURN_IF_ERROR(the_.index.KeepLive(candidates));
  const ValueFileName name = the_.files.NewName(/*is_chunk=*/true);
  const int64_t now_ms = the_.tree.expiry_time_ms();
  std::string contents(kValueFileHeader);
  size_t most_bytes = contents.size();
  for (const Candidate& each : candidates) most_bytes += each.record.size();
  contents.reserve(most_bytes);
  for (Candidate& each : candidates) {
    if (each.header.expires_at_ms != 0 && each.header.expires_at_ms <= now_ms) continue;
    each.to = {name.number, static_cast<uint32_t>(contents.size()), each.from.size};
    contents.append(each.record);
  }
  if (contents.size() > kValueFileHeader.size()) {
    std::shared_ptr<ValueFile> chunk;
    Status written = WritePlacedFile(the_.folder, name.Text(), {kLastLevel, contents.size()}, contents);
    if (written.ok()) written = ValueFile::Open(the_.folder, name, &chunk);
    if (!written.ok()) {
      the_.folder.Remove(name.Text()).PermitUncheckedError();  // Or the next open will.
      return written;
    }
    the_.files.Add(chunk);
    // If the rest fails, part of the chunk is garbage.
    doubtful_bytes_ += contents.size();
    if (Status listed = the_.index.List(*chunk); !listed.ok()) {
      emptied_.push_back(chunk);
      return listed;
    }
  }
  KAISO_RETURN_IF_ERROR(the_.index.Repoint(candidates));
  if (contents.size() == kValueFileHeader.size()) return Status::OK();
  if (!replacing) doubtful_bytes_ -= contents.size();
  moved_bytes += contents.size();
  return Status::OK();
}

Status Collector::Regroup() {
  const ScannedValues::Batch batch = scanned_.Take();
  std::vector<Candidate> candidates;
  for (const auto& [place, bytes] : batch) {
    if (const std::optional<Record> record = ParseRecord(bytes)) candidates.push_back({record->key, bytes, place});
  }
  KAISO_RETURN_IF_ERROR(Rewrite(candidates, the_.pool.totals().regrouped_bytes, /*replacing=*/true));
  Account();
  return Status::OK();
}

Status Collector::DeleteEmptied() {
  if (emptied_.empty()) return Status::OK();
  KAISO_RETURN_IF_ERROR(the_.index.Unlist(emptied_));
  Status removed;
  for (const auto& file : std::exchange(emptied_, {})) {
    the_.files.Retire(file->name.number);
    {
      std::scoped_lock lock(census_mutex_);
      census_.files.erase(file->name.number);
    }
    // One that stays is unlisted, so the next open removes it.
    if (Status each = the_.folder.Remove(file->name.Text()); !each.ok()) removed = each;
  }
  Account();
  the_.files.ForgetUnread();
  return removed;
}

}  // namespace kaiso::storage
