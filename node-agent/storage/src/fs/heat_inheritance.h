#pragma once

#include "fs/folder.h"

namespace kaiso::storage {

struct CompactionUnderway {
  int input_level = 0;
  int output_level = 0;
  Clock::time_point began;
};

// Gives a table that the compaction has just finished the heat that its keys had in the levels that are being merged.
void InheritHeat(const Folder& folder, const CompactionUnderway& compaction, StoredFile& output);

}  // namespace kaiso::storage
