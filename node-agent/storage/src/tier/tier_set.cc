#include "tier/tier_set.h"

#include <algorithm>
#include <format>
#include <utility>

#include "driver/pmem_driver.h"
#include "driver/posix_driver.h"

namespace kaiso::storage {
namespace {

Status SetUpDriver(System& system, Device& device) {
  const TierConfig& tier = device.tier;
  device.driver = tier.driver == DriverKind::kPmem ? NewPmemDriver(system) : NewPosixDriver(system, !tier.buffered);
  if (!tier.model) return Status::OK();
  KAISO_RETURN_IF_ERROR(DeviceModel::Create(tier.model->preset, tier.model->slowdown, &device.model));
  device.driver = NewModelDriver(std::move(device.driver), device.model);
  return Status::OK();
}

}  // namespace

Status TierSet::Create(System& system, std::vector<TierConfig> tiers, std::unique_ptr<TierSet>* tier_set) {
  KAISO_RETURN_IF_ERROR(CheckTiers(system, tiers));
  std::unique_ptr<TierSet> set(new TierSet(system, std::move(tiers)));
  Scheme scheme{.log_tier = set->FirstDataTier(), .tiers = std::vector<TierScheme>(set->tiers_.size())};
  scheme.level_tiers.fill(set->LastDataTier());
  set->SetScheme(std::move(scheme));
  for (TierIndex index = 0; index < set->tiers_.size(); ++index) {
    for (const DeviceConfig& config : set->tiers_[index].devices) {
      Device* device = nullptr;
      KAISO_RETURN_IF_ERROR(set->AddDevice(index, config, &device));
    }
  }
  set->home_.Set(*set->DevicesOf(set->FirstDataTier()).front());
  *tier_set = std::move(set);
  return Status::OK();
}

TierIndex TierSet::FirstDataTier() const {
  return std::ranges::find(tiers_, TierRole::kData, &TierConfig::role) - tiers_.begin();
}

TierIndex TierSet::LastDataTier() const {
  TierIndex tier = tiers_.size() - 1;
  while (tiers_[tier].role != TierRole::kData) --tier;
  return tier;
}

Devices TierSet::devices() const {
  std::scoped_lock lock(devices_mutex_);
  Devices found;
  for (const auto& device : devices_) {
    if (device->standing != Standing::kRemoved) found.push_back(device.get());
  }
  return found;
}

Devices TierSet::DevicesOf(TierIndex tier) const {
  Devices found = devices();
  std::erase_if(found, [&](const Device* device) { return device->tier_index != tier; });
  return found;
}

Device* TierSet::FindDevice(const std::string& id) const {
  const Devices all = devices();
  const auto found = std::ranges::find(all, id, &Device::id);
  return found == all.end() ? nullptr : *found;
}

size_t TierSet::DeviceCount() const {
  std::scoped_lock lock(devices_mutex_);
  return devices_.size();
}

Device& TierSet::DeviceAt(DeviceIndex index) const {
  std::scoped_lock lock(devices_mutex_);
  return *devices_[index];
}

// One caller at a time, or two would get the same index.
Status TierSet::AddDevice(TierIndex tier, const DeviceConfig& config, Device** device) {
  auto added = std::make_unique<Device>(tiers_[tier], tier, DeviceCount(), config);
  added->in_memory = config.standing != Standing::kFailed && config.absence.empty() && system_.IsInMemory(config.path);
  KAISO_RETURN_IF_ERROR(SetUpDriver(system_, *added));
  std::scoped_lock lock(mutex_);
  {
    std::scoped_lock devices_lock(devices_mutex_);
    *device = devices_.emplace_back(std::move(added)).get();
  }
  ApplyLimits();
  return Status::OK();
}

void TierSet::Resize(Device& device, uint64_t capacity_bytes) {
  {
    std::scoped_lock lock(mutex_);
    device.space.Resize(capacity_bytes);
    ApplyLimits();
  }
  while (std::cmp_greater(device.space.Used(Use::kCache), device.space.Room(Use::kCache)) && tables_.EvictOne(device)) {
  }
}

std::shared_ptr<const Scheme> TierSet::scheme() const {
  std::scoped_lock lock(mutex_);
  return scheme_;
}

void TierSet::SetScheme(Scheme scheme) {
  std::scoped_lock lock(mutex_);
  scheme_ = std::make_shared<const Scheme>(std::move(scheme));
  ApplyLimits();
}

void TierSet::SetReserves(Reserves reserves) {
  std::scoped_lock lock(mutex_);
  reserves_ = reserves;
  ApplyLimits();
}

void TierSet::ApplyLimits() {
  for (Device* device : devices()) {
    const TierIndex tier = device->tier_index;
    const uint64_t capacity = device->space.capacity();
    const bool takes_logs = tier == scheme_->log_tier;
    // On the last tier, a compaction that is kept out has nowhere to go.
    const bool takes_flushes = tier == scheme_->level_tiers[0] && tier != LastDataTier();
    device->space.SetReserves(takes_logs ? std::min(reserves_.log_bytes, capacity / 4) : 0,
                              takes_flushes ? std::min(reserves_.flush_bytes, capacity / 8) : 0);
    device->gate.SetLimit(scheme_->tiers[tier].writer_limit);
  }
}

Status TierSet::Reserve(Copy& copy, uint64_t total_bytes) {
  while (true) {
    const Space::Verdict verdict = copy.charge.TryGrow(total_bytes);
    if (verdict == Space::Verdict::kGranted) return Status::OK();
    if (verdict == Space::Verdict::kFull || !tables_.EvictOne(copy.device)) {
      return Status::NoSpace(std::format("tier \"{}\" has reached the capacity of {}; raise it, or add a device",
                                         copy.device.tier.name, copy.device.path));
    }
  }
}

}  // namespace kaiso::storage
