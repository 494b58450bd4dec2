#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "base/system.h"
#include "tier/home.h"

namespace kaiso::storage {

struct Listing {
  uint64_t serial = 0;
  uint64_t family = 0;  // The serial of the instance that it descends from by checkpoints, or its own.
  // The IDs of the devices with a directory of the instance. The first holds its metadata. It keeps to the
  // first in each tier, and is moving off any others.
  std::vector<std::string> devices;
  bool vlog = false;  // Then it keeps to all of those in the last data tier that are not leaving.
};

// "<label>.<serial>", so that a label can come back and a directory never does.
std::string DirectoryName(const std::string& label, uint64_t serial);
std::optional<uint64_t> SerialOfDirectory(const std::string& name);

// The instances that must exist. Durability: each change is synced on OK; after a failure
// it may or may not have been made. Threading: one thread at a time.
class Catalogue {
 public:
  Catalogue(System& system, const Home& home) : system_(system), home_(home) {}

  // With `may_create`, an absent catalogue starts empty. Otherwise it is Corruption.
  Status Load(bool may_create);

  const std::map<std::string, Listing>& instances() const { return instances_; }
  bool WasIssued(uint64_t serial) const { return serial < next_serial_; }

  Status IssueSerial(uint64_t* serial);
  // Adds or replaces these, all or none.
  Status List(std::map<std::string, Listing> listings);
  Status Unlist(const std::string& label);

 private:
  Status Commit(std::map<std::string, Listing> instances);

  System& system_;
  const Home& home_;
  std::map<std::string, Listing> instances_;
  uint64_t next_serial_ = 1;
};

}  // namespace kaiso::storage
