#include "fs/incoming_files.h"

#include <algorithm>
#include <format>
#include <set>

#include "fs/placed_writer.h"

namespace kaiso::storage {
namespace {

constexpr size_t kMaxFiles = 250'000;
constexpr uint64_t kMaxTableBytes = 64 * kGiB;
constexpr uint64_t kMaxOtherBytes = 8 * kGiB;
constexpr size_t kMaxShownNameBytes = 64;

bool IsNumbered(std::string_view name, std::string_view prefix, std::string_view suffix) {
  if (!name.starts_with(prefix) || !name.substr(prefix.size()).ends_with(suffix)) return false;
  const std::string_view digits = name.substr(prefix.size(), name.size() - prefix.size() - suffix.size());
  return !digits.empty() && digits.size() < 20 && digits.find_first_not_of("0123456789") == std::string_view::npos;
}

bool IsTable(const CheckpointFile& file) { return IsNumbered(file.name, "", ".sst"); }

// 0 for a name that no checkpoint has.
uint64_t MostBytesOf(const CheckpointFile& file, EngineKind engine) {
  if (engine == EngineKind::kVlog && ParseValueFileName(file.name)) return UINT32_MAX;
  if (IsTable(file)) return kMaxTableBytes;
  if (IsNumbered(file.name, "MANIFEST-", "") || IsNumbered(file.name, "", ".log")) return kMaxOtherBytes;
  return file.name == "CURRENT" || file.name == kVlogMarker ? kPageBytes : 0;
}

Status CheckFile(const CheckpointFile& file, EngineKind engine, std::set<std::string_view>& names) {
  const auto refuse = [&](const std::string& cause) {
    return Status::InvalidArgument(
        std::format("the snapshot's file \"{}\" {}", file.name.substr(0, kMaxShownNameBytes), cause));
  };
  const uint64_t most = MostBytesOf(file, engine);
  if (most == 0) return refuse("is not a table, a log, a MANIFEST or CURRENT");
  if (!names.insert(file.name).second) return refuse("is listed twice");
  if (file.bytes == 0 || file.bytes > most) return refuse(std::format("has {} bytes, not 1 to {}", file.bytes, most));
  if (file.level < 0 || file.level > kLastLevel) {
    return refuse(std::format("is of level {}, not 0 to {}", file.level, kLastLevel));
  }
  return Status::OK();
}

}  // namespace

Status IncomingFiles::Check(const std::vector<CheckpointFile>& files, const Folder& folder) {
  if (files.size() > kMaxFiles) {
    return Status::InvalidArgument(std::format("the snapshot has {} files; the limit is {}", files.size(), kMaxFiles));
  }
  std::set<std::string_view> names;
  uint64_t bytes = 0;
  for (const CheckpointFile& file : files) {
    KAISO_RETURN_IF_ERROR(CheckFile(file, folder.engine(), names));
    bytes += file.bytes;
  }
  if (!names.contains("CURRENT")) return Status::InvalidArgument("the snapshot has no file called CURRENT");
  if (const uint64_t room = folder.RoomForTables(); bytes > room) {
    return Status::NoSpace(std::format("the snapshot has {} bytes, and the tiers have room for {}", bytes, room));
  }
  return Status::OK();
}

EngineKind IncomingFiles::EngineOf(const std::vector<CheckpointFile>& files) {
  return std::ranges::count(files, kVlogMarker, &CheckpointFile::name) > 0 ? EngineKind::kVlog : EngineKind::kLsm;
}

Status IncomingFiles::Write(std::string_view bytes) {
  while (failure_.ok() && !bytes.empty()) failure_ = WritePart(bytes);
  return failure_;
}

Status IncomingFiles::WritePart(std::string_view& bytes) {
  if (whole_files_ == files_.size()) return Status::InvalidArgument("the snapshot has more bytes than it listed");
  const CheckpointFile& file = files_[whole_files_];
  if (writer_ == nullptr) {
    KAISO_RETURN_IF_ERROR(NewPlacedWriter(folder_, file.name, {file.level, file.bytes, /*imported=*/true}, &writer_));
  }
  const uint64_t missing = file.bytes - writer_->GetFileSize({}, nullptr);
  const std::string_view part = bytes.substr(0, missing);
  bytes.remove_prefix(part.size());
  KAISO_RETURN_IF_ERROR(writer_->Append(part, {}, nullptr));
  if (part.size() < missing) return Status::OK();
  KAISO_RETURN_IF_ERROR(writer_->Sync({}, nullptr));
  ++whole_files_;
  return std::exchange(writer_, nullptr)->Close({}, nullptr);
}

Status IncomingFiles::RequireWhole() const {
  if (!failure_.ok() || whole_files_ == files_.size()) return failure_;
  return Status::InvalidArgument("the snapshot ends before all of " + files_[whole_files_].name);
}

Status IncomingFiles::Verify(rocksdb::DB& db) const {
  std::vector<rocksdb::LiveFileMetaData> tables;
  db.GetLiveFilesMetaData(&tables);
  std::set<std::string_view> used;
  for (const rocksdb::LiveFileMetaData& table : tables) used.insert(table.relative_filename);
  for (const CheckpointFile& file : files_) {
    if (IsTable(file) && !used.contains(file.name)) {
      return Status::Corruption("the snapshot's MANIFEST does not know of " + file.name);
    }
  }
  rocksdb::ReadOptions options;
  options.fill_cache = false;
  options.readahead_size = 256 * kKiB;
  return FromRocksDb(db.VerifyChecksum(options));
}

}  // namespace kaiso::storage
