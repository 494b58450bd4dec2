#include "log/segment.h"

#include <fcntl.h>

#include <algorithm>
#include <charconv>
#include <format>

namespace kaiso::storage {
namespace {

constexpr std::string_view kSuffix = ".segment";
// An append may have to wait for one piece.
constexpr uint64_t kZeroingPieceBytes = kMiB;

Status WriteZeros(const Segment& segment) {
  Device& device = segment.device();
  std::unique_ptr<Overwriter> writer;
  KAISO_RETURN_IF_ERROR(device.driver->Overwrite(segment.path(), 0, &writer));
  const std::string zeros(std::min(segment.bytes, kZeroingPieceBytes), '\0');
  for (uint64_t done = 0; done < segment.bytes; done += zeros.size()) {
    const std::string_view piece = std::string_view(zeros).substr(0, segment.bytes - done);
    KAISO_RETURN_IF_ERROR(device.Admit(Urgency::kLog, piece.size(), [&] { return writer->Append(piece); }));
  }
  return writer->Sync();
}

Status Fill(TierSet& tiers, const Segment& segment, Zeroing zeroing) {
  File file;
  KAISO_RETURN_IF_ERROR(File::Open(tiers.system(), segment.path(), O_RDWR | O_CREAT | O_TRUNC, &file));
  Status allocated;
  do {
    allocated = file.Allocate(0, segment.bytes, /*extend=*/true);
  } while (allocated.IsNoSpace() && tiers.tables().EvictOne(segment.device()));
  KAISO_RETURN_IF_ERROR(allocated);
  if (zeroing == Zeroing::kWrite) KAISO_RETURN_IF_ERROR(WriteZeros(segment));
  KAISO_RETURN_IF_ERROR(file.Sync());
  return SyncDirectory(tiers.system(), SegmentDirectory(segment.device()));
}

}  // namespace

std::string Segment::path() const { return std::format("{}/{:010}{}", SegmentDirectory(device()), number, kSuffix); }

Status Segment::OpenReader(std::unique_ptr<Reader>* opened) const {
  // Like a table's, its length is fixed and it is read at random.
  return device().driver->Open(path(), FileKind::kTable, bytes, opened);
}

std::string SegmentDirectory(const Device& device) { return JoinPath(device.path, "log"); }

std::optional<uint64_t> NumberOfSegment(std::string_view file_name) {
  uint64_t number = 0;
  const auto [rest, error] = std::from_chars(file_name.begin(), file_name.end(), number);
  if (error != std::errc() || std::string_view(rest, file_name.end()) != kSuffix) return std::nullopt;
  return number;
}

Status CreateSegmentFile(TierSet& tiers, const Segment& segment, Use use, Zeroing zeroing) {
  segment.copy->charge.ChangeUse(use);
  KAISO_RETURN_IF_ERROR(tiers.Reserve(*segment.copy, segment.bytes));
  segment.copy->charge.ChangeUse(Use::kLog);
  KAISO_RETURN_IF_ERROR(MakeDirectory(tiers.system(), SegmentDirectory(segment.device())));
  Status filled = Fill(tiers, segment, zeroing);
  // Whatever stays is unlisted, so the next start removes it.
  if (!filled.ok()) RemoveFile(tiers.system(), segment.path()).PermitUncheckedError();
  return filled;
}

Status CopySegmentFile(TierSet& tiers, const Segment& from, Segment& to) {
  KAISO_RETURN_IF_ERROR(CreateSegmentFile(tiers, to, Use::kLog, Zeroing::kSkip));
  Device& device = to.device();
  std::unique_ptr<Overwriter> writer;
  KAISO_RETURN_IF_ERROR(device.driver->Overwrite(to.path(), 0, &writer));
  KAISO_RETURN_IF_ERROR(to.OpenReader(&to.reader));
  std::string piece;
  std::string read_back;
  for (uint64_t offset = 0; offset < to.bytes; offset += piece.size()) {
    piece.resize(std::min(kMiB, to.bytes - offset));
    read_back.resize(piece.size());
    KAISO_RETURN_IF_ERROR(from.reader->Read(offset, piece));
    KAISO_RETURN_IF_ERROR(device.Admit(Urgency::kMigration, piece.size(), [&] { return writer->Append(piece); }));
    KAISO_RETURN_IF_ERROR(writer->Sync());
    KAISO_RETURN_IF_ERROR(to.reader->Read(offset, read_back));
    if (read_back != piece) return Status::Corruption(to.path() + " did not read back as it was written");
  }
  return Status::OK();
}

}  // namespace kaiso::storage
