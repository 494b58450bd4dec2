#include <algorithm>
#include <utility>

#include "fault/log_rig.h"

namespace kaiso::storage {
namespace {

enum class Medium : uint8_t { kPosix, kMapped, kPmem };
enum class Blow : uint8_t { kPowerCut, kKillThenPowerCut, kIoError, kNoSpace };

// A log's life: its creation, new and reused segments, a large record, a drop, another tier and a restart.
class Life {
 public:
  explicit Life(Medium medium) : r(medium == Medium::kPosix ? DriverKind::kPosix : DriverKind::kPmem) {
    r.system.is_pmem = medium == Medium::kPmem;
    r.system.TrackDurability(r.rig.folder.path());
  }

  Status Live() {
    KAISO_RETURN_IF_ERROR(Retrying([&] { return r.Open(); }));
    for (const size_t kib : {1, 30, 30, 5, 20, 70, 2}) KAISO_RETURN_IF_ERROR(Append(kib));
    droppable_ = acknowledged_.size() - 1;
    r.log->DropBefore(r.places.back().segment);
    for (const size_t kib : {40, 40}) KAISO_RETURN_IF_ERROR(Append(kib));
    r.MoveLogTo(1);
    KAISO_RETURN_IF_ERROR(Retrying([&] { return r.Open(); }));
    for (const size_t kib : {1, 40, 40}) KAISO_RETURN_IF_ERROR(Append(kib));
    return Status::OK();
  }

  // Whatever a replay shows is promised from then on.
  void Check() {
    ASSERT_OK(r.Open());
    if (!r.records.empty() && r.records.back() == attempted_) acknowledged_.push_back(attempted_);
    attempted_.clear();
    ASSERT_LE(r.records.size(), acknowledged_.size());
    ASSERT_GE(r.records.size() + droppable_, acknowledged_.size());
    ASSERT_TRUE(std::equal(r.records.rbegin(), r.records.rend(), acknowledged_.rbegin()));
  }

  Status Append(size_t kib) {
    attempted_ = std::string(kib * kKiB, ++letter_);
    KAISO_RETURN_IF_ERROR(Retrying([&] { return r.Append(attempted_); }));
    acknowledged_.push_back(std::exchange(attempted_, ""));
    return Status::OK();
  }

  LogRig r;

 private:
  template <typename Step>
  static Status Retrying(Step step) {
    const Status status = step();
    return status.IsNoSpace() ? step() : status;
  }

  char letter_ = 'a';
  std::vector<std::string> acknowledged_;
  size_t droppable_ = 0;
  std::string attempted_;
};

class CommitLogInterrupted : public testing::TestWithParam<std::tuple<Medium, Blow>> {};
INSTANTIATE_TEST_SUITE_P(All, CommitLogInterrupted,
                         testing::Combine(testing::Values(Medium::kPosix, Medium::kMapped, Medium::kPmem),
                                          testing::Values(Blow::kPowerCut, Blow::kKillThenPowerCut, Blow::kIoError,
                                                          Blow::kNoSpace)));

// Returns whether the life was long enough to reach the step.
bool Interrupt(Medium medium, Blow blow, int step, uint64_t seed) {
  Life life(medium);
  FaultSystem& system = life.r.system;
  if (blow == Blow::kIoError || blow == Blow::kNoSpace) {
    system.FailOnceAfter(step, blow == Blow::kIoError ? EIO : ENOSPC);
  } else {
    system.CutPowerAfter(step);
  }
  const Status lived = life.Live();
  life.r.log.reset();
  const bool reached = system.interrupted();
  EXPECT_TRUE(lived.ok() || (reached && blow != Blow::kNoSpace)) << lived.ToString();
  if (blow != Blow::kPowerCut) {
    system.Heal();
    life.Check();
    life.r.Kill();
  }
  system.Reboot(seed);
  life.Check();
  if (testing::Test::HasFailure()) return false;

  EXPECT_OK(life.Append(3));
  life.r.Kill();
  system.Reboot(seed + 1);
  life.Check();
  life.r.log.reset();
  EXPECT_EQ(life.r.SpaceOf(0).Used() + life.r.SpaceOf(1).Used(), 0);
  return reached;
}

TEST_P(CommitLogInterrupted, AtEveryStepKeepsWhatItPromised) {
  const auto [medium, blow] = GetParam();
  uint64_t seed = TestSeed();
  for (int round = 0; round < Rounds(1); ++round) {
    int step = 0;
    while (Interrupt(medium, blow, step, seed += 2) && !HasFailure()) ++step;
    ASSERT_FALSE(HasFailure()) << "step " << step;
    EXPECT_GT(step, 50);
  }
}

}  // namespace
}  // namespace kaiso::storage
