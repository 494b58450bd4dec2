// Callers who write at once share a batch and a sync, and each must hear what became of its own write.
#include <random>
#include <thread>

#include "fault/fault_system.h"
#include "rig.h"

namespace kaiso::storage {
namespace {

constexpr int kCallers = 16;

std::string KeyOfCaller(int caller, char half) { return KeyOf(caller) + half; }

// Those of every fourth caller are too large to be combined.
std::string ValueOfCaller(int caller, uint64_t turn) {
  return std::to_string(turn) + " " + ValueOf(turn * kCallers + caller, caller % 4 == 0 ? 5000 : 200);
}

// Overwrites a pair of keys until that fails. Returns the last turn that was acknowledged.
uint64_t WriteUntilFailure(Engine& db, int caller) {
  const std::string left = KeyOfCaller(caller, 'l');
  const std::string right = KeyOfCaller(caller, 'r');
  constexpr uint64_t kMostTurns = 10'000;
  for (uint64_t turn = 1; turn <= kMostTurns; ++turn) {
    const std::string value = ValueOfCaller(caller, turn);
    const std::array<Write, 2> pair{
        {{.key = {.bytes = left}, .value = {.bytes = value}}, {.key = {.bytes = right}, .value = {.bytes = value}}}};
    if (!db.Apply(pair, 0).ok()) return turn - 1;
  }
  ADD_FAILURE() << "caller " << caller << " never heard of the cut";
  return kMostTurns;
}

class ManyWriters : public testing::TestWithParam<DriverKind> {};

TEST_P(ManyWriters, KeepEveryAcknowledgedWriteWholeThroughAPowerCut) {
  std::mt19937_64 random(TestSeed());
  uint64_t all_acknowledged = 0;
  for (int round = 0; round < Rounds(12); ++round) {
    FaultSystem system;
    Rig rig({{"fast", 64 * kMiB, GetParam()}}, system);
    system.TrackDurability(rig.folder.path());
    ASSERT_OK(rig.Open());
    system.CutPowerAfter(static_cast<int>(random() % 400));
    std::array<uint64_t, kCallers> acknowledged{};
    std::vector<std::jthread> callers;
    callers.reserve(kCallers);
    for (int caller = 0; caller < kCallers; ++caller)
      callers.emplace_back([&, caller] { acknowledged[caller] = WriteUntilFailure(*rig.db, caller); });
    callers.clear();
    rig.Close();
    system.Reboot(random());

    ASSERT_OK(rig.Open());
    for (int caller = 0; caller < kCallers; ++caller) {
      const uint64_t turn = acknowledged[caller];
      const std::string left = Get(*rig.db, KeyOfCaller(caller, 'l'));
      const std::string kept = turn == 0 ? Get(*rig.db, "never written") : ValueOfCaller(caller, turn);
      EXPECT_TRUE(left == kept || left == ValueOfCaller(caller, turn + 1))
          << "caller " << caller << " wrote turn " << turn << ", and reads " << left.substr(0, left.find(' '));
      EXPECT_TRUE(left == Get(*rig.db, KeyOfCaller(caller, 'r'))) << "half of a write of caller " << caller;
      all_acknowledged += turn;
    }
  }
  EXPECT_GT(all_acknowledged, 0);
}

INSTANTIATE_TEST_SUITE_P(Faults, ManyWriters, testing::Values(DriverKind::kPosix, DriverKind::kPmem));

}  // namespace
}  // namespace kaiso::storage
