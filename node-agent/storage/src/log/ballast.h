#pragma once

#include <fcntl.h>

#include <string>

#include "base/file.h"
#include "base/units.h"

namespace kaiso::storage {

// A file that holds room for the next listing, without which a full file system could never be given a
// segment back. Threading: one thread at a time.
class Ballast {
 public:
  explicit Ballast(System& system) : system_(system) {}

  // Takes the room, or as much as there is, unless it is held.
  void Hold(const std::string& listing_path) {
    const std::string path = listing_path + kSuffix;
    File file;
    if (held_ != path && File::Open(system_, path, O_WRONLY | O_CREAT, &file).ok() &&
        file.Allocate(0, kBytes, /*extend=*/true).ok()) {
      held_ = path;
    }
  }

  Status GiveUp(const std::string& listing_path) {
    held_.clear();
    return RemoveFile(system_, listing_path + kSuffix);
  }

 private:
  static constexpr uint64_t kBytes = 64 * kKiB;  // Twice the listing of the largest log.
  static constexpr const char* kSuffix = ".ballast";

  System& system_;
  std::string held_;  // Its path, or empty.
};

}  // namespace kaiso::storage
