#include "log/tally.h"

#include <fcntl.h>
#include <xxhash.h>

#include <algorithm>
#include <utility>

namespace kaiso::storage {
namespace {

constexpr const char* kSuffix = ".tally";

struct Count {
  uint64_t sequence = 0;
  uint64_t seal = 0;
};

uint64_t Seal(uint64_t sequence, const Segment& segment) {
  return XXH3_64bits_withSeed(&sequence, sizeof(sequence), segment.salt);
}

}  // namespace

Status Tally::AddTo(const std::string& listing_path, LogListing* listing) {
  path_ = listing_path + kSuffix;
  File file;
  Count count;
  Status read = File::Open(system_, path_, O_RDONLY, &file);
  if (read.ok()) read = file.Read(0, {reinterpret_cast<char*>(&count), sizeof(count)});
  if (!read.ok() && !read.IsPathNotFound() && !read.IsCorruption()) return read;
  const auto sealed = [&](const auto& segment) { return count.seal == Seal(count.sequence, *segment); };
  if (std::ranges::any_of(listing->segments, sealed)) {
    listing->synced_sequence = std::max(listing->synced_sequence, count.sequence);
  }
  vouched_sequence_ = listing->synced_sequence;
  return Status::OK();
}

Status Tally::Vouch(const std::string& listing_path, uint64_t sequence, const Segment& newest) {
  if (std::exchange(path_, listing_path + kSuffix) != listing_path + kSuffix) {  // The listing has moved.
    file_ = File();
    vouched_sequence_ = 0;
  }
  if (sequence <= vouched_sequence_) return Status::OK();
  File file = std::move(file_);  // After a failure, it is opened anew.
  if (file.fd() < 0) {
    KAISO_RETURN_IF_ERROR(File::Open(system_, path_, O_WRONLY | O_CREAT, &file));
    KAISO_RETURN_IF_ERROR(SyncDirectory(system_, DirectoryOf(path_)));
  }
  const Count count{sequence, Seal(sequence, newest)};
  KAISO_RETURN_IF_ERROR(file.Write(0, {reinterpret_cast<const char*>(&count), sizeof(count)}));
  KAISO_RETURN_IF_ERROR(file.Sync());
  file_ = std::move(file);
  vouched_sequence_ = sequence;
  return Status::OK();
}

}  // namespace kaiso::storage
