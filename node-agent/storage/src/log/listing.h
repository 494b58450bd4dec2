#pragma once

#include <memory>
#include <string>
#include <vector>

#include "log/segment.h"

namespace kaiso::storage {

// The document that says which segments must exist. A segment is listed before its first frame is
// written, and unlisted before its file is removed or reused.
struct LogListing {
  std::vector<std::shared_ptr<Segment>> segments;  // In the order of the log.
  uint64_t next_number = 1;
  // The frames in [first_sequence, synced_sequence) must exist. More may follow.
  uint64_t first_sequence = 1;
  uint64_t synced_sequence = 1;
};

// Durability: on OK, synced. After a failure, either this listing or the last is in force.
Status WriteLogListing(TierSet& tiers, const std::string& path, const LogListing& listing);

// Opens and charges the listed segments, and gives the paths of the files that a crash left unlisted.
// It changes nothing. With no listing and no segment, the log is new. Corruption if a listed segment is
// missing or a segment cannot be accounted for; NotSupported for a newer format.
Status ReadLogListing(TierSet& tiers, const std::string& path, LogListing* listing,
                      std::vector<std::string>* leftovers);

// Whether the stored listing has a segment on the device.
Status ListsSegmentOn(System& system, const std::string& path, const Device& device, bool* listed);

// Durably lists no segment, whatever was there, and removes them all.
Status ClearLogListing(TierSet& tiers, const std::string& path);

}  // namespace kaiso::storage
