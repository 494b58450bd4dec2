#include "plan/block_split.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "plan/move_round.h"

namespace kaiso::storage {
namespace {

// The guess weighs as much as this many pairs, which keeps even reads three deviations short of patchy.
constexpr double kGuessPairs = 20;
constexpr double kPatchyToEnter = 1.5;
constexpr double kPatchyToStay = 1.25;
// A table is copied whole once this share of its blocks is wanted.
constexpr double kWholeToEnter = 0.9;
constexpr double kWholeToStay = 0.75;
constexpr double kLeastPrice = 1e-15;
constexpr double kMostPrice = 1e9;

// A table that has not been read since the start still ranks its own blocks.
double Density(const SplitTable& table) {
  return (table.heat + 1) / static_cast<double>(std::max<uint64_t>(table.bytes, 1));
}

bool MayBeCopied(const SplitTable& table) {
  return table.cached || EarnsCopy(table.heat - table.unearned_heat, table.bytes);
}

// The lowest price, in heat for each byte, at which a demand that falls with the price is within a limit.
template <typename Demand>
double PriceFor(uint64_t limit, Demand demand) {
  if (demand(0) <= limit) return 0;
  double low = kLeastPrice;
  double high = kMostPrice;
  while (high > low * 1.001) {
    const double middle = std::sqrt(low * high);
    (demand(middle) <= limit ? high : low) = middle;
  }
  return high;
}

class Splitter {
 public:
  Splitter(std::span<const SplitTable> tables, const SplitBudget& budget)
      : tables_(tables), budget_(budget), all_(tables.size()), bounds_(tables.size(), {0, kMostPrice}) {
    std::iota(all_.begin(), all_.end(), 0);
  }

  Split Run() {
    BoundByShares();
    if (budget_.most_block_bytes < budget_.bytes) {
      least_block_price_ = PriceFor(budget_.most_block_bytes, [&](double price) { return Sum(all_, price).blocks; });
    }
    const double price = PriceFor(budget_.bytes, [&](double asked) { return Sum(all_, asked).total(); });
    std::vector<Want> wants;
    for (const size_t index : all_) wants.push_back(WantOf(index, price));
    if (price == 0) CopyIntoSpareRoom(wants);
    Split split;
    for (const Want& want : wants) {
      split.tables.push_back(want.choice);
      split.block_bytes += want.blocks;
    }
    split.block_bytes = std::min({split.block_bytes, budget_.bytes, budget_.most_block_bytes});
    return split;
  }

 private:
  struct Want {
    Split::Choice choice;
    uint64_t blocks = 0;
    uint64_t copies = 0;

    uint64_t total() const { return blocks + copies; }
  };

  Want WantOf(size_t index, double market_price) const {
    const SplitTable& table = tables_[index];
    const double asked = table.patchy() ? std::max(market_price, least_block_price_) : market_price;
    const double price = std::clamp(asked, bounds_[index].first, bounds_[index].second);
    if (!table.patchy()) {
      const bool pays = Density(table) * (table.cached ? kReplaceFactor : 1) >= price;
      return {.copies = pays && MayBeCopied(table) ? table.bytes : 0};
    }
    const double count = (price - table.Gain(0)) / (table.Gain(1) - table.Gain(0));
    Want want{{true, static_cast<int>(std::clamp<double>(std::ceil(count), 1, kUnreachedCount))}};
    for (const Spread::Part& part : table.spread.parts) {
      if (part.count < want.choice.least_count) break;
      if (part.count < table.taken_count) want.blocks += part.bytes;
    }
    const bool nearly_all = want.blocks >= ShareOf(table.bytes, table.cached ? kWholeToStay : kWholeToEnter);
    return nearly_all && MayBeCopied(table) ? Want{.copies = table.bytes} : want;
  }

  Want Sum(std::span<const size_t> indexes, double price) const {
    Want sum;
    for (const size_t index : indexes) {
      const Want want = WantOf(index, price);
      sum.blocks += want.blocks;
      sum.copies += want.copies;
    }
    return sum;
  }

  // A keyspace pays no less than keeps it within its greatest share, and no more than fills its least.
  void BoundByShares() {
    std::map<KeyspaceId, std::vector<size_t>> members;
    for (const size_t index : all_) {
      if (budget_.shares.contains(tables_[index].keyspace)) members[tables_[index].keyspace].push_back(index);
    }
    for (const auto& [keyspace, indexes] : members) {
      const TierShare& share = budget_.shares.at(keyspace);
      const auto demand = [&](double price) { return Sum(indexes, price).total(); };
      const double least = PriceFor(share.max_bytes, demand);
      const double most = share.min_bytes == 0 ? kMostPrice : std::max(least, PriceFor(share.min_bytes, demand));
      for (const size_t index : indexes) bounds_[index] = {least, most};
    }
  }

  // Blocks arrive only as they are read. Until they need the room, whole copies serve the others too.
  void CopyIntoSpareRoom(std::vector<Want>& wants) const {
    uint64_t total = 0;
    std::map<KeyspaceId, uint64_t> held;
    for (const size_t index : all_) {
      total += wants[index].total();
      held[tables_[index].keyspace] += wants[index].total();
    }
    std::vector<size_t> best = all_;
    std::ranges::stable_sort(best, std::greater(),
                             [&](size_t index) { return std::pair(tables_[index].cached, Density(tables_[index])); });
    for (const size_t index : best) {
      const SplitTable& table = tables_[index];
      const uint64_t more = SubtractOrZero(table.bytes, wants[index].blocks);
      const auto share = budget_.shares.find(table.keyspace);
      if (!wants[index].choice.by_blocks || !MayBeCopied(table) || total + more > budget_.bytes) continue;
      if (share != budget_.shares.end() && held[table.keyspace] + more > share->second.max_bytes) continue;
      wants[index] = {.copies = table.bytes};
      total += more;
      held[table.keyspace] += more;
    }
  }

  const std::span<const SplitTable> tables_;
  const SplitBudget& budget_;
  std::vector<size_t> all_;
  std::vector<std::pair<double, double>> bounds_;  // The least and the greatest price of each table.
  double least_block_price_ = 0;
};

}  // namespace

double Concentration(double pairs, double even_pairs, double guess) {
  return (pairs + kGuessPairs * guess) / (even_pairs + kGuessPairs);
}

bool SplitTable::patchy() const { return concentration >= (had_blocks ? kPatchyToStay : kPatchyToEnter); }

// A small count is mostly chance, so it is drawn towards the table's mean: the more, the more even the table is.
// That is the mean of a Poisson rate under a gamma prior whose spread matches the concentration.
double SplitTable::Gain(int count) const {
  if (!patchy()) return Density(*this);
  const double shape = 1 / (concentration - 1);
  return Density(*this) * (count + shape) / (spread.mean + shape);
}

std::vector<FileHeat> SplitTable::Pieces() const {
  if (!patchy()) return {};
  std::vector<FileHeat> pieces;
  uint64_t unread = bytes;
  for (const Spread::Part& part : spread.parts) {
    pieces.push_back({part.bytes, Gain(part.count) * static_cast<double>(part.bytes)});
    unread = SubtractOrZero(unread, part.bytes);
  }
  pieces.push_back({unread, Gain(0) * static_cast<double>(unread)});
  return pieces;
}

Split SplitCache(std::span<const SplitTable> tables, const SplitBudget& budget) {
  if (std::ranges::none_of(tables, &SplitTable::patchy)) return {.tables = std::vector<Split::Choice>(tables.size())};
  return Splitter(tables, budget).Run();
}

}  // namespace kaiso::storage
