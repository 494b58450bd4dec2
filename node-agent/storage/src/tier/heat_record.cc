#include "tier/heat_record.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <format>

namespace kaiso::storage {
namespace {

constexpr uint8_t kFormat = 1;
constexpr float kWhole = 255;

uint64_t OwnerOf(const std::string& unique_id) { return XXH3_64bits(unique_id.data(), unique_id.size()); }

}  // namespace

Status HeatRecord::Decode(std::string_view content) {
  if (!content.empty() && static_cast<uint8_t>(content.front()) > kFormat) {
    return Status::NotSupported(std::format("it has format {}, and this version reads up to {}",
                                            static_cast<uint8_t>(content.front()), kFormat));
  }
  if (content.size() % sizeof(Entry) != 1) return Status::Corruption("it is cut short");
  std::scoped_lock lock(mutex_);
  for (content.remove_prefix(1); !content.empty(); content.remove_prefix(sizeof(Entry))) {
    Entry entry;
    std::memcpy(&entry, content.data(), sizeof entry);
    if (std::isfinite(entry.heat) && entry.heat > 0) unclaimed_[entry.owner] = entry;
  }
  return Status::OK();
}

void HeatRecord::Restore(StoredFile& table, const std::string& unique_id) {
  std::scoped_lock lock(mutex_);
  const auto found = unclaimed_.extract(OwnerOf(unique_id));
  if (found.empty()) return;
  RangeHeat::Shares shares{};
  std::ranges::transform(found.mapped().shares, shares.begin(),
                         [](uint8_t share) { return static_cast<float>(share) / kWhole; });
  table.ranges.SetShares(shares);
  table.heat = found.mapped().heat;
}

void HeatRecord::DropUnclaimed() {
  std::scoped_lock lock(mutex_);
  unclaimed_.clear();
}

std::string HeatRecord::Encode(const Identified& tables, uint64_t most_bytes) const {
  std::vector<Entry> entries;
  for (const auto& [table, unique_id] : tables) {
    Entry entry{OwnerOf(unique_id), table->heat};
    if (entry.heat < 1) continue;
    std::ranges::transform(table->ranges.shares(), entry.shares.begin(),
                           [](float share) { return static_cast<uint8_t>(std::lround(share * kWhole)); });
    entries.push_back(entry);
  }
  {
    std::scoped_lock lock(mutex_);
    for (const auto& waiting : unclaimed_) entries.push_back(waiting.second);
  }
  std::ranges::sort(entries, std::greater(), &Entry::heat);
  entries.resize(std::min<size_t>(entries.size(), most_bytes / sizeof(Entry)));
  std::string content(1 + entries.size() * sizeof(Entry), static_cast<char>(kFormat));
  if (!entries.empty()) std::memcpy(&content[1], entries.data(), content.size() - 1);
  return content;
}

}  // namespace kaiso::storage
