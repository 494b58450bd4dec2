#include <algorithm>
#include <set>

#include "node/instances.h"

namespace kaiso::storage {
namespace {

// So that empty instances are spread too.
constexpr uint64_t kLeastInstanceBytes = 64 * kKiB;
// A tier is evened out once a device is this full of tables, and another is emptier by the gap.
constexpr double kCrowdedFill = 0.5;
constexpr double kFillGap = 0.2;
constexpr auto kBalanceRest = std::chrono::seconds(10);

double Fill(const Device& device, uint64_t bytes) {
  return static_cast<double>(bytes) / static_cast<double>(device.space.capacity());
}

Devices UsableOf(const TierSet& tiers, TierIndex tier) {
  Devices devices = tiers.DevicesOf(tier);
  std::erase_if(devices, [](const Device* device) { return !device->usable(); });
  return devices;
}

bool IsMoving(const Folder& folder) {
  const auto route = folder.route();
  return !std::ranges::all_of(route->homes, [&](const Device* home) { return route->KeepsTo(*home); });
}

bool IsOnFailedDevice(const Folder& folder) {
  const auto route = folder.route();
  return std::ranges::any_of(route->homes, [](const Device* home) { return home->standing == Standing::kFailed; });
}

// Deletes only cached copies. A table is closed once no folder has it.
void Disown(const Folder& folder) {
  for (const auto& [name, file] : folder.Files()) {
    std::scoped_lock lock(file->links_mutex);
    std::erase(file->links, JoinPath(folder.directory(), name));
    if (file->links.empty()) folder.tiers().tables().Remove(file);
  }
}

// On any other tier, values follow their instance's device as tables do.
bool IsStriped(const TierSet& tiers, const StoredFile& file) {
  return file.holds_values && file.home()->device.tier_index == tiers.LastDataTier();
}

}  // namespace

bool Instances::Entry::movable() const {
  return recovered && health.ok() && std::ranges::all_of(folder->route()->homes, &Device::works);
}

std::map<std::string, Instances::Entry> Instances::Entries() const {
  std::scoped_lock lock(mutex_);
  return entries_;
}

Status Instances::Rehome() {
  Status outcome;
  const auto note = [&](const Status& status) {
    if (outcome.ok()) outcome = status;
  };
  for (const Device* device : tiers_.devices()) {
    if (device->tier.role == TierRole::kData && device->leaving() && device->works()) note(Leave(*device));
  }
  // Leaves a closed instance as a start without its device would: nothing is open, and RecoverLate will find the files.
  const auto unload = [&](const std::string& label, const Entry& entry) -> Status {
    std::shared_ptr<Folder> empty;
    KAISO_RETURN_IF_ERROR(NewFolder(label, entry.listing, &empty));
    std::unique_lock lock(mutex_);
    const auto found = entries_.find(label);
    if (found == entries_.end() || found->second.folder != entry.folder || !found->second.in_use.expired())
      return Status::OK();
    empty->SetKeyspace(entry.folder->keyspace().id);
    found->second.folder = std::move(empty);
    found->second.recovered = false;
    lock.unlock();
    Disown(*entry.folder);
    return Status::OK();
  };
  bool settled = true;
  for (const auto& [label, entry] : Entries()) {
    if (entry.recovered && IsOnFailedDevice(*entry.folder)) {
      note(unload(label, entry));
      continue;
    }
    if (!entry.recovered) note(RecoverLate(label, entry));
    if (!entry.movable()) continue;
    note(Tidy(label, entry));
    settled = settled && !IsMoving(*entry.folder);
  }
  note(Restripe());
  for (TierIndex tier = 0; settled && tier < tiers_.tiers().size(); ++tier) note(Balance(tier));
  return outcome;
}

// The groups that keep to the device, largest first.
std::vector<Instances::Group> Instances::GroupsOn(const Device& device) const {
  std::vector<Group> groups;
  std::vector<size_t> merged_into;
  std::map<std::shared_ptr<StoredFile>, size_t> first_holders;
  for (const auto& [label, entry] : Entries()) {
    if (!entry.folder->route()->KeepsTo(device)) continue;
    const size_t own = groups.size();
    groups.push_back({{label}, kLeastInstanceBytes});
    merged_into.push_back(own);
    for (const auto& [name, file] : entry.folder->Files()) {
      const auto [holder, is_first] = first_holders.emplace(file, own);
      const bool moves_with_it = file->home()->device.tier_index == device.tier_index && !IsStriped(tiers_, *file);
      if (is_first && moves_with_it) groups[own].bytes += file->size;
      size_t other = holder->second;
      while (merged_into[other] != other) other = merged_into[other];
      if (other == own) continue;
      merged_into[other] = own;
      const Group absorbed = std::exchange(groups[other], {});
      groups[own].labels.insert(groups[own].labels.end(), absorbed.labels.begin(), absorbed.labels.end());
      groups[own].bytes += absorbed.bytes;
    }
  }
  std::erase_if(groups, [](const Group& group) { return group.labels.empty(); });
  std::ranges::stable_sort(groups, std::greater(), &Group::bytes);
  return groups;
}

uint64_t Instances::LargestGroupOn(const Device& device) const {
  const std::vector<Group> groups = GroupsOn(device);
  return groups.empty() ? 0 : groups.front().bytes;
}

// A relative whose files are not all known may share tables unseen, and holds its family back.
// It needs catalogue_mutex_, so that no checkpoint begins.
std::set<uint64_t> Instances::FamiliesHeldBack(const std::function<bool(const Entry&)>& matters) const {
  std::set<uint64_t> held_back;
  {
    std::scoped_lock lock(mutex_);
    for (const auto& [label, listing] : drafts_) held_back.insert(listing.family);
  }
  for (const auto& [label, entry] : Entries()) {
    if (!entry.movable() && matters(entry)) held_back.insert(entry.listing.family);
  }
  return held_back;
}

// It needs catalogue_mutex_.
std::vector<Instances::Group> Instances::MovableGroupsOn(const Device& device) const {
  const auto held_back = FamiliesHeldBack([&](const Entry& entry) { return entry.folder->route()->KeepsTo(device); });
  std::vector<Group> groups = GroupsOn(device);
  std::erase_if(groups,
                [&](const Group& group) { return held_back.contains(EntryOf(group.labels.front()).listing.family); });
  return groups;
}

// The table bytes that each device will have once the moves under way are done.
std::map<const Device*, uint64_t> Instances::Loads() const {
  std::map<const Device*, uint64_t> loads;
  for (const Device* device : tiers_.devices()) loads[device] = CountOn(*device) * kLeastInstanceBytes;
  for (const auto& table : tiers_.tables().All()) {
    const Device& home = table->home()->device;
    loads[IsStriped(tiers_, *table) ? &home : &tiers_.DeviceAt(table->devices()[home.tier_index])] += table->size;
  }
  return loads;
}

// Makes the group's directories on another device, and says how to list it.
Status Instances::Shift(const Group& group, const Device& from, const Device& to,
                        std::map<std::string, Listing>* listings) {
  for (const std::string& label : group.labels) {
    Listing& listing = (*listings)[label] = catalogue_.instances().at(label);
    KAISO_RETURN_IF_ERROR(MakeDirectory(tiers_.system(), JoinPath(to.path, DirectoryName(label, listing.serial))));
    std::erase(listing.devices, to.id);
    std::ranges::replace(listing.devices, from.id, to.id);
    listing.devices.push_back(from.id);
  }
  return Status::OK();
}

// It needs catalogue_mutex_.
Status Instances::Relist(std::map<std::string, Listing> listings) {
  std::erase_if(listings, [&](const auto& entry) {  // It may have been dropped.
    const auto listed = catalogue_.instances().find(entry.first);
    return listed == catalogue_.instances().end() || listed->second.serial != entry.second.serial ||
           !EntryOf(entry.first).health.ok();
  });
  if (listings.empty()) return Status::OK();
  std::map<std::string, Route> routes;
  for (const auto& [label, listing] : listings) KAISO_RETURN_IF_ERROR(RouteOf(label, listing, &routes[label]));
  KAISO_RETURN_IF_ERROR(catalogue_.List(listings));
  std::scoped_lock lock(mutex_);
  for (auto& [label, route] : routes) {
    entries_.at(label).listing = listings[label];
    entries_.at(label).folder->Reroute(std::move(route));
  }
  return Status::OK();
}

// With no other device in its tier, the instances keep to it, and only their files leave.
Status Instances::Leave(const Device& device) {
  const Devices others = UsableOf(tiers_, device.tier_index);
  const auto keeps_to_it = [&](const auto& entry) { return entry.second.folder->route()->KeepsTo(device); };
  if (others.empty() || std::ranges::count(others, &device) > 0 || std::ranges::none_of(Entries(), keeps_to_it))
    return Status::OK();
  std::scoped_lock lock(catalogue_mutex_);
  std::map<const Device*, uint64_t> loads = Loads();
  std::map<std::string, Listing> listings;
  for (const Group& group : MovableGroupsOn(device)) {
    const Device* to =
        std::ranges::min(others, {}, [&](const Device* other) { return Fill(*other, loads[other] + group.bytes); });
    loads[to] += group.bytes;
    KAISO_RETURN_IF_ERROR(Shift(group, device, *to, &listings));
  }
  return Relist(std::move(listings));
}

Status Instances::Tidy(const std::string& label, const Entry& entry) {
  Listing listing = entry.listing;
  const auto relist = [&] {
    std::scoped_lock lock(catalogue_mutex_);
    return Relist({{label, listing}});
  };
  Route route;
  KAISO_RETURN_IF_ERROR(RouteOf(label, listing, &route));
  if (route != *entry.folder->route()) entry.folder->Reroute(route);  // A cache device has come or gone.
  const auto stays =
      std::ranges::find_if(route.homes, [&](const Device* home) { return route.KeepsTo(*home) && !home->leaving(); });
  if (stays != route.homes.begin() && stays != route.homes.end()) {  // The metadata must move.
    std::erase(listing.devices, (*stays)->id);
    listing.devices.insert(listing.devices.begin(), (*stays)->id);
    KAISO_RETURN_IF_ERROR(relist());
  }
  KAISO_RETURN_IF_ERROR(entry.folder->GatherSmallFiles());

  for (const Device* home : route.homes) {
    bool vacated = false;
    if (!route.KeepsTo(*home)) KAISO_RETURN_IF_ERROR(entry.folder->Vacate(*home, &vacated));
    if (!vacated) continue;
    std::erase(listing.devices, home->id);
    KAISO_RETURN_IF_ERROR(relist());
    if (std::ranges::count(entry.folder->route()->homes, home) > 0) break;  // It is being dropped.
    KAISO_RETURN_IF_ERROR(RemoveDirectory(tiers_.system(), JoinPath(home->path, entry.folder->directory())));
  }
  return Status::OK();
}

// Gives vlog instances the devices that the last tier has gained. Relatives get them at once, since they share chunks.
Status Instances::Restripe() {
  const Devices devices = UsableOf(tiers_, tiers_.LastDataTier());
  const auto lacked_by = [&](const Listing& listing) {
    Devices lacked = listing.vlog ? devices : Devices();
    std::erase_if(lacked, [&](const Device* device) { return std::ranges::count(listing.devices, device->id) > 0; });
    return lacked;
  };
  if (std::scoped_lock lock(mutex_);
      std::ranges::all_of(entries_, [&](const auto& entry) { return lacked_by(entry.second.listing).empty(); })) {
    return Status::OK();
  }
  std::scoped_lock lock(catalogue_mutex_);
  const auto held_back = FamiliesHeldBack([](const Entry&) { return true; });
  std::map<std::string, Listing> listings;
  for (const auto& [label, listing] : catalogue_.instances()) {
    for (const Device* device : held_back.contains(listing.family) ? Devices() : lacked_by(listing)) {
      KAISO_RETURN_IF_ERROR(
          MakeDirectory(tiers_.system(), JoinPath(device->path, DirectoryName(label, listing.serial))));
      listings.try_emplace(label, listing).first->second.devices.push_back(device->id);
    }
  }
  return Relist(std::move(listings));
}

// Moves the one group that does most for the fullest device. That is how an added device comes into use.
Status Instances::Balance(TierIndex tier) {
  const Devices devices = UsableOf(tiers_, tier);
  const auto crowded = [](const Device* device) { return Fill(*device, device->data_bytes()) >= kCrowdedFill; };
  if (devices.size() < 2 || std::ranges::none_of(devices, crowded) || Clock::now() < next_balance_[tier])
    return Status::OK();
  next_balance_[tier] = Clock::now() + kBalanceRest;
  std::scoped_lock lock(catalogue_mutex_);
  std::map<const Device*, uint64_t> loads = Loads();
  const auto fill = [&](const Device* device) { return Fill(*device, loads[device]); };
  const Device& from = *std::ranges::max(devices, {}, fill);
  const Device& to = *std::ranges::min(devices, {}, fill);
  if (fill(&from) < kCrowdedFill || fill(&from) - fill(&to) < kFillGap) return Status::OK();

  const auto target_fill = [&](const Group& group) { return Fill(to, loads[&to] + group.bytes); };
  std::vector<Group> groups = MovableGroupsOn(from);
  std::erase_if(groups, [&](const Group& group) {
    return target_fill(group) > fill(&from) - kFillGap / 2 ||
           (EntryOf(group.labels.front()).listing.vlog && tier == tiers_.LastDataTier());
  });
  if (groups.empty()) return Status::OK();
  const Group best = std::ranges::min(groups, {}, [&](const Group& group) {
    return std::max(Fill(from, SubtractOrZero(loads[&from], group.bytes)), target_fill(group));
  });
  std::map<std::string, Listing> listings;
  KAISO_RETURN_IF_ERROR(Shift(best, from, to, &listings));
  KAISO_RETURN_IF_ERROR(Relist(std::move(listings)));
  next_balance_.erase(tier);
  return Status::OK();
}

}  // namespace kaiso::storage
