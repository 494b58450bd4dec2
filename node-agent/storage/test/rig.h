#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "node/node.h"
#include "scratch_folder.h"

#define ASSERT_OK(expression) ASSERT_EQ((expression).ToString(), "OK")
#define EXPECT_OK(expression) EXPECT_EQ((expression).ToString(), "OK")

namespace kaiso::storage {

using Contents = std::map<std::string, std::string>;

struct RigTier {
  std::string name;
  uint64_t capacity_bytes = 256 * kMiB;
  DriverKind driver = DriverKind::kPosix;
  TierRole role = TierRole::kData;
  int devices = 1;
};

// A node with one open instance in a scratch folder. Its files are tiny, so that a few
// megabytes fill several levels, and nothing moves unless the test calls Settle.
class Rig {
 public:
  explicit Rig(const std::vector<RigTier>& tiers, System& system = System::Real(),
               const std::string& parent = testing::TempDir());

  // Closes whatever is open first. The instance is called "db".
  Status Open();
  void Close();
  Lsm& lsm() const { return dynamic_cast<Lsm&>(*db); }

  std::string PathOf(const std::string& tier, int device = 0) const;
  // The files under a tier with the suffix, by path within the device, and their sizes.
  std::map<std::string, uint64_t> FilesOn(const std::string& tier, const std::string& suffix = "") const;
  // The tables of instances, without cached copies.
  size_t TablesOn(const std::string& tier) const;
  size_t CopiesOn(const std::string& tier) const;
  // Puts the log and the levels before `cut` on one tier, and the rest on another.
  Scheme SchemeOf(TierIndex upper, int cut, TierIndex lower, uint64_t cache_bytes = 0) const;

  ScratchFolder folder;
  NodeConfig config;
  Instances::IfAbsent creating = Instances::IfAbsent::kCreate;
  std::unique_ptr<Node> node;
  std::unique_ptr<Engine> db;

 private:
  System& system_;
};

// KAISO_SEED, or under KAISO_SOAK a new one, or else the test's own. It is printed, so that a failure can be run again.
uint64_t TestSeed();
// How many rounds a random test runs: `quick`, or many more under KAISO_SOAK.
int Rounds(int quick);

std::string KeyOf(int number);
// Incompressible, and different for each seed.
std::string ValueOf(uint64_t seed, size_t size = 1000);

Status Put(Engine& db, const std::string& key, const std::string& value, const ValueHeader& header = {});
// Writes the keys [first, end) in a shuffled order, and records the acknowledged ones.
Status Load(Engine& db, int first, int end, Contents* acknowledged, uint64_t seed = 0);
// The value, or the status in angle brackets.
std::string Get(Engine& db, const std::string& key);
// Checks both a scan and a get of every key.
::testing::AssertionResult Holds(Engine& db, const Contents& expected);

}  // namespace kaiso::storage
