#pragma once

#include <rocksdb/table_properties.h>

#include <memory>

#include "tier/range_heat.h"

// Each table records its keys at even steps, so that a read's offset tells which keys are hot.
namespace kaiso::storage {

std::shared_ptr<rocksdb::TablePropertiesCollectorFactory> NewKeyBoundsRecorder();

// They have no keys if the table has no sound record of them.
KeyBounds KeyBoundsOf(const rocksdb::TableProperties& properties);

}  // namespace kaiso::storage
