#pragma once

#include <leveldb/env.h>
#include <leveldb/options.h>

#include <memory>

#include "tiered_database.h"

namespace kaiso::storage::library {

// Lays the database's tiers over the options' Env, and gives the options the result.
std::unique_ptr<leveldb::Env> UseDatabase(const std::shared_ptr<TieredDatabase>& database, leveldb::Options* options);

}  // namespace kaiso::storage::library
