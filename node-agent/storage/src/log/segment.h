#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "tier/tier_set.h"

namespace kaiso::storage {

// One file of the commit log: <device>/log/<number>.segment. Its length never changes.
struct Segment {
  Device& device() const { return copy->device; }
  std::string path() const;
  Status OpenReader(std::unique_ptr<Reader>* opened) const;

  uint64_t number = 0;
  uint64_t bytes = 0;
  uint64_t salt = 0;
  uint64_t first_sequence = 0;  // Known once it is in use.
  std::shared_ptr<Copy> copy;
  std::unique_ptr<Reader> reader;
};

std::string SegmentDirectory(const Device& device);
std::optional<uint64_t> NumberOfSegment(std::string_view file_name);

enum class Zeroing : uint8_t { kSkip, kWrite };

// Charges and creates a segment's file. Blocks that have been written once take later writes without a
// change of metadata. Durability: on OK, the file and its name are synced. On failure it is removed.
Status CreateSegmentFile(TierSet& tiers, const Segment& segment, Use use, Zeroing zeroing);

// Creates a segment's file as a verified copy of another's, and opens it. Durable on OK.
Status CopySegmentFile(TierSet& tiers, const Segment& from, Segment& to);

}  // namespace kaiso::storage
