#include "move/mover.h"

#include <algorithm>
#include <thread>

#include "base/periodic.h"
#include "move/table_moves.h"
#include "plan/aging.h"
#include "tier/stripes.h"

namespace kaiso::storage {
namespace {

using std::chrono_literals::operator""s;

constexpr size_t kCopyThreads = 4;
constexpr Seconds kYoungFor = 10s;

DeviceView ViewOf(const TierSet& tiers, const Device& device, const Scheme& scheme) {
  const Space& space = device.space;
  uint64_t tier_capacity = space.capacity();
  for (const Device* sibling : tiers.DevicesOf(device.tier_index)) {
    if (sibling != &device && !sibling->leaving()) tier_capacity += sibling->space.capacity();
  }
  const double share = static_cast<double>(space.capacity()) / static_cast<double>(tier_capacity);
  return {
      .tier = device.tier_index,
      .role = device.tier.role,
      .capacity_bytes = space.capacity(),
      .free_bytes = space.Room(Use::kFlush),
      .table_room_bytes = space.Room(Use::kTable),
      .cache_room_bytes = space.Room(Use::kCache),
      .cache_budget_bytes = ShareOf(std::min(scheme.tiers[device.tier_index].cache_bytes, tier_capacity), share),
      .cached_bytes = space.Used(Use::kCache),
      .leaving = device.leaving(),
      .works = device.works(),
      .costs = device.costs(),
  };
}

DeviceByTier RouteOf(const StoredFile& table, StripeLoads& loads) {
  DeviceByTier devices = table.devices();
  if (const Devices stripes = table.stripes(); !stripes.empty()) {
    const Device& home = loads.HomeFor(table, stripes);
    devices[home.tier_index] = home.index;
  }
  return devices;
}

}  // namespace

Status Mover::Run(Patience patience, const std::stop_token& stop, const std::function<Status()>& reroute) {
  Status rerouted;
  while (!stop.stop_requested()) {
    std::scoped_lock lock(round_mutex_);
    if (patience == Patience::kLeaveYoungTables && IsAtRest(tiers_.tables().All())) break;
    rerouted = reroute();
    if (!rerouted.ok()) changed_at_ = Clock::now();
    TableList tables = tiers_.tables().All();
    AgeHeat(tables);
    const std::vector<Move> moves = Plan(tables, patience);
    if (moves.empty()) break;
    changed_at_ = Clock::now();
    KAISO_RETURN_IF_ERROR(RunRound(std::move(tables), moves, stop));
  }
  return rerouted;
}

// A round looks at every instance and every cached block, which an idle node should not do twice a second.
bool Mover::IsAtRest(const TableList& tables) {
  const Clock::time_point now = Clock::now();
  std::vector<uint64_t> state{tables.size()};
  for (const Device* device : tiers_.devices()) {
    if (device->leaving()) changed_at_ = now;  // It may wait for an instance to close, which no count here shows.
    state.insert(state.end(),
                 {device->reads, device->space.capacity(), device->space.Used(), device->works() ? 1U : 0U});
  }
  const bool same_scheme = std::exchange(scheme_, tiers_.scheme()) == tiers_.scheme();
  if (std::exchange(state_, state) != state || !same_scheme) changed_at_ = now;
  return scheme_->block_cache && now - changed_at_ > 2 * kYoungFor && now - aged_at_ < kYoungFor;
}

void Mover::AgeHeat(const TableList& tables) {
  double reads = 0;
  double all_heat = 0;
  for (const auto& table : tables) {
    reads += static_cast<double>(table->recent_reads);
    all_heat += table->heat;
  }
  const Clock::time_point now = Clock::now();
  const double kept = HeatKept(Seconds(now - std::exchange(aged_at_, now)).count(), reads, all_heat, tables.size());
  for (const auto& table : tables) {
    const auto recent = static_cast<double>(table->recent_reads.exchange(0));
    blocks_.CountReads(*table, static_cast<uint64_t>(recent));
    if (recent > 0) table->ranges.Age(table->heat * kept);
    // By a change, since a new table may be given its heat at this moment.
    for (std::atomic<double>* heat : {&table->heat, &table->inherited_heat, &table->unearned_heat}) {
      *heat -= *heat * (1 - kept);
    }
    table->heat += recent;
  }
}

std::vector<Move> Mover::Plan(const TableList& tables, Patience patience) {
  const std::shared_ptr<const Scheme> scheme = tiers_.scheme();
  std::vector<DeviceByTier> routes;
  routes.reserve(tables.size());
  StripeLoads loads;
  std::vector<TableView> views;
  std::map<std::pair<KeyspaceId, TierIndex>, uint64_t> cached_bytes;
  const Clock::time_point now = Clock::now();
  for (const auto& table : tables) {
    const std::shared_ptr<Copy> cached = table->cached();
    views.push_back({
        .bytes = RoundUp(table->size, kPageBytes),
        .level = table->level,
        .heat = table->heat,
        .home = table->home()->device.index,
        .cached = cached == nullptr ? std::nullopt : std::optional(cached->device.index),
        .devices = routes.emplace_back(RouteOf(*table, loads)),
        .cacheable = table->cacheable,
        .young = patience == Patience::kLeaveYoungTables && now - table->created < kYoungFor,
        .keyspace = table->keyspace().id,
        .unearned_heat = table->unearned_heat,
        .pinned_to = table->pinned ? std::optional(tiers_.FirstDataTier()) : std::nullopt,
    });
    if (cached != nullptr) cached_bytes[{views.back().keyspace, cached->device.tier_index}] += table->size;
  }
  // Last, so that it has every device that a table names.
  std::vector<DeviceView> devices;
  while (devices.size() < tiers_.DeviceCount())
    devices.push_back(ViewOf(tiers_, tiers_.DeviceAt(devices.size()), *scheme));
  blocks_.Divide(*scheme, tables, views, devices);
  for (const TableView& view : views) {
    for (TierIndex tier = 0; tier < kMaxTiers; ++tier) {
      if (view.block_bytes[tier] > 0) cached_bytes[{view.keyspace, tier}] += view.block_bytes[tier];
    }
  }
  for (const auto& [place, bytes] : cached_bytes) {
    const auto [id, tier] = place;
    KeyspaceActivity& keyspace = tiers_.activity().Of(id);
    keyspace.shielded[tier] = keyspace.table_bytes[tier] + bytes <= scheme->ShareOn(tier, id).min_bytes;
  }
  std::vector<Move> moves = PlanMoves(*scheme, std::move(devices), views);
  blocks_.Fit(tables, views, moves);
  return moves;
}

Status Mover::RunRound(TableList tables, const std::vector<Move>& moves, const std::stop_token& stop) {
  // Only the tables that move are kept, since a deleted table's space is free once nobody holds it.
  std::vector<std::pair<std::shared_ptr<StoredFile>, Move>> copies;
  for (const Move& move : moves) {
    if (move.kind == Move::Kind::kEvict) {
      tiers_.tables().Evict(tables[move.table]);
    } else {
      copies.emplace_back(tables[move.table], move);
    }
  }
  tables.clear();

  std::vector<Status> results(copies.size());
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> threads;
  while (threads.size() < std::min(kCopyThreads, copies.size())) {
    threads.emplace_back([&] {
      for (size_t i = next++; i < copies.size(); i = next++) {
        results[i] = RunCopy(std::exchange(copies[i].first, nullptr), copies[i].second, stop);
      }
    });
  }
  threads.clear();
  // One copy may fail for room that another of the round was still freeing, so any success goes on.
  const bool progressed = copies.empty() || std::ranges::any_of(results, [](const Status& s) { return s.ok(); });
  return progressed ? Status::OK() : results.front();
}

Status Mover::RunCopy(const std::shared_ptr<StoredFile>& table, const Move& move, const std::stop_token& stop) {
  const Transfer::Pace pace = [&](uint64_t bytes) {
    return SleepUntil(move.forced ? Clock::now() : NextSlot(bytes), stop) ? Status::OK() : Status::Aborted();
  };
  Device& target = tiers_.DeviceAt(move.target);
  const bool fill = move.kind == Move::Kind::kFill;
  const Underway copy{table->home()->device.tier_index, target.tier_index, table->LevelOrLast(), table->size, fill};
  std::unique_lock listing(underway_mutex_);
  underway_[table.get()] = copy;
  listing.unlock();
  Status status =
      fill ? FillCache(tiers_, table, target, pace) : Migrate(tiers_, table, target, move.keep_cached, pace);
  listing.lock();
  underway_.erase(table.get());
  listing.unlock();
  if (status.IsAborted()) return Status::OK();
  KAISO_RETURN_IF_ERROR(status);
  ++(fill ? totals_.cache_fills : totals_.migrations);
  if (move.technique == Move::Technique::kInformed) ++tiers_.activity().informed_compactions;
  if (move.technique == Move::Technique::kReverse) ++tiers_.activity().reverse_compactions;
  if (!fill) totals_.migrated_bytes += table->size;
  return Status::OK();
}

std::vector<Mover::Underway> Mover::CopiesUnderway() const {
  std::scoped_lock lock(underway_mutex_);
  std::vector<Underway> copies;
  copies.reserve(underway_.size());
  for (const auto& entry : underway_) copies.push_back(entry.second);
  return copies;
}

Clock::time_point Mover::NextSlot(uint64_t bytes) {
  const Seconds cost(static_cast<double>(bytes) / static_cast<double>(tiers_.scheme()->migration_bytes_per_second));
  std::scoped_lock lock(pace_mutex_);
  const Clock::time_point slot = std::max(next_slot_, Clock::now());
  next_slot_ = slot + std::chrono::duration_cast<Clock::duration>(cost);
  return slot;
}

}  // namespace kaiso::storage
