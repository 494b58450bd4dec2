#include <algorithm>
#include <fstream>
#include <thread>

#include "base/document.h"
#include "fault/log_rig.h"

namespace kaiso::storage {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;

template <typename Condition>
bool Eventually(Condition condition) {
  const Clock::time_point deadline = Clock::now() + std::chrono::minutes(1);
  while (!condition() && Clock::now() < deadline) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return condition();
}

void Overwrite(const std::string& path, uint64_t offset, const std::string& bytes) {
  std::fstream(path, std::ios::in | std::ios::out | std::ios::binary).seekp(static_cast<std::streamoff>(offset))
      << bytes;
}

auto NamesDamageIn(const std::string& path) { return AllOf(HasSubstr("Corruption"), HasSubstr(path)); }

class CommitLogOnEachDriver : public testing::TestWithParam<DriverKind> {};
INSTANTIATE_TEST_SUITE_P(Drivers, CommitLogOnEachDriver, testing::Values(DriverKind::kPosix, DriverKind::kPmem));

TEST_P(CommitLogOnEachDriver, ReadsAndReplaysRecordsOfAnySize) {
  LogRig r(GetParam());
  ASSERT_OK(r.Open());
  for (const size_t bytes : std::to_array<size_t>({1, 0, 32, 33, 64 * kKiB - 32, 4064, 40 * kMiB, 7})) {
    ASSERT_OK(r.Append(ValueOf(bytes, bytes)));
    std::string read(bytes, '\0');
    ASSERT_OK(r.log->Read(r.places.back().segment, r.places.back().offset, read));
    EXPECT_TRUE(read == r.records.back()) << bytes;
  }
  EXPECT_TRUE(r.Append(std::string(CommitLog::kMaxRecordBytes + 1, 'x')).IsInvalidArgument());
  ASSERT_OK(r.AppendMany(1));
  EXPECT_TRUE(r.ReplaysTheSame());
  EXPECT_GT(r.SpaceOf(0).Used(Use::kLog), 40 * kMiB);
  EXPECT_GT(r.tiers->activity().log_writers.total().count(), 0);
}

TEST_P(CommitLogOnEachDriver, AnAppendIsOneSyncAndChangesNoMetadata) {
  LogRig r(GetParam());
  std::vector<Call> calls;
  r.system.is_pmem = true;
  r.system.on_change = [&, appender = std::this_thread::get_id()](Call call, const std::string&) {
    if (std::this_thread::get_id() == appender) calls.push_back(call);
  };
  ASSERT_OK(r.Open());
  ASSERT_OK(r.AppendMany(5));
  // The next segment is readied by another thread, so moving on to it costs nothing either.
  ASSERT_TRUE(Eventually([&] { return r.rig.FilesOn("fast", ".segment").size() == 2; }));
  calls.clear();
  ASSERT_OK(r.AppendMany(2));
  EXPECT_NE(r.places.back().segment, r.places.front().segment);
  EXPECT_EQ(std::ranges::count(calls, Call::kSync), 2);
  EXPECT_EQ(calls.size(), GetParam() == DriverKind::kPmem ? 2 : 4);
  r.log.reset();
}

TEST_P(CommitLogOnEachDriver, ReusesADroppedFileAndIgnoresItsOldFrames) {
  LogRig r(GetParam());
  ASSERT_OK(r.Open());
  ASSERT_OK(r.AppendMany(7));
  const std::string alias = r.rig.folder.path() + "/alias";
  fs::create_hard_link(r.PathOf(r.places.front()), alias);
  r.log->DropBefore(r.places.back().segment);
  ASSERT_OK(r.AppendMany(6));
  EXPECT_TRUE(fs::equivalent(alias, r.PathOf(r.places.back())));
  r.records.erase(r.records.begin(), r.records.begin() + 6);
  r.Kill();
  EXPECT_TRUE(r.ReplaysTheSame());
}

// Parts of a record of 6 KiB: its header's first and last words, and each of its pages.
constexpr std::array<int64_t, 4> kParts{-32, -8, 0, 6 * kKiB - 8};

TEST(CommitLog, DropsATornTailAndGoesOn) {
  for (const int64_t part : kParts) {
    LogRig r;
    ASSERT_OK(r.Open());
    ASSERT_OK(r.AppendMany(2, 6 * kKiB));
    r.KillAtOnce();
    Overwrite(r.PathOf(r.places.back()), r.places.back().offset + part, std::string(8, '\0'));
    r.records.pop_back();
    ASSERT_TRUE(r.ReplaysTheSame()) << part;
    ASSERT_OK(r.Append("shorter than the torn one"));
    r.Kill();
    EXPECT_TRUE(r.ReplaysTheSame()) << part;
  }
}

TEST(CommitLog, NamesDamageToAnyRecordButTheLast) {
  for (const int64_t part : kParts) {
    // First, in the middle, at the end of a segment, and at the start of the next.
    for (const size_t victim : {0, 4, 9, 10}) {
      LogRig r;
      ASSERT_OK(r.Open());
      ASSERT_OK(r.AppendMany(12, 6 * kKiB));
      r.KillAtOnce();
      const std::string path = r.PathOf(r.places[victim]);
      Overwrite(path, r.places[victim].offset + part, std::string(8, '\0'));
      EXPECT_THAT(r.Open().ToString(), NamesDamageIn(path)) << "byte " << part << " of record " << victim;
    }
  }
}

TEST(CommitLog, NamesDamageToTheLastRecordAfterAClose) {
  LogRig r;
  ASSERT_OK(r.Open());
  ASSERT_OK(r.AppendMany(1));
  r.log.reset();
  const std::string path = r.PathOf(r.places[0]);
  Overwrite(path, r.places[0].offset, "damaged!");
  EXPECT_THAT(r.Open().ToString(), NamesDamageIn(path));
}

TEST(CommitLog, ValuesDoNotPassForFrames) {
  LogRig r;
  ASSERT_OK(r.Open());
  // Each is right in all but its salt, which a user cannot know.
  std::string record(kFrameAlignment - sizeof(FrameHeader), 'x');
  for (uint64_t sequence = 1; sequence <= 8; ++sequence) {
    const std::string inner(kFrameAlignment - sizeof(FrameHeader), 'y');
    record.append(FrameHeader::For(inner, sequence, 0, sequence * kFrameAlignment).bytes()).append(inner);
  }
  ASSERT_OK(r.Append(record));
  r.KillAtOnce();
  Overwrite(r.PathOf(r.places[0]), 0, std::string(kFrameAlignment, '\0'));
  r.records.clear();
  EXPECT_TRUE(r.ReplaysTheSame());
}

TEST(CommitLog, LostFilesAreCorruptionUntilTheLogIsDiscarded) {
  enum class Loss : uint8_t { kFirst, kLast, kEnd, kDirectory, kListing, kNewerListing };
  for (const Loss loss :
       {Loss::kFirst, Loss::kLast, Loss::kEnd, Loss::kDirectory, Loss::kListing, Loss::kNewerListing}) {
    LogRig r;
    const std::string listing = r.rig.PathOf("fast") + "/commit-log";
    ASSERT_OK(r.Open());
    ASSERT_OK(r.AppendMany(1));
    fs::copy_file(listing, listing + "-old");
    ASSERT_OK(r.AppendMany(20));
    r.Kill();
    std::string path = r.PathOf(loss == Loss::kLast ? r.places.back() : r.places.front());
    if (loss == Loss::kListing || loss == Loss::kNewerListing) path = listing;
    if (loss == Loss::kEnd) {
      fs::resize_file(path, 62 * kKiB);
    } else if (loss == Loss::kNewerListing) {
      fs::rename(listing + "-old", listing);
    } else {
      fs::remove_all(loss == Loss::kDirectory ? DirectoryOf(path) : path);
    }
    EXPECT_THAT(r.Open().ToString(), NamesDamageIn(path));
    ASSERT_OK(CommitLog::Discard(*r.tiers));
    r.records.clear();
    ASSERT_TRUE(r.ReplaysTheSame());
    ASSERT_OK(r.AppendMany(1));
    EXPECT_TRUE(r.ReplaysTheSame());
  }
}

TEST(CommitLog, RefusesANewerFormat) {
  LogRig r;
  for (const char* listing : {R"({"format": 2})", R"({"format": 4294967297})"}) {
    ASSERT_OK(WriteDocument(r.system, r.rig.PathOf("fast") + "/commit-log", listing));
    EXPECT_THAT(r.Open().ToString(), HasSubstr("run a newer one"));
  }
}

TEST(CommitLog, FollowsTheSchemeAndSpillsInOrder) {
  LogRig r;
  ASSERT_OK(r.Open());
  ASSERT_OK(r.AppendMany(3));
  r.MoveLogTo(1);
  ASSERT_OK(r.AppendMany(14));
  EXPECT_TRUE(r.IsOn("slow", r.places.back()));
  {
    Charge ballast(r.SpaceOf(1), Use::kTable);
    ballast.Set(r.SpaceOf(1).capacity());
    ASSERT_OK(r.AppendMany(14));
    EXPECT_TRUE(r.IsOn("fast", r.places.back()));
  }
  r.MoveLogTo(0);
  r.system.Fail({.kinds = {Call::kAllocate}, .under = r.rig.PathOf("fast")}, EDQUOT);
  ASSERT_OK(r.AppendMany(14));
  EXPECT_TRUE(r.IsOn("slow", r.places.back()));
  EXPECT_GT(r.tiers->activity().spills, 0);
  EXPECT_TRUE(r.ReplaysTheSame());
}

TEST(CommitLog, AFullNodeOpensAndTakesSmallRecords) {
  LogRig r(DriverKind::kPosix, 4 * kMiB);
  Charge fast(r.SpaceOf(0), Use::kTable);
  Charge slow(r.SpaceOf(1), Use::kTable);
  fast.Set(r.SpaceOf(0).Room(Use::kLog));
  slow.Set(r.SpaceOf(1).Room(Use::kLog));
  ASSERT_OK(r.Open());
  EXPECT_TRUE(r.AppendMany(1, 40 * kKiB).IsNoSpace());
  ASSERT_OK(r.AppendMany(100, 100));
  EXPECT_EQ(r.log->pressure(), Pressure::kFull);
  ASSERT_TRUE(r.ReplaysTheSame());
  // The hold-back is not all the log's, but what lets it drop a segment always fits.
  EXPECT_TRUE(r.AppendMany(100, kKiB).IsNoSpace());
  ASSERT_OK(r.Append(ValueOf(0, kKiB), Claim::kFreeing));
  EXPECT_LE(r.SpaceOf(0).Used(), r.SpaceOf(0).capacity());

  fast.Set(0);
  EXPECT_TRUE(Eventually([&] { return r.log->pressure() == Pressure::kNone; }));
  ASSERT_OK(r.AppendMany(1, 40 * kKiB));
  EXPECT_TRUE(r.ReplaysTheSame());
}

TEST_P(CommitLogOnEachDriver, WritesNoMoreAfterAFailedSync) {
  LogRig r(GetParam());
  ASSERT_OK(r.Open());
  ASSERT_OK(r.Append("kept"));
  r.system.Fail({.kinds = {Call::kSync}}, EIO);
  EXPECT_TRUE(r.Append("in doubt").IsIOError());
  r.system.Heal();
  EXPECT_THAT(r.Append("refused").ToString(), HasSubstr("cannot sync"));
  ASSERT_OK(r.Open());
  EXPECT_THAT(r.records, testing::ElementsAre("kept", "in doubt"));
}

TEST_P(CommitLogOnEachDriver, ARecordRefusedForSpaceNeverTakesThePlaceOfALaterOne) {
  LogRig r(GetParam());
  ASSERT_OK(r.Open());
  ASSERT_OK(r.Append("kept"));
  r.system.Fail({.kinds = {Call::kSync}}, ENOSPC);
  EXPECT_TRUE(r.Append("refused").IsNoSpace());
  r.system.Heal();
  ASSERT_OK(r.AppendMany(1, 64 * kKiB));
  EXPECT_TRUE(r.ReplaysTheSame());
}

TEST(CommitLog, ItsBoundIsWhatTheNodeReserves) {
  Rig rig({{"only", 64 * kMiB}});
  ASSERT_OK(rig.Open());
  EXPECT_EQ(CommitLog::BoundFor(rig.node->tiers(), 0), 16 * kMiB);
  EXPECT_EQ(CommitLog::BoundFor(rig.node->tiers(), kGiB), 32 * kMiB);
  ASSERT_TRUE(rig.node->tuner().AddCommitLog(8 * kMiB));
  ASSERT_OK(rig.node->Settle());
  const Space& space = rig.node->tiers().devices()[0]->space;
  EXPECT_EQ(space.Room(Use::kLog) - space.Room(Use::kFlush) + space.Used(Use::kLog), 8 * kMiB);
}

}  // namespace
}  // namespace kaiso::storage
