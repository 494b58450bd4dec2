#pragma once

#include "fault/fault_system.h"
#include "rig.h"
#include "tier/block_cache.h"

namespace kaiso::storage {

// 17 MB on the slow tier. Each table has a few hot blocks, which come to 1.7 MB, and the cache has 2.25 MiB.
class BlockCacheTest : public testing::TestWithParam<DriverKind> {
 protected:
  static constexpr int kKeys = 16000;
  static constexpr int kHotEvery = 40;
  static constexpr uint64_t kHotKeys = kKeys / kHotEvery;
  static constexpr uint64_t kBudget = 2304 * kKiB;
  static constexpr uint64_t kFewReads = kHotKeys / 10;

  void SetUp() override {
    scheme_.block_cache = true;
    ASSERT_OK(rig_.Open());
    ASSERT_OK(rig_.node->ApplyScheme(scheme_));
    ASSERT_OK(Load(*rig_.db, 0, kKeys, &contents_));
    ASSERT_OK(rig_.db->Compact());
    ASSERT_OK(rig_.db->WaitForCompactions());
    ASSERT_OK(rig_.node->Settle());
  }

  Device& Fast() const { return rig_.node->tiers().DeviceAt(0); }
  Device& Slow() const { return rig_.node->tiers().DeviceAt(1); }
  BlockCache& Blocks() const { return rig_.node->tiers().tables().blocks(); }
  BlockStore& Store() const { return Blocks().StoreOn(Fast()); }

  // Reads each hot key once, and returns how many reads went to the slow tier.
  uint64_t SlowReads(int first = 0, int step = kHotEvery) {
    const uint64_t before = Slow().reads;
    for (int number = 0; std::cmp_less(number, kHotKeys); ++number) {
      const std::string key = KeyOf(first + number * step);
      EXPECT_EQ(Get(*rig_.db, key), contents_[key]);
      Blocks().Write();
    }
    return Slow().reads - before;
  }

  void Warm(int first = 0, int step = kHotEvery, int passes = 6) {
    for (int pass = 0; pass < passes; ++pass) {
      SlowReads(first, step);
      ASSERT_OK(rig_.node->Settle());
    }
  }

  FaultSystem system_;
  Rig rig_{{{"fast", 4 * kMiB, GetParam()}, {"slow"}}, system_};
  Scheme scheme_ = rig_.SchemeOf(1, 0, 1, kBudget);
  Contents contents_;
};

}  // namespace kaiso::storage
