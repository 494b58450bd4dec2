#include <filesystem>

#include "driver/log_length.h"
#include "driver/pmem_driver.h"
#include "fault/trial.h"
#include "tier/transfer.h"

namespace kaiso::storage {
namespace {

using ::testing::HasSubstr;

constexpr std::array kLayoutNames{"MappedOverPosix", "PmemOverPosix", "PosixOverPmem"};

class PowerCutAtEveryStep : public ::testing::TestWithParam<std::tuple<size_t, size_t>> {};

TEST_P(PowerCutAtEveryStep, LosesAndLeaksNothing) {
  const auto [scenario, layout] = GetParam();
  const uint64_t first = TestSeed();
  for (uint64_t seed = first; seed < first + Rounds(1); ++seed) {
    FaultSystem system;
    ASSERT_EQ(
        InterruptEveryStep(system, Scenarios()[scenario], static_cast<Layout>(layout), Interruption::kPowerCut, seed),
        "");
  }
}

INSTANTIATE_TEST_SUITE_P(Faults, PowerCutAtEveryStep,
                         ::testing::Combine(::testing::Range<size_t>(0, Scenarios().size()),
                                            ::testing::Range<size_t>(0, kLayoutNames.size())),
                         [](const auto& test) {
                           return Scenarios()[std::get<0>(test.param)].name + "_" +
                                  kLayoutNames[std::get<1>(test.param)];
                         });

class IoErrorAtEveryStep : public ::testing::TestWithParam<size_t> {};

// Reads are steps too, which makes a round long, so each takes one layout.
TEST_P(IoErrorAtEveryStep, LosesAndLeaksNothing) {
  const uint64_t first = TestSeed();
  for (uint64_t seed = first; seed < first + Rounds(1); ++seed) {
    FaultSystem system;
    const auto layout = static_cast<Layout>(seed % kLayoutNames.size());
    ASSERT_EQ(InterruptEveryStep(system, Scenarios()[GetParam()], layout, Interruption::kIoError, seed), "");
  }
}

INSTANTIATE_TEST_SUITE_P(Faults, IoErrorAtEveryStep, ::testing::Range<size_t>(0, Scenarios().size()),
                         [](const auto& test) { return Scenarios()[test.param].name; });

// RocksDB removes a MANIFEST whose sync failed. Without its length, the torn rest would pass for damage.
TEST(PowerCuts, NeverBringBackAnUnfinishedLogWithoutItsLength) {
  std::mt19937_64 random(TestSeed());
  for (int round = 0; round < 40; ++round) {
    const ScratchFolder folder;
    const std::string log = folder.path() + "/MANIFEST-000002";
    FaultSystem system;
    system.TrackDurability(folder.path());
    const std::unique_ptr<Driver> driver = NewPmemDriver(system);
    std::unique_ptr<Writer> writer;
    ASSERT_TRUE(driver->Create(log, FileKind::kLog, Staging::kInPlace, &writer).ok());
    ASSERT_TRUE(writer->Append("never synced").ok());
    writer.reset();
    ASSERT_TRUE(RemoveStoredFile(system, log, FileKind::kLog).ok());
    system.Reboot(random());
    ASSERT_TRUE(!std::filesystem::exists(log) || std::filesystem::exists(log + std::string(kLengthSuffix)));
  }
}

// A broken promise needs bad luck to show, so this tries until it does.
std::string FirstProblem(FaultSystem& system, const std::string& name, Layout layout) {
  const Scenario& scenario = *std::ranges::find(Scenarios(), name, &Scenario::name);
  std::string problem;
  for (uint64_t seed = 0; seed < 20 && problem.empty(); ++seed) {
    problem = InterruptEveryStep(system, scenario, layout, Interruption::kPowerCut, seed);
  }
  return problem;
}

class SkipsSyncs : public FaultSystem {
 public:
  explicit SkipsSyncs(std::string suffix) : suffix_(std::move(suffix)) {}
  int Sync(int fd) override { return FileOf(fd).path.ends_with(suffix_) ? 0 : FaultSystem::Sync(fd); }

 private:
  const std::string suffix_;
};

TEST(PowerCuts, CatchMissingSyncs) {
  for (const auto& [suffix, scenario] : {std::pair{"/db.1", "Flush"},
                                         {".log", "Writes"},
                                         {".sst", "Flush"},
                                         {".buffer", "VlogWrites"},
                                         {".chunk", "VlogReclaim"}}) {
    SkipsSyncs system(suffix);
    EXPECT_THAT(FirstProblem(system, scenario, Layout::kPosixOverPmem), HasSubstr("after step")) << suffix;
  }
  SkipsSyncs system(".sst.staged");
  EXPECT_THAT(FirstProblem(system, "Migration", Layout::kPmemOverPosix), HasSubstr("after step"));
}

TEST(PowerCuts, CatchAPersistThatDoesNothing) {
  struct : FaultSystem {
    int Persist(const Mapping& /*mapping*/, size_t /*offset*/, size_t /*size*/) override { return 0; }
  } system;
  EXPECT_THAT(FirstProblem(system, "Writes", Layout::kPmemOverPosix), HasSubstr("after step"));
  EXPECT_THAT(FirstProblem(system, "Writes", Layout::kMappedOverPosix), HasSubstr("after step"));
}

TEST(PowerCuts, CatchALeakedFile) {
  struct : FaultSystem {
    int Unlink(const std::string& path) override { return path.ends_with(".sst") ? 0 : FaultSystem::Unlink(path); }
  } system;
  EXPECT_THAT(FirstProblem(system, "Compaction", Layout::kPmemOverPosix), HasSubstr("the dead file"));
}

}  // namespace
}  // namespace kaiso::storage
