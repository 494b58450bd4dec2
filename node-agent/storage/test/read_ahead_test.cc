#include <atomic>
#include <cerrno>

#include "rig.h"

namespace kaiso::storage {
namespace {

// One table of 1,000 entries in the last level, on a disk, and an engine that has seen scans of 40 entries.
class ReadingAhead : public ::testing::TestWithParam<bool> {
 protected:
  static constexpr size_t kLimit = 40;

  // Counts what is read, and fails reads that are larger than it allows.
  struct Disk : System {
    int Read(int fd, uint64_t offset, std::span<char> buffer, size_t* got) override {
      ++reads;
      bytes += buffer.size();
      return buffer.size() > most_bytes ? EIO : System::Read(fd, offset, buffer, got);
    }

    std::atomic<uint64_t> reads = 0;
    std::atomic<uint64_t> bytes = 0;
    std::atomic<uint64_t> most_bytes = UINT64_MAX;
  };

  void SetUp() override {
    rig_.config.engine.table_file_bytes = 8 * kMiB;
    ASSERT_OK(rig_.Open());
    ASSERT_OK(rig_.node->ApplyScheme(rig_.SchemeOf(0, 1, 0)));  // With no overflow, whose seeks read by themselves.
    ASSERT_OK(Load(*rig_.db, 0, 1000, &contents_));
    ASSERT_OK(rig_.db->Compact());
    ASSERT_EQ(rig_.TablesOn("disk"), 1);
    for (int round = 0; round < 40; ++round) Scan(400, 500);
  }

  // Checks the entries, and leaves the disk's counts at those of this scan.
  void Scan(int first, int end, size_t limit = kLimit) {
    const std::string start = KeyOf(first);
    const std::string stop = KeyOf(end);
    const bool reverse = GetParam();
    Contents found;
    const auto visit = [&](std::string_view key, const Value& value) {
      found.emplace(key, value.bytes);
      return found.size() < limit;
    };
    disk_.reads = disk_.bytes = 0;
    bool more = false;
    ASSERT_OK(rig_.db->Scan({.start = start, .end = stop, .reverse = reverse, .most_entries = limit}, visit, &more));
    const int count = std::min(static_cast<int>(limit), end - first);
    const int lowest = reverse ? end - count : first;
    EXPECT_TRUE(found == Contents(contents_.find(KeyOf(lowest)), contents_.lower_bound(KeyOf(lowest + count))));
  }

  Disk disk_;
  Rig rig_{{{"disk"}}, disk_};
  Contents contents_;
};

TEST_P(ReadingAhead, AScanOfTheUsualLengthTakesOneRead) {
  Scan(100, 200);
  EXPECT_EQ(disk_.reads, 1);
  EXPECT_LT(disk_.bytes, 60 * kKiB);
}

TEST_P(ReadingAhead, StopsAtBothEndsOfTheTable) {
  Scan(0, 10);
  EXPECT_LE(disk_.reads, 1);
  Scan(990, 1000);
  EXPECT_LE(disk_.reads, 1);
}

TEST_P(ReadingAhead, AScanThatOutlastsTheGuessTakesFewReads) {
  for (int round = 0; round < 10; ++round) Scan(0, 300, 10'000);
  Scan(0, 1000, 10'000);
  EXPECT_LE(disk_.reads, 12);
}

TEST_P(ReadingAhead, ShortRangesAmongLongOnesReadLittle) {
  for (int first = 101; first < 300; first += 40) {
    Scan(500, 600);
    Scan(600, 1000, 10'000);
    Scan(first, first + 1, 10'000);
    EXPECT_LT(disk_.bytes, 24 * kKiB) << first;
  }
}

TEST_P(ReadingAhead, AFailureBeyondTheWantedBlocksFailsNoScan) {
  disk_.most_bytes = 40 * kKiB;
  Scan(100, 200);
  EXPECT_GT(disk_.reads, 1);
}

INSTANTIATE_TEST_SUITE_P(Scans, ReadingAhead, ::testing::Bool(),
                         [](const auto& test) { return test.param ? "Reverse" : "Forward"; });

}  // namespace
}  // namespace kaiso::storage
