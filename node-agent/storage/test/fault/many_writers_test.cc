// Callers who write at once share a batch and a sync, and each must hear what became of its own write.
#include <random>
#include <thread>

#include "fault/fault_system.h"
#include "fault/inspect.h"

namespace kaiso::storage {
namespace {

constexpr int kCallers = 16;

std::string KeyOfCaller(int caller, char half) { return KeyOf(caller) + half; }

// Those of every fourth caller are too large to be combined.
std::string ValueOfCaller(int caller, uint64_t turn) {
  return std::to_string(turn) + " " + ValueOf(turn * kCallers + caller, caller % 4 == 0 ? 5000 : 200);
}

struct Outcome {
  uint64_t acknowledged = 0;  // The last such turn.
  Status failure;
};
using Outcomes = std::array<Outcome, kCallers>;

// Each caller overwrites its own pair of keys until that fails.
Outcomes WriteUntilFailure(Engine& db) {
  constexpr uint64_t kMostTurns = 10'000;
  Outcomes outcomes;
  const auto write = [&](int caller) {
    const std::string left = KeyOfCaller(caller, 'l');
    const std::string right = KeyOfCaller(caller, 'r');
    for (Outcome& outcome = outcomes[caller]; outcome.acknowledged < kMostTurns; ++outcome.acknowledged) {
      const std::string value = ValueOfCaller(caller, outcome.acknowledged + 1);
      const std::array<Write, 2> pair{
          {{.key = {.bytes = left}, .value = {.bytes = value}}, {.key = {.bytes = right}, .value = {.bytes = value}}}};
      outcome.failure = db.Apply(pair, 0);
      if (!outcome.failure.ok()) return;
    }
    ADD_FAILURE() << "caller " << caller << " never heard of the fault";
  };
  std::vector<std::jthread> callers;
  callers.reserve(kCallers);
  for (int caller = 0; caller < kCallers; ++caller) callers.emplace_back(write, caller);
  callers.clear();
  return outcomes;
}

// A write that failed may have been stored, but only whole.
void ExpectStored(Engine& db, const Outcomes& outcomes) {
  for (int caller = 0; caller < kCallers; ++caller) {
    const uint64_t turn = outcomes[caller].acknowledged;
    const std::string left = Get(db, KeyOfCaller(caller, 'l'));
    const std::string kept = turn == 0 ? Get(db, "never written") : ValueOfCaller(caller, turn);
    EXPECT_TRUE(left == kept || left == ValueOfCaller(caller, turn + 1))
        << "caller " << caller << " wrote turn " << turn << ", and reads " << left.substr(0, left.find(' '));
    EXPECT_TRUE(left == Get(db, KeyOfCaller(caller, 'r'))) << "half of a write of caller " << caller;
  }
}

class ManyWriters : public testing::TestWithParam<DriverKind> {};

TEST_P(ManyWriters, KeepEveryAcknowledgedWriteWholeThroughAPowerCut) {
  std::mt19937_64 random(TestSeed());
  uint64_t all_acknowledged = 0;
  for (int round = 0; round < Rounds(12); ++round) {
    FaultSystem system;
    system.is_pmem = GetParam() == DriverKind::kPmem;
    Rig rig({{"fast", 64 * kMiB, GetParam()}}, system);
    system.TrackDurability(rig.folder.path());
    ASSERT_OK(rig.Open());
    system.CutPowerAfter(static_cast<int>(random() % 400));
    const Outcomes outcomes = WriteUntilFailure(*rig.db);
    rig.Close();
    system.Reboot(random());
    ASSERT_OK(rig.Open());
    ExpectStored(*rig.db, outcomes);
    for (const Outcome& outcome : outcomes) all_acknowledged += outcome.acknowledged;
  }
  EXPECT_GT(all_acknowledged, 0);
}

TEST_P(ManyWriters, AllHearThatThereIsNoRoomAndWriteAgainOnceThereIs) {
  FaultSystem system;
  Rig rig({{"fast", 64 * kMiB, GetParam()}}, system);
  ASSERT_OK(rig.Open());
  system.Fail({.kinds = {Call::kAllocate}, .after = 3}, ENOSPC);
  const Outcomes outcomes = WriteUntilFailure(*rig.db);
  for (const Outcome& outcome : outcomes) EXPECT_TRUE(outcome.failure.IsNoSpace()) << outcome.failure.ToString();
  system.Heal();
  EXPECT_TRUE(Eventually([&] { return Put(*rig.db, "later", "value").ok(); }));
  ASSERT_OK(rig.Open());
  ExpectStored(*rig.db, outcomes);
}

INSTANTIATE_TEST_SUITE_P(Faults, ManyWriters, testing::Values(DriverKind::kPosix, DriverKind::kPmem),
                         [](const auto& driver) { return driver.param == DriverKind::kPmem ? "Pmem" : "Posix"; });

}  // namespace
}  // namespace kaiso::storage
