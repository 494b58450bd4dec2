#include "plan/slowness.h"

#include <gtest/gtest.h>

namespace kaiso::storage {
namespace {

const DeviceProfile kFlash{
    .reads = {{1, 10'000}, {32, 200'000}}, .writes = {{1, 5'000}, {16, 20'000}}, .stream_write_bytes_per_second = 1e9};
const ProbeTime kLate{Seconds(0.2), Seconds(0.001)};
const ProbeTime kPrompt{Seconds(0.001), Seconds(0.001)};

// The probes that it takes to reach the verdict, or 0 if a thousand do not.
int ProbesUntil(bool slow, Slowness& slowness, const ProbeTime& probe, const DeviceProfile& profile = kFlash) {
  for (int count = 1; count <= 1000; ++count) {
    if (slowness.Observe(probe, profile) == slow) return count;
  }
  return 0;
}

TEST(Slowness, ComesAndGoesAndEachRelapseLastsLonger) {
  Slowness slowness;
  for (const int times : {1, 2, 4}) {
    EXPECT_EQ(ProbesUntil(true, slowness, kLate), Slowness::kProbesUntilSlow);
    EXPECT_EQ(ProbesUntil(false, slowness, kPrompt), times * Slowness::kProbesUntilWell);
  }
}

TEST(Slowness, IsNotBusynessAStalledMachineAHiccupOrADisksNature) {
  Slowness slowness;
  for (const Traffic& traffic :
       {Traffic{.reads = 60'000}, {.syncs = 6'000}, {.read_bytes = 3e8}, {.written_bytes = 3e8}}) {
    EXPECT_EQ(ProbesUntil(true, slowness, {kLate.took, kLate.elsewhere, traffic}), 0);
  }
  EXPECT_EQ(ProbesUntil(true, slowness, {kLate.took, Seconds(0.1)}), 0);
  EXPECT_EQ(ProbesUntil(true, slowness, kLate, {.reads = {{1, 60}}, .writes = {{1, 60}}}), 0);
  for (int count = 0; count < 1000; ++count) ASSERT_FALSE(slowness.Observe(count % 3 == 0 ? kPrompt : kLate, kFlash));
}

}  // namespace
}  // namespace kaiso::storage
