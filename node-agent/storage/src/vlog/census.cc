#include "vlog/census.h"

#include <algorithm>
#include <unordered_map>

namespace kaiso::storage {
namespace {

constexpr size_t kMaxSamples = 128;
constexpr size_t kMaxSampledKeyBytes = 256;

}  // namespace

Status Census::Take(Lsm& tree, const ValueFiles::Map& judged, const std::atomic<bool>& stop, Census* census) {
  *census = {};
  std::unordered_map<uint32_t, File*> by_number;
  for (const auto& [number, file] : judged) {
    by_number[number] = &census->files[number];
    by_number[number]->valid.resize(file->stored->size / kLeastLoggedValue + 1);
  }
  const int64_t now_ms = tree.expiry_time_ms();
  uint64_t step = kPageBytes;
  std::vector<Sample>& samples = census->samples;
  Status outcome;
  const auto visit = [&](std::string_view key, const Value& value) {
    IndexEntry entry;
    outcome = stop ? Status::Aborted() : DecodeEntry(value.bytes, &entry);
    if (!outcome.ok() || !entry.place) return outcome.ok();
    const Place& place = *entry.place;
    const int64_t expiry_ms = value.header.expires_at_ms;
    const bool expired = expiry_ms != 0 && expiry_ms <= now_ms;
    if (const auto found = by_number.find(place.file); found != by_number.end()) {
      File& file = *found->second;
      // A buffer that has lost its end is found damaged by whoever reads up to here.
      if (const size_t bit = place.offset / kLeastLoggedValue; bit < file.valid.size()) file.valid[bit] = true;
      file.end = std::max(file.end, place.end());
      file.live_bytes += expired ? 0 : place.size;
    }
    if (expired) return true;
    if (expiry_ms != 0) census->earliest_expiry_ms = std::min(census->earliest_expiry_ms, expiry_ms);
    if (samples.empty() || census->live_bytes >= samples.back().bytes_before + step)
      samples.push_back({std::string(key.substr(0, kMaxSampledKeyBytes)), census->live_bytes, expiry_ms});
    if (samples.size() == kMaxSamples) {
      for (size_t kept = 1; kept < kMaxSamples / 2; ++kept) samples[kept] = std::move(samples[2 * kept]);
      samples.resize(kMaxSamples / 2);
      step = std::max(2 * step, census->live_bytes / samples.size());
    }
    census->live_bytes += place.size;
    ++census->live_values;
    return true;
  };
  bool more = false;
  KAISO_RETURN_IF_ERROR(tree.NewView()->Scan({}, visit, &more));
  return outcome;
}

uint64_t Census::BytesBetween(std::string_view start, std::string_view end, double index_share) const {
  if (std::max(start.size(), end.size()) > kMaxSampledKeyBytes) return ShareOf(live_bytes, index_share);
  const auto before = [&](std::string_view key) {
    const auto next =
        std::ranges::lower_bound(samples, key, {}, [](const Sample& s) -> std::string_view { return s.key; });
    return next == samples.end() ? live_bytes : next->bytes_before;
  };
  return SubtractOrZero(end.empty() ? live_bytes : before(end), before(start));
}

uint64_t Census::BytesExpiredBy(int64_t time_ms) const {
  const auto expired = [&](const Sample& sample) {
    return sample.expires_at_ms != 0 && sample.expires_at_ms <= time_ms;
  };
  return samples.empty() ? 0 : live_bytes / samples.size() * std::ranges::count_if(samples, expired);
}

}  // namespace kaiso::storage
