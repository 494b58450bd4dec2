#pragma once

#include <string>

#include "base/status.h"
#include "base/system.h"

namespace kaiso::storage::library {

// As kaiso::Gather. A database that is on no tiers is left as it is.
Status GatherFiles(System& system, const std::string& database);

}  // namespace kaiso::storage::library
