#include "tier/membership.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <set>
#include <system_error>

#include "base/file.h"
#include "base/json.h"

namespace kaiso::storage {

void from_json(const Json& json, Standing& standing) { standing = EnumOf(json, Standing::kRemoved); }

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Member, tier, path, is_cache, standing, capacity_bytes, configured_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Membership, generation, node, cluster, home, members, retired)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Marker, device, membership)

namespace {

bool IsSound(const Membership& membership) {
  const auto home = membership.members.find(membership.home);
  return membership.home.empty() || (home != membership.members.end() && !home->second.is_cache);
}

class Survey {
 public:
  explicit Survey(System& system) : system_(system) {}

  const Membership& latest() const { return latest_; }

  // False if the configured devices are not all one node's.
  bool ReadMarkers(const std::vector<std::string>& configured, const std::map<std::string, std::string>& spellings) {
    for (std::string place; !(place = NextPlace(configured)).empty();) {
      Marker marker;
      const Status read = readings_[place].status =
          ReadMarker(system_, spellings.contains(place) ? spellings.at(place) : place, &marker);
      if (!read.ok()) continue;
      if (!latest_.node.empty() && marker.membership.node != latest_.node) {
        if (std::ranges::count(configured, place) > 0 && !FailedAt(place) && !latest_.retired.contains(place))
          return false;
        continue;
      }
      found_.insert(readings_[place].id = marker.device);
      if (latest_.node.empty() || marker.membership.generation > latest_.generation) latest_ = marker.membership;
    }
    return true;
  }

  void LayOver(TierConfig& tier) {
    for (const DeviceConfig& device : tier.devices) {
      const auto retired = latest_.retired.find(PlaceOf(device.path));
      if (retired == latest_.retired.end()) continue;
      retired->second.tier = tier.name;
      retired->second.configured_bytes = device.capacity_bytes;
      // A member has taken the removed device's place.
      if (latest_.members.contains(readings_[retired->first].id)) latest_.retired.erase(retired);
    }
    std::erase_if(tier.devices,
                  [&](const DeviceConfig& device) { return latest_.retired.contains(PlaceOf(device.path)); });
    for (DeviceConfig& device : tier.devices) {
      device.configured_bytes = device.capacity_bytes;
      const auto member = MemberAt(PlaceOf(device.path));
      if (member == latest_.members.end()) continue;
      device.id = *listed_.insert(member->first).first;
      device.standing = member->second.standing;
      // A capacity that the operator has edited since is the later word.
      if (device.configured_bytes == member->second.configured_bytes)
        device.capacity_bytes = member->second.capacity_bytes;
    }
  }

  // Call it once every tier has had LayOver.
  void Complete(TierConfig& tier) {
    for (const auto& [id, member] : latest_.members) {
      if (member.tier != tier.name || listed_.contains(id)) continue;
      // A cache is kept only if the config never had it.
      PathInfo info;
      const bool kept = member.is_cache ? member.configured_bytes == 0 && tier.role == TierRole::kCache &&
                                              system_.Stat(member.path, &info) != ENOENT
                                        : member.standing == Standing::kFailed || readings_[member.path].id == id ||
                                              IsFailing(readings_[member.path].status);
      if (kept)
        tier.devices.push_back(
            {.path = member.path, .capacity_bytes = member.capacity_bytes, .id = id, .standing = member.standing});
    }
    const auto stands = [&](const DeviceConfig& d) { return found_.contains(d.id) && d.standing != Standing::kFailed; };
    if (tier.role != TierRole::kData || std::ranges::none_of(tier.devices, stands)) return;
    for (DeviceConfig& device : tier.devices) {
      if (device.id.empty() || device.id == latest_.home || device.gone() || found_.contains(device.id)) continue;
      if (const Status& read = readings_[PlaceOf(device.path)].status; device.failed) {
        device.standing = Standing::kFailed;
      } else if (IsFailing(read)) {
        device.absence = MessageOf(read);
      }
    }
  }

 private:
  using Members = std::map<std::string, Member>;

  struct Reading {
    Status status;
    std::string id;  // Empty unless it is a device of this node.
  };

  // Not for a mistake, such as a wrong path or permission.
  static bool IsFailing(const Status& read) {
    return read.IsIOError() && MessageOf(read).ends_with(std::generic_category().message(EIO));
  }

  bool FailedAt(const std::string& place) const {
    return std::ranges::any_of(latest_.members, [&](const auto& entry) {
      return entry.second.path == place && entry.second.standing == Standing::kFailed;
    });
  }

  // Empty at the end. A failed or removed device may hang, so its folder is read only in search of another.
  std::string NextPlace(const std::vector<std::string>& configured) const {
    const auto unread = [&](const std::string& place) { return !readings_.contains(place); };
    for (const std::string& place : configured) {
      if (unread(place) && !FailedAt(place) && !latest_.retired.contains(place)) return place;
    }
    bool lacks_one = false;
    for (const auto& [id, member] : latest_.members) {
      if (member.is_cache || member.standing == Standing::kFailed || found_.contains(id)) continue;
      if (!readings_.contains(member.path)) return member.path;
      lacks_one = true;
    }
    const auto next = std::ranges::find_if(configured, unread);
    return lacks_one && next != configured.end() ? *next : "";
  }

  // The one whose marker is there, or else the one that was last seen there and has not turned up elsewhere.
  Members::const_iterator MemberAt(const std::string& place) {
    const auto marked = latest_.members.find(readings_[place].id);
    if (marked != latest_.members.end()) return marked;
    return std::ranges::find_if(latest_.members, [&](const auto& entry) {
      return entry.second.path == place && !found_.contains(entry.first);
    });
  }

  System& system_;
  Membership latest_;
  std::map<std::string, Reading> readings_;  // By place.
  std::set<std::string> found_;
  std::set<std::string> listed_;
};

}  // namespace

std::string PlaceOf(const std::string& path) {
  std::error_code no_working_folder;
  std::string place = (std::filesystem::absolute(path, no_working_folder) / "").lexically_normal().string();
  if (place.size() > 1) place.pop_back();
  // As it will come back from a marker.
  return place.empty() ? "/" : Json::parse(Dump(place)).get<std::string>();
}

Status ReadMarker(System& system, const std::string& folder, Marker* marker) {
  const std::string path = JoinPath(folder, kMarkerName);
  std::string content;
  KAISO_RETURN_IF_ERROR(ReadDocument(system, path, &content));
  return ParseJson(content, path, [&](const Json& json) -> Status {
    if (json.contains("siblings")) {
      return Status::NotSupported(path +
                                  " was written by an older Kaiso, whose devices this one cannot open; run that one, "
                                  "or empty every tier to start a new node");
    }
    json.get_to(*marker);
    return IsSound(marker->membership) ? Status::OK()
                                       : Status::Corruption(path + " is damaged: its devices make no sense");
  });
}

Status WriteMarker(System& system, const std::string& folder, const Marker& marker) {
  const std::string path = JoinPath(folder, kMarkerName);
  const std::string content = Dump(marker);
  // A full device must still open, so an unchanged marker is not written again.
  if (std::string old; ReadDocument(system, path, &old).ok() && old == content) return SyncDirectory(system, folder);
  const Status written = WriteDocument(system, path, content);
  return written.ok() ? written
                      : Status::IOError(MessageOf(written) + "; make the folder writable for this user, with room");
}

Membership Reconcile(System& system, std::vector<TierConfig>* tiers) {
  std::vector<std::string> configured;
  std::map<std::string, std::string> spellings;
  for (const TierConfig& tier : *tiers) {
    for (const DeviceConfig& device : tier.devices)
      spellings[configured.emplace_back(PlaceOf(device.path))] = device.path;
  }
  Survey survey(system);
  if (!survey.ReadMarkers(configured, spellings)) return survey.latest();
  for (TierConfig& tier : *tiers) survey.LayOver(tier);
  for (TierConfig& tier : *tiers) survey.Complete(tier);
  Membership latest = survey.latest();
  std::erase_if(latest.retired, [&](const auto& entry) { return std::ranges::count(configured, entry.first) == 0; });
  return latest;
}

}  // namespace kaiso::storage
