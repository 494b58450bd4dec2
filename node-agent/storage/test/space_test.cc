#include "tier/space.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <optional>
#include <thread>
#include <vector>

#include "base/units.h"
#include "tier/writer_gate.h"

namespace kaiso::storage {
namespace {

using enum Space::Verdict;

TEST(Space, KeepsWeakerUsesOutOfTheReserves) {
  Space space(64 * kMiB);  // Holds back 1 MiB.
  space.SetReserves(8 * kMiB, 4 * kMiB);
  Charge table(space, Use::kTable);
  Charge flush(space, Use::kFlush);
  Charge log(space, Use::kLog);
  Charge metadata(space, Use::kMetadata);
  for (const auto& [charge, most] :
       {std::pair{&table, 51 * kMiB}, {&flush, 4 * kMiB}, {&log, 8 * kMiB}, {&metadata, 512 * kKiB}}) {
    EXPECT_EQ(charge->TryGrow(most + 1), kFull);
    EXPECT_EQ(charge->TryGrow(most), kGranted);
  }
  EXPECT_EQ(space.Used(), 64 * kMiB - 512 * kKiB);
}

TEST(Space, LendsUnusedRoomToTheCacheAndAsksForItBack) {
  Space space(64 * kMiB);
  space.SetReserves(8 * kMiB, 0);
  std::optional<Charge> copy(std::in_place, space, Use::kCache);
  EXPECT_EQ(copy->TryGrow(63 * kMiB), kGranted);
  EXPECT_EQ(Charge(space, Use::kCache).TryGrow(1), kFull);
  Charge log(space, Use::kLog);
  EXPECT_EQ(log.TryGrow(1), kEvictFirst);
  copy.reset();
  EXPECT_EQ(log.TryGrow(1), kGranted);
  EXPECT_EQ(space.Used(), kPageBytes);
}

TEST(WriterGate, ARushHoldsACompactionForASecondAndNoLonger) {
  WriterGate gate;
  const WriterGate::Rush rush(gate);
  const auto began = std::chrono::steady_clock::now();
  const WriterGate::Pass pass(gate, Urgency::kCompaction);
  EXPECT_GE(std::chrono::steady_clock::now() - began, std::chrono::seconds(1));
  EXPECT_EQ(gate.Present(), 1);
}

TEST(WriterGate, AdmitsTheMostUrgentFirstAndNeverHoldsTheLog) {
  WriterGate gate;
  gate.SetLimit(1);
  std::vector<Urgency> order;
  std::vector<std::jthread> writers;
  {
    const WriterGate::Pass held(gate, Urgency::kCacheFill);
    for (const Urgency urgency : {Urgency::kCacheFill, Urgency::kCompaction, Urgency::kMigration, Urgency::kFlush}) {
      writers.emplace_back([&, urgency] {
        const WriterGate::Pass pass(gate, urgency);
        order.push_back(urgency);
      });
    }
    while (gate.Waiting() < writers.size()) std::this_thread::yield();
    const WriterGate::Pass log(gate, Urgency::kLog);
    order.push_back(Urgency::kLog);
  }
  writers.clear();
  EXPECT_THAT(order, testing::ElementsAre(Urgency::kLog, Urgency::kFlush, Urgency::kCompaction, Urgency::kMigration,
                                          Urgency::kCacheFill));
}

TEST(WriterGate, LogsShareThePlacesThatBackgroundWritersLeave) {
  WriterGate gate;
  gate.SetLimit(2);
  const WriterGate::Pass first(gate, Urgency::kLog);
  const WriterGate::Pass second(gate, Urgency::kLog);
  std::atomic<bool> entered = false;
  std::jthread third;
  {
    const WriterGate::Pass flush(gate, Urgency::kFlush);
    third = std::jthread([&] {
      const WriterGate::Pass pass(gate, Urgency::kLog);
      entered = true;
    });
    while (gate.Waiting() == 0 && !entered) std::this_thread::yield();
    EXPECT_FALSE(entered);
  }
  third.join();
  EXPECT_TRUE(entered);
}

}  // namespace
}  // namespace kaiso::storage
