#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "engine/lsm.h"
#include "vlog/value_files.h"

namespace kaiso::storage {

// Which records the index referred to at one moment. A record that it did not is dead for good, unless it was written
// later. So users' writes need not look up what they replace, and a crash loses nothing that is needed.
struct Census {
  struct File {
    std::vector<bool> valid;  // A bit for each kLeastLoggedValue bytes, set where such a record starts.
    uint64_t live_bytes = 0;  // Without expired ones.
    uint64_t end = 0;         // Of the last one, or 0.

    bool MayBeLive(const Place& place) const { return valid[place.offset / kLeastLoggedValue]; }
  };

  // Keys at even steps through the live bytes.
  struct Sample {
    std::string key;
    uint64_t bytes_before = 0;
    int64_t expires_at_ms = 0;
  };

  // Reads the whole index and no value. It judges only these files, whose records must all be in the index by now.
  // Aborted once `stop` is set.
  static Status Take(Lsm& tree, const ValueFiles::Map& judged, const std::atomic<bool>& stop, Census* census);

  // `index_share` is the range's part of the index, for bounds that are too long for the samples.
  uint64_t BytesBetween(std::string_view start, std::string_view end, double index_share) const;
  uint64_t BytesExpiredBy(int64_t time_ms) const;

  std::map<uint32_t, File> files;
  std::vector<Sample> samples;
  uint64_t live_bytes = 0;  // These three are of all files.
  uint64_t live_values = 0;
  int64_t earliest_expiry_ms = INT64_MAX;
};

}  // namespace kaiso::storage
