#include <random>

#include "fault/device_rig.h"

namespace kaiso::storage {
namespace {

// Replaces the one device of a tier, from wherever an earlier try got to.
Status Replace(DeviceRig& r, const std::string& tier) {
  const std::string old = r.Path(tier);
  KAISO_RETURN_IF_ERROR(r.At(r.Path(tier, 1)) != nullptr ? Status::OK()
                                                         : r.keeper().Add(tier, r.Path(tier, 1), 6 * kMiB));
  KAISO_RETURN_IF_ERROR(r.keeper().Resize(r.Path(tier, 1), 7 * kMiB));
  if (r.At(old) == nullptr) return Status::OK();
  KAISO_RETURN_IF_ERROR(r.keeper().Drain(old));
  KAISO_RETURN_IF_ERROR(r.Settle());
  return r.keeper().Remove(old);
}

// The commit log has two segments, and "db" shares a table on each tier with the closed "copy".
Status Prepare(DeviceRig& r) {
  KAISO_RETURN_IF_ERROR(r.Open());
  KAISO_RETURN_IF_ERROR(r.rig.node->ApplyScheme(r.rig.SchemeOf(0, 1, 1)));
  KAISO_RETURN_IF_ERROR(r.Write(40 * kKiB));
  KAISO_RETURN_IF_ERROR(r.rig.db->Compact());
  KAISO_RETURN_IF_ERROR(r.Write(40 * kKiB));
  KAISO_RETURN_IF_ERROR(r.rig.node->instances().Checkpoint("db", *r.rig.db, "copy"));
  return r.Settle();
}

class ReplacingADevice : public ::testing::TestWithParam<std::tuple<const char*, bool>> {};

// The fast device has the catalogue, the commit log and the manifests, and the slow one the metadata.
TEST_P(ReplacingADevice, LosesNothingWhereverItIsInterrupted) {
  const auto [tier, cuts_power] = GetParam();
  std::mt19937_64 random(TestSeed());
  const int stride = cuts_power || Rounds(1) > 1 ? 1 : 3;  // Reads are steps too, which makes errors many.
  for (int step = static_cast<int>(random() % stride);; step += stride) {
    SCOPED_TRACE(step);
    DeviceRig r(1, random() % 2 == 0 ? DriverKind::kPmem : DriverKind::kPosix);
    r.system.is_pmem = random() % 2 == 0;
    r.system.TrackDurability(r.Root());
    ASSERT_OK(Prepare(r));
    const Contents copied = r.contents;

    cuts_power ? r.system.CutPowerAfter(step) : r.system.FailOnceAfter(step, EIO);
    const Status replaced = Replace(r, tier);
    const bool interrupted = r.system.interrupted();
    ASSERT_TRUE(interrupted || replaced.ok()) << replaced.ToString();
    if (!cuts_power || !interrupted) r.system.Heal();
    r.Write().PermitUncheckedError();  // What is acknowledged after a failure must last too.
    r.system.CutPowerAfter(0);
    r.Close();
    r.system.Reboot(random());

    ASSERT_EQ(r.FindLoss(), "") << replaced.ToString();
    ASSERT_TRUE(!replaced.ok() || r.At(r.Path(tier)) == nullptr);
    ASSERT_OK(Replace(r, tier));
    ASSERT_OK(r.Write());
    r.Close();
    std::filesystem::remove_all(r.Path(tier));
    r.system.TrackDurability(r.Root());
    ASSERT_EQ(r.FindLoss(), "");
    std::unique_ptr<Engine> copy;
    ASSERT_OK(r.rig.node->instances().Open("copy", Instances::IfAbsent::kFail, &copy));
    ASSERT_TRUE(Holds(*copy, copied));
    if (!interrupted) break;
  }
}

INSTANTIATE_TEST_SUITE_P(Faults, ReplacingADevice,
                         ::testing::Combine(::testing::Values("fast", "slow"), ::testing::Bool()),
                         [](const auto& test) {
                           return std::string(std::get<0>(test.param)) +
                                  (std::get<1>(test.param) ? "_PowerCut" : "_IoError");
                         });

}  // namespace
}  // namespace kaiso::storage
