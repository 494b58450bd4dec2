#include "tier/block_segment.h"

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/aligned_buffer.h"

namespace kaiso::storage {
namespace {

constexpr uint32_t kFormat = 1;

struct Footer {
  uint64_t checksum = 0;  // Of the records, seeded with the format.
  uint32_t records = 0;
  uint32_t format = kFormat;
};

static_assert(std::endian::native == std::endian::little && sizeof(BlockRecord) == 24 && sizeof(Footer) == 16);

uint64_t ChecksumOf(const std::vector<BlockRecord>& records, uint32_t format) {
  return XXH3_64bits_withSeed(records.data(), records.size() * sizeof(BlockRecord), format);
}

uint64_t WeightOf(uint64_t size, uint64_t least_weight) { return std::max(RoundUp(size, kPageBytes), least_weight); }

class MemoryReader : public Reader {
 public:
  explicit MemoryReader(size_t size) : bytes_(memory_.Get(size)) {}

  Status Read(uint64_t offset, std::span<char> buffer) const override {
    std::ranges::copy(bytes_.subspan(offset, buffer.size()), buffer.begin());
    return Status::OK();
  }

  std::string_view mapped() const override { return {bytes_.data(), bytes_.size()}; }
  char* data() { return bytes_.data(); }

 private:
  AlignedBuffer memory_;
  const std::span<char> bytes_;
};

}  // namespace

Status ReadRecords(const Reader& segment, uint64_t size, std::vector<BlockRecord>* records) {
  Status damaged = Status::Corruption("its list of blocks is damaged");
  Footer footer;
  if (size < sizeof footer) return damaged;
  KAISO_RETURN_IF_ERROR(segment.Read(size - sizeof footer, {reinterpret_cast<char*>(&footer), sizeof footer}));
  const uint64_t list_bytes = uint64_t{footer.records} * sizeof(BlockRecord);
  if (list_bytes == 0 || list_bytes > size - sizeof footer) return damaged;
  const uint64_t block_bytes = size - sizeof footer - list_bytes;
  records->resize(footer.records);
  KAISO_RETURN_IF_ERROR(segment.Read(block_bytes, {reinterpret_cast<char*>(records->data()), list_bytes}));
  if (footer.checksum != ChecksumOf(*records, footer.format)) return damaged;
  if (footer.format != kFormat) return Status::NotSupported("a newer version of Kaiso wrote it");
  const auto fits = [&](const BlockRecord& record) {
    return record.size > 0 && record.size <= kMaxBlockBytes && uint64_t{record.position} + record.size <= block_bytes;
  };
  return std::ranges::all_of(*records, fits) ? Status::OK() : damaged;
}

uint64_t SegmentWeight(uint64_t size, const std::vector<BlockRecord>& records) {
  uint64_t least_weight = 0;
  for (const BlockRecord& record : records) least_weight += LeastWeightOf(record.owner);
  return WeightOf(size, least_weight);
}

SegmentDraft::SegmentDraft(Device& device, Slot its_slot, uint64_t its_serial, size_t capacity)
    : slot(its_slot), serial(its_serial), copy(std::make_shared<Copy>(device, Use::kCache)), capacity_(capacity) {
  auto reader = std::make_unique<MemoryReader>(capacity);
  data_ = reader->data();
  copy->reader = std::move(reader);
}

size_t SegmentDraft::FileBytes() const { return used_ + records_.size() * sizeof(BlockRecord) + sizeof(Footer); }

uint64_t SegmentDraft::weight() const { return WeightOf(FileBytes(), least_weight_); }

bool SegmentDraft::Fits(size_t block_bytes) const {
  return WeightOf(FileBytes() + block_bytes + sizeof(BlockRecord), least_weight_ + kLeastBlockWeight) <= capacity_;
}

CachedBlock SegmentDraft::Append(uint64_t owner, uint64_t offset, std::string_view bytes, uint32_t checksum) {
  std::memcpy(data_ + used_, bytes.data(), bytes.size());
  records_.push_back({owner, static_cast<uint32_t>(offset), static_cast<uint32_t>(used_),
                      static_cast<uint32_t>(bytes.size()), checksum});
  used_ += bytes.size();
  least_weight_ += LeastWeightOf(owner);
  return records_.back().In(slot);
}

std::string_view SegmentDraft::Finish() {
  const Footer footer{ChecksumOf(records_, kFormat), static_cast<uint32_t>(records_.size())};
  std::memcpy(data_ + used_, records_.data(), records_.size() * sizeof(BlockRecord));
  std::memcpy(data_ + FileBytes() - sizeof footer, &footer, sizeof footer);
  return {data_, FileBytes()};
}

}  // namespace kaiso::storage
