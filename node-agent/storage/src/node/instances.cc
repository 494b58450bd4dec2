#include "node/instances.h"

#include <rocksdb/env.h>

#include <algorithm>
#include <format>
#include <iterator>
#include <regex>

#include "engine/steering.h"
#include "fs/key_bounds.h"
#include "fs/log_witness.h"
#include "fs/placement_listener.h"
#include "fs/tier_file_system.h"
#include "tier/block_cache.h"
#include "vlog/vlog.h"

namespace kaiso::storage {
namespace {

bool Lists(const Listing& listing, const Device& device) { return std::ranges::count(listing.devices, device.id) > 0; }

// Lower is better.
std::pair<int, bool> Unfitness(const Device* device) {
  return {device->gone() ? 2 : (device->standing == Standing::kDraining ? 1 : 0), device->shunned || !device->works()};
}

// Its first listed device in the tier, or else one that its whole family picks alike, since they share hard links.
Device* DeviceFor(const TierSet& tiers, const Listing& listing, TierIndex tier) {
  Devices devices = tiers.DevicesOf(tier);
  for (const std::string& id : listing.devices) {
    if (const auto listed = std::ranges::find(devices, id, &Device::id); listed != devices.end()) return *listed;
  }
  Devices staying;
  std::ranges::remove_copy_if(devices, std::back_inserter(staying), &Device::leaving);
  return staying.empty() ? std::ranges::min(devices, {}, Unfitness) : staying[listing.family % staying.size()];
}

Status RequireDevices(const Folder& folder) {
  for (const Device* device : Devices(folder.route()->homes)) {
    if (device->gone())
      return Status::IOError(std::format("its device {} cannot be used: {}", device->path, device->problem()));
  }
  return Status::OK();
}

Status Lost(const std::string& label, const std::string& cause) {
  return Status::Corruption(std::format("instance \"{}\" is not whole: {}", label, cause));
}

// False if none of its tables had a cached tail.
bool DistrustTails(const Folder& folder) {
  bool any = false;
  for (const auto& [name, file] : folder.Files()) any |= folder.tiers().tables().blocks().DistrustTail(*file);
  return any;
}

// It tells an instance's directory from one that a user has given a name like it.
bool IsInstanceFile(const std::string& name) {
  static const std::regex kNames(
      R"((CURRENT|IDENTITY|LOCK|VLOG|(MANIFEST|OPTIONS)-\d{6,}|\d{6,}\.(sst|blob|log|dbtmp))"
      R"(|\d{6,}-[0-9a-f]{16}\.(buffer|chunk)|ingest-L\d-\d+-.\.sst|wrote-(\d+|MANIFEST-\d+-\d+)))"
      R"((\.dbtmp|\.length|\.staged)*)");
  return std::regex_match(name, kNames);
}

struct Leftovers {
  std::vector<std::string> files;
  std::vector<std::string> directories;

  Status Remove(System& system) const {
    for (const std::string& path : files) KAISO_RETURN_IF_ERROR(RemoveFile(system, path));
    for (const std::string& path : directories) KAISO_RETURN_IF_ERROR(RemoveDirectory(system, path));
    return Status::OK();
  }
};

Status FindLeftovers(System& system, const Catalogue& catalogue, const Device& device, Leftovers* leftovers) {
  std::vector<std::string> names;
  KAISO_RETURN_IF_ERROR(ListDirectory(system, device.path, &names));
  for (const std::string& name : names) {
    const std::string path = JoinPath(device.path, name);
    if (name.ends_with(kStagedSuffix)) leftovers->files.push_back(path);
    const std::optional<uint64_t> serial = SerialOfDirectory(name);
    if (PathInfo info; !serial || system.Stat(path, &info) != 0 || !info.is_directory) continue;
    const auto listed = catalogue.instances().find(name.substr(0, name.find('.')));
    const bool lives = listed != catalogue.instances().end() && listed->second.serial == *serial;
    if (lives && Lists(listed->second, device)) continue;
    std::vector<std::string> files;
    KAISO_RETURN_IF_ERROR(ListDirectory(system, path, &files));
    const bool may_be_own = files.empty() ? catalogue.WasIssued(*serial) : std::ranges::any_of(files, IsInstanceFile);
    if (!may_be_own) continue;
    // An instance writes to a new device only once that is listed.
    if (!catalogue.WasIssued(*serial) || (lives && !files.empty())) {
      return Status::Corruption(path +
                                " is newer than the catalogue, so the devices are not all from the same moment; or, if "
                                "you made that folder, move it off the device");
    }
    if (std::ranges::all_of(files, IsInstanceFile)) leftovers->directories.push_back(path);
  }
  return Status::OK();
}

}  // namespace

Status Instances::Recover() {
  // Every device is judged before any is changed, since the catalogue may be the one at fault.
  Leftovers leftovers;
  for (const auto& device : tiers_.devices()) {
    if (device->tier.role == TierRole::kCache || device->gone()) continue;
    KAISO_RETURN_IF_ERROR(FindLeftovers(tiers_.system(), catalogue_, *device, &leftovers));
  }
  KAISO_RETURN_IF_ERROR(leftovers.Remove(tiers_.system()));
  Folder::Inodes inodes;
  for (const auto& [label, listing] : std::map(catalogue_.instances())) {
    KAISO_RETURN_IF_ERROR(CoverNewTiers(label, listing));
    Entry& entry = entries_[label];
    entry.listing = catalogue_.instances().at(label);
    KAISO_RETURN_IF_ERROR(NewFolder(label, entry.listing, &entry.folder));
    entry.recovered = RequireDevices(*entry.folder).ok();
    if (entry.recovered) entry.health = entry.folder->Recover(&inodes);
    // A device that fails may work again, and only a new start would find the files then.
    if (entry.health.IsIOError() && !entry.health.IsPathNotFound() && !entry.health.IsNoSpace()) return entry.health;
  }
  DropUnclaimedCopies();
  return Status::OK();
}

Status Instances::RecoverLate(const std::string& label, Entry entry) {
  std::shared_ptr<void> claim;
  if (!RequireDevices(*entry.folder).ok() || !Claim(label, &entry, &claim).ok() || entry.recovered) return Status::OK();
  Folder::Inodes inodes;
  const Status health = entry.folder->Recover(&inodes);
  std::scoped_lock lock(mutex_);
  entries_.at(label).recovered = true;
  return entries_.at(label).health = health;
}

Status Instances::ClearLeftovers(const Device& device) {
  std::scoped_lock catalogue_lock(catalogue_mutex_);
  if (std::scoped_lock lock(mutex_);
      std::ranges::any_of(drafts_, [&](const auto& draft) { return Lists(draft.second, device); })) {
    return Status::Busy("a replica is being made on " + device.path + "; try again");
  }
  // Rehome lets go of their files first, which may be those of an earlier mount.
  const auto holds_files = [&](const auto& entry) {
    return entry.second.recovered && Lists(entry.second.listing, device);
  };
  if (std::scoped_lock lock(mutex_); std::ranges::any_of(entries_, holds_files)) {
    return Status::Busy("a replica on " + device.path + " has yet to stop; try again");
  }
  KAISO_RETURN_IF_ERROR(catalogue_.List({}));  // A change that failed may be on disk all the same.
  Leftovers leftovers;
  KAISO_RETURN_IF_ERROR(FindLeftovers(tiers_.system(), catalogue_, device, &leftovers));
  return leftovers.Remove(tiers_.system());
}

std::vector<std::string> Instances::OnFailedDevices() const {
  std::vector<std::string> labels;
  for (const Device* device : tiers_.devices()) {
    if (device->standing != Standing::kFailed) continue;
    std::scoped_lock lock(mutex_);
    for (const auto& [label, entry] : entries_) {
      if (Lists(entry.listing, *device)) labels.push_back(label);
    }
  }
  return labels;
}

size_t Instances::CountOn(const Device& device) const {
  std::scoped_lock lock(mutex_);
  return std::ranges::count_if(entries_, [&](const auto& entry) { return Lists(entry.second.listing, device); }) +
         std::ranges::count_if(drafts_, [&](const auto& draft) { return Lists(draft.second, device); });
}

Status Instances::RequireNoneOn(const Device& device) {
  std::scoped_lock lock(catalogue_mutex_);
  if (const size_t count = CountOn(device); count > 0) {
    return Status::Busy(std::format("{} still has {} of this node's replicas", device.path, count));
  }
  return catalogue_.List({});  // A change that failed may be on disk all the same.
}

Status Instances::CoverNewTiers(const std::string& label, Listing listing) {
  const size_t before = listing.devices.size();
  for (TierIndex tier = 0; tier < tiers_.tiers().size(); ++tier) {
    const Device& device = *DeviceFor(tiers_, listing, tier);
    if (device.tier.role != TierRole::kData || Lists(listing, device)) continue;
    KAISO_RETURN_IF_ERROR(MakeDirectory(tiers_.system(), JoinPath(device.path, DirectoryName(label, listing.serial))));
    listing.devices.push_back(device.id);
  }
  return listing.devices.size() == before ? Status::OK() : catalogue_.List({{label, listing}});
}

// In each data tier, the device with the fewest instances for its size. The last tier comes first.
std::vector<std::string> Instances::ChooseDevices(EngineKind engine) const {
  const auto crowding = [&](const Device* device) {
    const size_t instances = CountOn(*device);  // With those being made, since many are founded at once.
    return std::pair(Unfitness(device),
                     static_cast<double>(instances + 1) / static_cast<double>(device->space.capacity()));
  };
  std::vector<std::string> chosen;
  for (TierIndex tier = tiers_.tiers().size(); tier-- > 0;) {
    if (tiers_.tiers()[tier].role != TierRole::kData) continue;
    chosen.push_back(std::ranges::min(tiers_.DevicesOf(tier), {}, crowding)->id);
  }
  for (const Device* stripe : tiers_.DevicesOf(tiers_.LastDataTier())) {
    if (engine == EngineKind::kVlog && stripe->usable() && stripe->id != chosen.front()) chosen.push_back(stripe->id);
  }
  return chosen;
}

Status Instances::RouteOf(const std::string& label, const Listing& listing, Route* route) const {
  for (const std::string& id : listing.devices) {
    route->homes.push_back(tiers_.FindDevice(id));
    if (route->homes.back() == nullptr) return Lost(label, std::format("its device {} is not among the tiers", id));
  }
  for (TierIndex tier = 0; tier < tiers_.tiers().size(); ++tier)
    route->by_tier[tier] = DeviceFor(tiers_, listing, tier)->index;
  for (Device* device : tiers_.DevicesOf(tiers_.LastDataTier())) {
    if (listing.vlog && Lists(listing, *device) && !device->leaving()) route->stripes.push_back(device);
  }
  return Status::OK();
}

Status Instances::NewFolder(const std::string& label, const Listing& listing, std::shared_ptr<Folder>* folder) const {
  Route route;
  KAISO_RETURN_IF_ERROR(RouteOf(label, listing, &route));
  *folder = std::make_shared<Folder>(tiers_, DirectoryName(label, listing.serial), std::move(route),
                                     listing.vlog ? EngineKind::kVlog : EngineKind::kLsm);
  return Status::OK();
}

std::vector<std::string> Instances::Labels() const {
  std::scoped_lock lock(mutex_);
  std::vector<std::string> labels;
  for (const auto& entry : entries_) labels.push_back(entry.first);
  return labels;
}

Status Instances::SetKeyspace(const std::string& label, KeyspaceId keyspace) {
  std::scoped_lock lock(mutex_);
  const auto found = entries_.find(label);
  if (found == entries_.end()) {
    foretold_[label] = keyspace;
  } else if (found->second.in_use.expired()) {
    found->second.folder->SetKeyspace(keyspace);
  } else {
    return Status::Busy(std::format("instance \"{}\" is open", label));
  }
  return Status::OK();
}

Instances::Entry Instances::EntryOf(const std::string& label) const {
  std::scoped_lock lock(mutex_);
  return entries_.at(label);
}

Status Instances::Claim(const std::string& label, Entry* entry, std::shared_ptr<void>* claim) {
  std::scoped_lock lock(mutex_);
  const auto found = entries_.find(label);
  if (found == entries_.end()) return Status::NotFound(std::format("no instance is called \"{}\"", label));
  if (!found->second.in_use.expired()) return Status::Busy(std::format("instance \"{}\" is open", label));
  found->second.in_use = *claim = std::make_shared<bool>();
  *entry = found->second;
  return Status::OK();
}

Status Instances::Open(const std::string& label, IfAbsent if_absent, std::unique_ptr<Engine>* engine) {
  Entry entry;
  std::shared_ptr<void> claim;
  if (Status claimed = Claim(label, &entry, &claim); !claimed.ok()) {
    if (!claimed.IsNotFound() || if_absent == IfAbsent::kFail) return claimed;
    return Create(label, if_absent == IfAbsent::kCreateVlog ? EngineKind::kVlog : EngineKind::kLsm, engine);
  }
  Status opened = RequireDevices(*entry.folder);
  if (opened.ok()) opened = entry.recovered ? entry.health : Status::IOError("its device has only just come back");
  if (opened.ok()) opened = CheckWitness(*entry.folder);
  if (opened.ok()) {
    opened = OpenEngine(entry.folder, Opening::kExisting, claim, engine);
    // The tail of an earlier table with the same name and size fails RocksDB's check of the unique ID.
    if (opened.IsCorruption() && DistrustTails(*entry.folder))
      opened = OpenEngine(entry.folder, Opening::kExisting, claim, engine);
  }
  {
    std::scoped_lock lock(mutex_);
    entries_.at(label).was_opened = true;
  }
  DropUnclaimedCopies();
  // RocksDB calls a missing CURRENT file an invalid argument.
  const bool lost = opened.IsCorruption() || opened.IsPathNotFound() || opened.IsInvalidArgument();
  return lost ? Lost(label, MessageOf(opened)) : opened;
}

Status Instances::OpenEngine(const std::shared_ptr<Folder>& folder, Opening opening, std::shared_ptr<void> claim,
                             std::unique_ptr<Engine>* engine) {
  // The engine lets go of its environment last, and so of the claim.
  const auto kept = std::make_shared<std::pair<std::shared_ptr<void>, std::unique_ptr<rocksdb::Env>>>(
      std::move(claim),
      rocksdb::NewCompositeEnv(NewTierFileSystem(folder, pool_.config().table_file_bytes, pool_.config().unlogged)));
  rocksdb::Options options = pool_.options();
  options.create_if_missing = opening == Opening::kNew;
  options.disable_auto_compactions = opening == Opening::kTrial;
  options.listeners.push_back(NewPlacementListener(folder));
  options.table_properties_collector_factories.push_back(NewKeyBoundsRecorder());
  const std::shared_ptr<rocksdb::Env> env(kept, kept->second.get());
  std::unique_ptr<Engine> opened;
  if (folder->engine() == EngineKind::kVlog) {
    KAISO_RETURN_IF_ERROR(Vlog::Open(values_, folder, options, env, &opened));
  } else if (folder->Find(std::string(kVlogMarker)) != nullptr) {
    return Status::Corruption("it is a vlog instance, and the catalogue says that it is not");
  } else {
    const auto steering = opening == Opening::kTrial
                              ? nullptr
                              : std::make_shared<Steering>(folder, pool_.config(), [this] { pool_.CallReview(); });
    std::unique_ptr<Lsm> lsm;
    KAISO_RETURN_IF_ERROR(Lsm::Open(pool_, folder->keyspace(), options, env, DatabasePath(*folder), &lsm, steering));
    opened = std::move(lsm);
  }
  if (!pool_.config().unlogged) KAISO_RETURN_IF_ERROR(WitnessNewestLog(*folder));
  KAISO_RETURN_IF_ERROR(DescribeTables(opened->db(), *folder));
  *engine = std::move(opened);
  return Status::OK();
}

Status Instances::Drop(const std::string& label) {
  {
    std::scoped_lock lock(mutex_);
    foretold_.erase(label);
  }
  Entry entry;
  std::shared_ptr<void> claim;
  KAISO_RETURN_IF_ERROR(Claim(label, &entry, &claim));
  {
    std::scoped_lock catalogue_lock(catalogue_mutex_);
    Status unlisted = catalogue_.Unlist(label);
    std::scoped_lock lock(mutex_);
    if (!unlisted.ok()) {
      // It may be unlisted all the same, and then the next start would remove any new writes with it.
      entries_.at(label).health = Status::IOError(std::format("instance \"{}\" is half dropped; drop it again", label));
      return unlisted;
    }
    entries_.erase(label);
  }
  if (const Status destroyed = entry.folder->Destroy(); !destroyed.ok()) {
    tiers_.events().Add(Severity::kWarning, MessageOf(destroyed) + "; it will be removed at the next start");
  }
  DropUnclaimedCopies();
  return Status::OK();
}

void Instances::DropUnclaimedCopies() {
  std::unique_lock lock(mutex_);
  if (!std::ranges::all_of(entries_, [](const auto& entry) { return entry.second.was_opened; })) return;
  lock.unlock();
  tiers_.tables().DropUnclaimed();
}

}  // namespace kaiso::storage
