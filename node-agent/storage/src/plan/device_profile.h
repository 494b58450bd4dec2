#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace kaiso::storage {

// These mirror the messages of the same names in storage.proto.

struct ProfilePoint {
  uint32_t concurrency = 0;
  double ops_per_second = 0;
  double mean_latency_micros = 0;
  double p99_latency_micros = 0;
};

struct DeviceProfile {
  std::string source;
  int64_t measured_unix_seconds = 0;
  std::vector<ProfilePoint> reads;
  std::vector<ProfilePoint> writes;
  uint32_t read_bytes = 0;
  uint32_t write_bytes = 0;
  double stream_read_bytes_per_second = 0;
  double stream_write_bytes_per_second = 0;
  double write_speed_beside_reads = 0;
};

}  // namespace kaiso::storage
