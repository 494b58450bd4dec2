#include "manifest_follower.h"

#include <fcntl.h>

#include <algorithm>
#include <vector>

#include "base/units.h"
#include "layout.h"
#include "plan/scheme.h"

namespace kaiso::storage::library {
namespace {

// Blocks of fragments, each with a checksum (4 bytes), a length (2) and a type (1).
constexpr uint64_t kManifestBlockBytes = 32 * kKiB;
constexpr size_t kFragmentHeaderBytes = 7;
enum Fragment : char { kWhole = 1, kFirst = 2, kMiddle = 3, kLast = 4 };

// What follows a tag: l a level, f a file's number, n another number, s a string, and 0 or 1 further tagged
// strings up to that tag.
std::optional<std::string_view> FormOf(uint64_t tag) {
  constexpr uint64_t kSafeToIgnore = 1 << 13;
  switch (tag) {
    case 1:
    case 201:
      return "s";
    case 2:
    case 3:
    case 4:
    case 9:
    case 10:
    case 200:
    case 203:
    case 300:
      return "n";
    case 5:
      return "ns";
    case 6:
      return "nn";
    case 7:
      return "lfnss";
    case 100:
      return "lfnssnn";
    case 102:
      return "lfnnssnn";
    case 103:
      return "lfnssnn1";
    case 202:
      return "";
    case 400:
      return "fnnss0";
    case 401:
      return "nnn0";
    default:
      return (tag & kSafeToIgnore) != 0 ? std::optional<std::string_view>("s") : std::nullopt;
  }
}

class EditReader {
 public:
  explicit EditReader(std::string_view edit) : rest_(edit) {}

  bool failed() const { return failed_; }
  bool done() const { return failed_ || rest_.empty(); }

  uint64_t Number() {
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      number |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return number;
    }
    failed_ = true;
    return 0;
  }

  void SkipString() {
    const uint64_t size = Number();
    failed_ |= size > rest_.size();
    if (!failed_) rest_.remove_prefix(size);
  }

  void SkipTaggedStrings(uint64_t end_tag) {
    while (Number() != end_tag && !failed_) SkipString();
  }

 private:
  std::string_view rest_;
  bool failed_ = false;
};

}  // namespace

void VisitEdit(std::string_view edit, const PlaceVisitor& visit) {
  for (EditReader reader(edit); !reader.done();) {
    const std::optional<std::string_view> form = FormOf(reader.Number());
    if (!form) return;
    std::optional<int> level;
    std::optional<uint64_t> file;
    for (const char field : *form) {
      if (field == 'l') level = static_cast<int>(std::min<uint64_t>(reader.Number(), kLastLevel));
      if (field == 'f') file = reader.Number();
      if (field == 'n') reader.Number();
      if (field == 's') reader.SkipString();
      if (field == '0' || field == '1') reader.SkipTaggedStrings(field - '0');
    }
    if (file && !reader.failed()) visit(*file, level);
  }
}

void ManifestFollower::Rewind() {
  name_.clear();
  offset_ = 0;
  edit_.clear();
}

size_t ManifestFollower::VisitBlock(std::string_view block, const PlaceVisitor& visit) {
  size_t at = 0;
  while (at + kFragmentHeaderBytes <= block.size()) {
    const size_t length = static_cast<uint8_t>(block[at + 4]) + 256U * static_cast<uint8_t>(block[at + 5]);
    const char type = block[at + 6];
    if (type == 0 || at + kFragmentHeaderBytes + length > block.size()) break;
    if (type == kWhole || type == kFirst) edit_.clear();
    edit_.append(block.substr(at + kFragmentHeaderBytes, length));
    if (type == kWhole || type == kLast) VisitEdit(edit_, visit);
    at += kFragmentHeaderBytes + length;
  }
  return at;
}

Status ManifestFollower::Follow(const PlaceVisitor& visit) {
  std::string name;
  KAISO_RETURN_IF_ERROR(ReadShortFile(system_, JoinPath(database_, kHiddenCurrentName), &name));
  name = name.substr(0, name.find_first_of("\r\n"));
  if (!name.starts_with("MANIFEST-")) return Status::OK();
  if (name != name_) Rewind();
  name_ = name;

  const std::string path = JoinPath(database_, name);
  PathInfo info;
  File file;
  Status found = FromErrno(system_.Stat(path, &info), "read", path);
  if (found.ok() && info.size <= offset_) return found;
  if (found.ok()) found = File::Open(system_, path, O_RDONLY, &file);
  if (!found.ok()) return found.IsPathNotFound() ? Status::OK() : found;  // The engine has just begun another.
  // A table is cached by its number, which the engine may use again if a power cut undoes its record.
  KAISO_RETURN_IF_ERROR(file.Sync());

  std::string block;
  while (offset_ < info.size) {
    const uint64_t block_end = RoundUp(offset_ + 1, kManifestBlockBytes);
    block.resize(std::min(block_end, info.size) - offset_);
    KAISO_RETURN_IF_ERROR(file.Read(offset_, block));
    offset_ += VisitBlock(block, visit);
    if (block_end > info.size) break;
    offset_ = block_end;
  }
  return Status::OK();
}

}  // namespace kaiso::storage::library
