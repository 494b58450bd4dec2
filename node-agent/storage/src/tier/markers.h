#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "tier/membership.h"
#include "tier/tier_set.h"

namespace kaiso::storage {

// Locks a node's devices, and keeps their markers current. Threading: any thread.
class MarkerSet {
 public:
  explicit MarkerSet(TierSet& tiers) : tiers_(tiers) {}

  // Locks the devices, checks that they are one node's and that none is missing, and only then marks the blank ones.
  // Sets each device's ID, and the home. A cache device that fails is left out. `found` is from Reconcile.
  Status Claim(Membership found);
  // Makes the devices the node's members. Durability: on OK, every marker is synced.
  Status Establish();

  // Never waits for I/O.
  Membership membership() const;

  // Durability: on OK, the home's marker has the change, which a restart will then find. After a failure the change
  // is not in force, but a restart may find it until Spread has succeeded.
  Status Change(const std::function<void(Membership&)>& edit);
  // Brings the markers of the devices that work up to date. It does no I/O if they are.
  Status Spread();

  // Locks and marks a new device, whose folder must be empty, and gives it its ID. It is no member yet.
  Status Prepare(Device& device);
  // Locks a data device that was gone, if it is still the same one.
  Status Recognise(Device& device);
  // Locks and marks a cache device that was left out. It must be blank, or a cache of this node.
  Status Reclaim(Device& device);

 private:
  Status CheckMembers(const Membership& found) const;
  Status Commit(Membership next);
  Status Write(const Device& device, const Membership& membership);
  void Set(Membership membership);

  TierSet& tiers_;

  std::mutex writing_mutex_;  // Held across I/O.
  uint64_t last_generation_ = 0;
  bool in_doubt_ = false;
  std::map<std::string, uint64_t> written_;  // Generations, by device.

  mutable std::mutex mutex_;
  Membership membership_;
};

}  // namespace kaiso::storage
