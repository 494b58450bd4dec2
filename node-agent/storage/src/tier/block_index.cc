#include "tier/block_index.h"

#include <xxhash.h>

#include <algorithm>

#include "tier/stored_file.h"

namespace kaiso::storage {
namespace {

// Counts do not survive a restart, so a block that did starts with this one.
constexpr uint8_t kRestoredCount = 6;
constexpr size_t kMaxSampledCells = 4096;
constexpr uint64_t kRememberedReads = 256;

// Where a block counts: in the cells that begin inside it, or else in the one that it lies in.
std::pair<size_t, size_t> CellRange(uint64_t offset, size_t size, int shift) {
  const uint64_t cell = uint64_t{1} << shift;
  const size_t first = RoundUp(offset, cell) >> shift;
  const size_t end = RoundUp(offset + size, cell) >> shift;
  return {first < end ? first : end - 1, end};
}

}  // namespace

std::shared_ptr<BlockIndex> NewBlockIndex() { return std::make_shared<BlockIndex>(); }

uint32_t BlockChecksum(uint64_t owner, uint64_t offset, std::string_view bytes) {
  const std::array<uint64_t, 3> parts{XXH3_64bits(bytes.data(), bytes.size()), owner, offset};
  return static_cast<uint32_t>(XXH3_64bits(parts.data(), sizeof parts));
}

std::optional<BlockIndex::Hit> BlockIndex::Find(const Slots& slots, uint64_t offset) const {
  std::scoped_lock lock(mutex_);
  const auto after =
      std::ranges::upper_bound(blocks_, offset, {}, [](const CachedBlock& b) -> uint64_t { return b.offset; });
  if (after == blocks_.begin()) return std::nullopt;
  const CachedBlock& block = *std::prev(after);
  if (offset - block.offset >= block.size) return std::nullopt;
  std::shared_ptr<Copy> segment = slots.Get(block.slot);
  if (segment == nullptr) return std::nullopt;
  return Hit{std::move(segment), block};
}

std::span<uint8_t> BlockIndex::CellsOf(uint64_t offset, size_t size) {
  const auto [first, end] = CellRange(offset, size, cell_shift_);
  return end <= cells_.size() ? std::span(cells_).subspan(first, end - first) : std::span<uint8_t>();
}

int BlockIndex::CountOf(const CachedBlock& block) const {
  const size_t first = CellRange(block.offset, block.size, cell_shift_).first;
  return first < cells_.size() ? cells_[first] : 0;
}

const BlockRule* BlockIndex::RuleOf(const BlockStore* store) const {
  const auto rule = std::ranges::find(*rules_, store, &BlockRule::store);
  return rule == rules_->end() ? nullptr : &*rule;
}

std::optional<BlockRule> BlockIndex::CountGet(uint64_t offset, size_t size, TierIndex served_by) {
  std::scoped_lock lock(mutex_);
  const std::span<uint8_t> cells = CellsOf(offset, size);
  if (cells.empty() || !rules_) return std::nullopt;
  ++gets_;
  for (uint8_t& count : cells) count = static_cast<uint8_t>(std::min(count + 1, kUnreachedCount - 1));
  for (const BlockRule& rule : *rules_) {
    // Where there is no room for all, a block needs one read more to enter than to stay, so that few come and go.
    const int needed = rule.least_count + (rule.least_count > 1 ? 1 : 0);
    if (rule.tier < served_by && cells.front() >= needed) return rule;
  }
  return std::nullopt;
}

void BlockIndex::CountOther() {
  std::scoped_lock lock(mutex_);
  ++others_;
}

void BlockIndex::Insert(const CachedBlock& block) {
  std::scoped_lock lock(mutex_);
  if (closed_) return;
  active_ = true;
  // Doubling would leave up to half of the memory unused.
  if (blocks_.size() == blocks_.capacity()) blocks_.reserve(blocks_.size() + blocks_.size() / 16 + 2);
  const auto at = std::ranges::lower_bound(blocks_, block.offset, {}, &CachedBlock::offset);
  if (at != blocks_.end() && at->offset == block.offset) {
    *at = block;
  } else {
    blocks_.insert(at, block);
  }
}

void BlockIndex::Erase(const CachedBlock& block) {
  std::scoped_lock lock(mutex_);
  const auto at = std::ranges::lower_bound(blocks_, block.offset, {}, &CachedBlock::offset);
  if (at != blocks_.end() && at->offset == block.offset && at->slot == block.slot) blocks_.erase(at);
}

bool BlockIndex::Keeps(const CachedBlock& block, const BlockStore& store) const {
  std::scoped_lock lock(mutex_);
  const auto at = std::ranges::lower_bound(blocks_, block.offset, {}, &CachedBlock::offset);
  if (at == blocks_.end() || at->slot != block.slot || at->position != block.position) return false;
  if (!rules_) return true;
  const BlockRule* rule = RuleOf(&store);
  return rule != nullptr && CountOf(block) >= rule->least_count;
}

void BlockIndex::Adopt(uint64_t owner, BlockIndex* found) {
  owner_ = owner;
  if (found == nullptr) return;
  std::scoped_lock lock(mutex_, found->mutex_);
  blocks_ = std::exchange(found->blocks_, {});
  rules_.reset();
  active_ = true;
}

void BlockIndex::Close() {
  std::scoped_lock lock(mutex_);
  closed_ = true;
  active_ = false;
  blocks_ = std::vector<CachedBlock>();
  cells_ = std::vector<uint8_t>();
}

void BlockIndex::Resample(uint64_t table_bytes, int cell_shift) {
  const std::vector<uint8_t> old = std::exchange(cells_, std::vector<uint8_t>((table_bytes >> cell_shift) + 1));
  const int old_shift = std::exchange(cell_shift_, cell_shift);
  if (old.empty()) {
    for (const CachedBlock& block : blocks_) std::ranges::fill(CellsOf(block.offset, block.size), kRestoredCount);
    return;
  }
  for (size_t cell = 0; cell < old.size(); ++cell) {
    for (uint8_t& count : CellsOf(uint64_t{cell} << old_shift, size_t{1} << old_shift))
      count = std::max(count, old[cell]);
  }
}

Spread BlockIndex::Track(uint64_t table_bytes, int cell_shift, bool halve) {
  std::scoped_lock lock(mutex_);
  if (closed_) return {};
  active_ = true;
  if (cells_.empty() || cell_shift != cell_shift_) Resample(table_bytes, cell_shift);
  if (halve) {
    for (uint8_t& count : cells_) count /= 2;
  }
  while (gets_ + others_ > kRememberedReads) {
    gets_ /= 2;
    others_ /= 2;
  }
  // Only a whole copy helps a table that is mostly scanned.
  if (others_ > gets_)
    return {.pairs = kRememberedReads * kRememberedReads, .even_pairs = kRememberedReads * kRememberedReads};

  std::array<uint64_t, kUnreachedCount> cells_by_count{};
  uint64_t sampled = 0;
  for (size_t cell = 0, stride = cells_.size() / kMaxSampledCells + 1; cell < cells_.size(); cell += stride) {
    ++cells_by_count[cells_[cell]];
    ++sampled;
  }
  Spread spread;
  double reads = 0;
  for (int count = kUnreachedCount - 1; count > 0; --count) {
    const uint64_t cells = cells_by_count[count];
    if (cells == 0) continue;
    spread.parts.push_back({count, table_bytes * cells / sampled});
    reads += static_cast<double>(cells) * count;
    spread.pairs += static_cast<double>(cells) * count * (count - 1);
  }
  spread.mean = reads / static_cast<double>(sampled);
  spread.even_pairs = spread.mean * std::max(reads - 1, 0.0);
  return spread;
}

void BlockIndex::SetRules(std::vector<BlockRule> rules, std::vector<FileHeat> pieces) {
  std::scoped_lock lock(mutex_);
  if (rules.empty()) cells_ = std::vector<uint8_t>();
  rules_ = std::move(rules);
  pieces_ = std::move(pieces);
}

bool BlockIndex::TakesBlocks() const {
  std::scoped_lock lock(mutex_);
  return rules_ ? !pieces_.empty() : !blocks_.empty();
}

std::vector<FileHeat> BlockIndex::pieces() const {
  std::scoped_lock lock(mutex_);
  return pieces_;
}

void BlockIndex::Survey(std::span<SlotTally> tallies) {
  std::scoped_lock lock(mutex_);
  census_ = {};
  std::erase_if(blocks_, [&](const CachedBlock& block) {
    if (block.slot >= tallies.size()) return false;
    SlotTally& tally = tallies[block.slot];
    if (tally.retired || tally.store == nullptr) return tally.retired;
    bool wanted = true;
    if (rules_) {
      const BlockRule* rule = RuleOf(tally.store);
      const int count = CountOf(block);
      wanted = rule != nullptr && count >= rule->least_count;
      if (rule == nullptr || (!wanted && rule->crowded)) return true;
      tally.heat += (rule->gain + rule->gain_per_read * count) * block.size;
      if (rule->shielded) tally.shielded_bytes += block.size;
      census_.bytes[rule->tier] += block.size;
    }
    tally.live_bytes += block.size;
    if (wanted) tally.wanted_weight += std::max<uint64_t>(block.size, LeastWeightOf(owner()));
    return false;
  });
  if (blocks_.capacity() > blocks_.size() + blocks_.size() / 8 + 4) blocks_.shrink_to_fit();
  census_.memory_bytes = blocks_.capacity() * sizeof(CachedBlock) + cells_.capacity();
  active_ = !blocks_.empty() || !cells_.empty();
}

BlockIndex::Census BlockIndex::census() const {
  std::scoped_lock lock(mutex_);
  return census_;
}

}  // namespace kaiso::storage
