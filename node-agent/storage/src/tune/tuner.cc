#include "tune/tuner.h"

#include "tune/json_forms.h"

namespace kaiso::storage {
namespace {

constexpr int kTicksUntilSteady = 3;
// An instance has a log for each of its two memtables, and L0 is compacted at four files.
constexpr double kLogsInMemtables = 2.25;
constexpr uint64_t kLevel0InMemtables = 4;

}  // namespace

Status Tuner::Load() {
  std::string content;
  Status loaded = tiers_.home().Read(kSchemeName, &content);
  if (loaded.IsNotSupported()) return loaded;
  if (loaded.ok()) {
    loaded = ParseJson(content, kSchemeName, [&](const Json& json) {
      Scheme in_force;
      Scheme proposed;
      KAISO_RETURN_IF_ERROR(ParseScheme(json.at("inForce"), tiers_.tiers(), &in_force));
      KAISO_RETURN_IF_ERROR(ParseScheme(json.at("proposed"), tiers_.tiers(), &proposed));
      std::scoped_lock lock(mutex_);
      proposed_ = proposed;
      restored_ = true;
      Enforce(in_force);
      return Status::OK();
    });
  }
  if (!loaded.ok() && !loaded.IsPathNotFound()) {
    tiers_.events().Add(Severity::kWarning, "following the local rule, not the stored scheme: " + MessageOf(loaded));
  }
  Tick(Haste::kNow).PermitUncheckedError();  // A full node opens although it cannot store its scheme.
  return Status::OK();
}

uint64_t Tuner::MemtableBytes() const {
  const EngineConfig& engine = pool_.config();
  return std::min(std::max<uint64_t>(pool_.size(), 1) * engine.memtable_bytes, engine.memtable_budget_bytes / 2);
}

// Returns the logs' part.
uint64_t Tuner::ReserveRoom() {
  const uint64_t log_bytes = commit_log_bytes_ != 0 ? commit_log_bytes_ : ShareOf(MemtableBytes(), kLogsInMemtables);
  tiers_.SetReserves({.log_bytes = log_bytes, .flush_bytes = pool_.config().memtable_bytes});
  return log_bytes;
}

bool Tuner::AddCommitLog(uint64_t bound_bytes) {
  std::scoped_lock lock(mutex_);
  if (commit_log_bytes_ != 0) return false;
  commit_log_bytes_ = bound_bytes;
  ReserveRoom();
  return true;
}

void Tuner::RemoveCommitLog() {
  std::scoped_lock lock(mutex_);
  commit_log_bytes_ = 0;
  ReserveRoom();
}

RuleInput Tuner::Observe() {
  sampler_.Sample();
  const uint64_t log_bytes = ReserveRoom();
  RuleInput input{
      .workload = sampler_.WhenBusy(), .level0_bytes = MemtableBytes() * kLevel0InMemtables, .previous = proposed_};
  Devices staying = tiers_.devices();
  std::erase_if(staying, std::mem_fn(&Device::leaving));
  if (std::ranges::none_of(staying, [](const Device* device) { return device->tier.role == TierRole::kData; }))
    staying = tiers_.devices();
  for (TierIndex index = 0; index < tiers_.tiers().size(); ++index) {
    RuleTier tier{.name = tiers_.tiers()[index].name, .role = tiers_.tiers()[index].role, .devices = 0};
    for (Device* device : staying) {
      if (device->tier_index != index) continue;
      ++tier.devices;
      tier.capacity_bytes += device->space.capacity();
      const std::optional<DeviceProfile> profile = profiles_.Of(*device);
      if (profile) device->SetCosts(DeviceCosts::Of(*profile));
      const uint32_t peak = profile ? PeakWriters(*profile) : 0;
      if (peak != 0 && (tier.peak_writers == 0 || peak < tier.peak_writers)) tier.peak_writers = peak;
    }
    if (tier.devices == 0) tier.role = TierRole::kCache;  // So that it gets no data.
    input.tiers.push_back(std::move(tier));
  }
  input.log_bytes =
      std::min(log_bytes, std::ranges::find(input.tiers, TierRole::kData, &RuleTier::role)->capacity_bytes / 4);
  writer_peaks_.Note(input.tiers, input.workload);
  input.writer_peaks = writer_peaks_;
  return input;
}

Status Tuner::Tick(Haste haste) {
  std::scoped_lock lock(mutex_);
  const RuleInput input = Observe();
  const Scheme chosen = ApplyLocalRule(input);
  // After a restart, the stored scheme knows more about the workload than an idle node does.
  const bool differs = chosen != proposed_ && (!restored_ || sampler_.has_been_busy());
  ticks_in_disagreement_ = differs ? ticks_in_disagreement_ + 1 : 0;
  Status stored;
  if (differs && (haste == Haste::kNow || ticks_in_disagreement_ >= kTicksUntilSteady)) {
    ticks_in_disagreement_ = 0;
    proposed_ = chosen;
    if (tiers_.scheme()->version == 0) Enforce(chosen);
    stored = Store(*tiers_.scheme());
  }

  Snapshot latest{*proposed_, sampler_.Recent(), sampler_.MeanWriters(), input.log_bytes, input.level0_bytes};
  std::scoped_lock snapshot_lock(snapshot_mutex_);
  snapshot_ = std::move(latest);
  return stored;
}

Status Tuner::Apply(const Scheme& scheme) {
  std::scoped_lock lock(mutex_);
  const Scheme& in_force = scheme.version == 0 ? *proposed_ : scheme;
  KAISO_RETURN_IF_ERROR(Store(in_force));
  Enforce(in_force);
  return Status::OK();
}

Tuner::Snapshot Tuner::snapshot() const {
  std::scoped_lock lock(snapshot_mutex_);
  return snapshot_;
}

Status Tuner::Store(const Scheme& in_force) {
  const Json json = {{"inForce", SchemeJson(in_force, tiers_.tiers())},
                     {"proposed", SchemeJson(*proposed_, tiers_.tiers())}};
  return tiers_.home().Write(kSchemeName, Dump(json));
}

void Tuner::Enforce(const Scheme& scheme) {
  tiers_.SetScheme(scheme);
  pool_.FollowCompression(tiers_.scheme());
}

}  // namespace kaiso::storage
