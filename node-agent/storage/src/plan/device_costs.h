#pragma once

#include <cstdint>

#include "plan/device_profile.h"

namespace kaiso::storage {

// The time that a device's work takes. One with no profile is taken for a plain SSD.
struct DeviceCosts {
  double read_seconds = 125e-6;  // Of one random read.
  double stream_read_bytes_per_second = 1e9;
  double stream_write_bytes_per_second = 1e9;

  static DeviceCosts Of(const DeviceProfile& profile) {
    DeviceCosts costs;
    if (!profile.reads.empty()) costs.read_seconds = profile.reads[0].concurrency / profile.reads[0].ops_per_second;
    if (profile.stream_read_bytes_per_second > 0)
      costs.stream_read_bytes_per_second = profile.stream_read_bytes_per_second;
    if (profile.stream_write_bytes_per_second > 0)
      costs.stream_write_bytes_per_second = profile.stream_write_bytes_per_second;
    return costs;
  }
};

// LogStore's equation 10, for one table: a seek to it, then reading it and writing it.
inline double SecondsToRewrite(uint64_t bytes, const DeviceCosts& from, const DeviceCosts& to) {
  return from.read_seconds +
         static_cast<double>(bytes) * (1 / from.stream_read_bytes_per_second + 1 / to.stream_write_bytes_per_second);
}

// Its equation 11. Indexes are in memory here, so a read costs one seek and not two.
inline double SecondsToRead(double reads, const DeviceCosts& device) { return reads * device.read_seconds; }

}  // namespace kaiso::storage
