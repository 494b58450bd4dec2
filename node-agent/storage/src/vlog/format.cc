#include "vlog/format.h"

#include <xxhash.h>

#include <bit>
#include <cstring>

namespace kaiso::storage {
namespace {

constexpr char kInline = 0;
constexpr char kLogged = 1;

struct RecordHeader {
  uint32_t checksum;  // Of all that follows it in the record.
  uint32_t key_size;
  uint32_t value_size;
};

static_assert(std::endian::native == std::endian::little && sizeof(Place) == 12 && sizeof(RecordHeader) == 12);

uint32_t ChecksumOf(std::string_view record) {
  record.remove_prefix(sizeof(RecordHeader::checksum));
  return static_cast<uint32_t>(XXH3_64bits(record.data(), record.size()));
}

}  // namespace

std::string EncodeEntry(const IndexEntry& entry) {
  if (!entry.place) return std::string(1, kInline).append(entry.value);
  return std::string(1, kLogged).append(reinterpret_cast<const char*>(&*entry.place), sizeof(Place));
}

Status DecodeEntry(std::string_view stored, IndexEntry* entry) {
  *entry = {};
  if (stored.starts_with(kInline)) {
    entry->value = stored.substr(1);
  } else if (stored.starts_with(kLogged) && stored.size() == 1 + sizeof(Place)) {
    std::memcpy(&entry->place.emplace(), stored.data() + 1, sizeof(Place));
  } else {
    return Status::Corruption("an entry of the index has neither a value nor its place");
  }
  return Status::OK();
}

size_t RecordBytes(std::string_view key, std::string_view value) {
  return sizeof(RecordHeader) + key.size() + value.size();
}

void AppendRecord(std::string_view key, std::string_view value, std::string* records) {
  const size_t start = records->size();
  const RecordHeader header{0, static_cast<uint32_t>(key.size()), static_cast<uint32_t>(value.size())};
  records->append(reinterpret_cast<const char*>(&header), sizeof header).append(key).append(value);
  const uint32_t checksum = ChecksumOf(std::string_view(*records).substr(start));
  std::memcpy(records->data() + start, &checksum, sizeof checksum);
}

std::optional<Record> ParseRecord(std::string_view bytes) {
  RecordHeader header{};
  if (bytes.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, bytes.data(), sizeof header);
  const uint64_t size = sizeof header + uint64_t{header.key_size} + header.value_size;
  if (size > bytes.size() || ChecksumOf(bytes.substr(0, size)) != header.checksum) return std::nullopt;
  return Record{bytes.substr(sizeof header, header.key_size),
                bytes.substr(sizeof header + header.key_size, header.value_size), bytes.substr(0, size)};
}

}  // namespace kaiso::storage
