#pragma once

#include <string>

#include "log/listing.h"

namespace kaiso::storage {

// A few bytes beside the listing that say how many frames are synced. They are overwritten in place, so
// that they can be kept fresh with no new block and with no lock that an append needs.
// Threading: one thread at a time.
class Tally {
 public:
  explicit Tally(System& system) : system_(system) {}

  // Raises the listing's synced_sequence. A tally that is missing, torn or of another log says nothing.
  Status AddTo(const std::string& listing_path, LogListing* listing);
  // Durably vouches for the frames before `sequence`, unless it already does. `newest` was in use after
  // them, so a listing that lacks it vouches for them itself.
  Status Vouch(const std::string& listing_path, uint64_t sequence, const Segment& newest);

 private:
  System& system_;
  std::string path_;
  File file_;
  uint64_t vouched_sequence_ = 0;
};

}  // namespace kaiso::storage
