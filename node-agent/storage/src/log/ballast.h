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
  Ballast(System& system, const std::string& listing_path) : system_(system), path_(listing_path + ".ballast") {}

  // Takes the room, or as much as there is, unless it is held.
  void Hold() {
    File file;
    held_ = held_ || (File::Open(system_, path_, O_WRONLY | O_CREAT, &file).ok() &&
                      file.Allocate(0, kBytes, /*extend=*/true).ok());
  }

  Status GiveUp() {
    held_ = false;
    return RemoveFile(system_, path_);
  }

 private:
  static constexpr uint64_t kBytes = 64 * kKiB;  // Twice the listing of the largest log.

  System& system_;
  const std::string path_;
  bool held_ = false;
};

}  // namespace kaiso::storage
