// A flush that was asked for around the time that space ran out must not keep the instance from resuming.
#include <future>
#include <optional>
#include <thread>

#include "fault/fault_system.h"
#include "fault/inspect.h"

namespace kaiso::storage {
namespace {

// While one exists, it occupies the threads that flush.
class StoppedFlushes {
 public:
  StoppedFlushes() {
    rocksdb::Env& env = *rocksdb::Env::Default();
    const auto wait = [](void* argument) {
      const std::unique_ptr<std::shared_future<void>> ended(static_cast<std::shared_future<void>*>(argument));
      ended->wait();
    };
    const std::shared_future<void> ended = end_.get_future();
    for (int job = env.GetBackgroundThreads(rocksdb::Env::HIGH); job > 0; --job)
      env.Schedule(wait, new std::shared_future<void>(ended), rocksdb::Env::HIGH);
  }
  StoppedFlushes(const StoppedFlushes&) = delete;
  ~StoppedFlushes() { end_.set_value(); }

 private:
  std::promise<void> end_;
};

class Resuming : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    rig_.config.engine.unlogged = GetParam();
    ASSERT_OK(rig_.Open());
    ASSERT_OK(Load(*rig_.db, 0, 10, &contents_));
  }

  void Fill() { system_.Fail({.kinds = {Call::kCreate, Call::kWrite, Call::kAllocate}, .suffix = ".sst"}, ENOSPC); }

  void ExpectItResumes() {
    system_.Heal();
    ASSERT_TRUE(Eventually([&] { return Load(*rig_.db, 10, 20, &contents_).ok(); }));
    ASSERT_OK(rig_.db->Flush());
    ASSERT_OK(rig_.Open());
    EXPECT_TRUE(Holds(*rig_.db, contents_));
  }

  // Stops the instance by a failed compaction, while the job of a flush waits for a thread.
  void StopBeforeAFlushStarts() {
    ASSERT_OK(rig_.db->Flush());
    ASSERT_OK(Load(*rig_.db, 0, 10, &contents_, 1));
    ASSERT_OK(rig_.db->Flush());
    ASSERT_OK(rig_.db->WaitForCompactions());  // While that job lasts, the next request gets none.
    std::vector<rocksdb::LiveFileMetaData> tables;
    rig_.db->db().GetLiveFilesMetaData(&tables);
    ASSERT_FALSE(tables.empty());
    const StoppedFlushes stopped;
    ASSERT_OK(Load(*rig_.db, 0, 10, &contents_, 2));
    rig_.lsm().StartFlush();
    Fill();
    ASSERT_TRUE(rig_.db->db().CompactFiles({}, {tables.front().name}, kLastLevel).IsNoSpace());
  }

  FaultSystem system_;
  Rig rig_{{{"fast"}}, system_};
  Contents contents_;
};

TEST_P(Resuming, AfterAFlushJobFoundTheInstanceStopped) {
  ASSERT_NO_FATAL_FAILURE(StopBeforeAFlushStarts());
  ExpectItResumes();
}

TEST_P(Resuming, AfterAFlushWasAskedOfTheStoppedInstance) {
  Fill();
  ASSERT_TRUE(rig_.db->Flush().IsNoSpace());
  // RocksDB rests for a second after the failure, and an attempt within that would still find a job to drop the
  // request.
  std::this_thread::sleep_for(std::chrono::milliseconds(1700));
  EXPECT_TRUE(rig_.db->Flush().IsNoSpace());
  ExpectItResumes();
}

TEST_P(Resuming, AfterAStalledWriterHasHeardOfTheError) {
  ASSERT_OK(rig_.db->Flush());
  std::vector<rocksdb::LiveFileMetaData> tables;
  rig_.db->db().GetLiveFilesMetaData(&tables);
  std::optional<StoppedFlushes> flushes(std::in_place);
  std::future<Status> writer = std::async(std::launch::async, [&] { return Load(*rig_.db, 100, 5000, &contents_); });
  EXPECT_TRUE(Eventually([&] {
    uint64_t stalled = 0;
    return rig_.db->db().GetIntProperty(rocksdb::DB::Properties::kIsWriteStopped, &stalled) && stalled == 1;
  }));
  Fill();
  EXPECT_TRUE(rig_.db->db().CompactFiles({}, {tables.front().name}, kLastLevel).IsNoSpace());
  flushes.reset();
  EXPECT_TRUE(writer.get().IsNoSpace());
  ExpectItResumes();
}

TEST_P(Resuming, IsNotNeededForClosing) {
  ASSERT_NO_FATAL_FAILURE(StopBeforeAFlushStarts());
  rig_.Close();
  system_.Heal();
  ASSERT_OK(rig_.Open());
  EXPECT_EQ(Get(*rig_.db, KeyOf(0)), ValueOf(uint64_t{GetParam() ? 1U : 2U} << 32));
}

INSTANTIATE_TEST_SUITE_P(Faults, Resuming, testing::Bool(),
                         [](const auto& unlogged) { return unlogged.param ? "Unlogged" : "Logged"; });

class FullLog : public testing::TestWithParam<DriverKind> {
 protected:
  void SetUp() override {
    ASSERT_OK(rig_.Open());
    ASSERT_OK(Load(*rig_.db, 0, 10, &contents_));
  }

  // The record is written in part, or not synced. Then room comes back, so a flush can create the next log.
  void StopByALogWrite(int error = ENOSPC) {
    system_.Fail({.kinds = {Call::kWrite, Call::kAllocate, Call::kSync}, .suffix = ".log", .after = 1}, error);
    const Status refused = Put(*rig_.db, "torn", ValueOf(0, 4 * kMiB));
    ASSERT_TRUE(refused.IsIOError()) << refused.ToString();
    ASSERT_EQ(refused.IsNoSpace(), error == ENOSPC);
    system_.Heal();
  }

  FaultSystem system_;
  Rig rig_{{{"fast", 64 * kMiB, GetParam()}}, system_};
  Contents contents_;
};

TEST_P(FullLog, AFlushBeforeResumingDoesNotStopTheInstanceForGood) {
  ASSERT_NO_FATAL_FAILURE(StopByALogWrite());
  rig_.lsm().StartFlush();
  Status written;
  ASSERT_TRUE(Eventually([&] { return (written = Load(*rig_.db, 10, 20, &contents_)).ok(); })) << written.ToString();
  ASSERT_OK(rig_.Open());
  EXPECT_TRUE(Holds(*rig_.db, contents_));
}

TEST_P(FullLog, SuchAFlushDoesNotSoftenAnotherErrorOfTheLog) {
  ASSERT_NO_FATAL_FAILURE(StopByALogWrite(EIO));
  rig_.lsm().StartFlush();
  EXPECT_EQ(rig_.db->db().Resume().severity(), rocksdb::Status::Severity::kFatalError);
  EXPECT_FALSE(Put(*rig_.db, "later", "value").ok());
}

TEST_P(FullLog, OpensAfterSuchAFlush) {
  ASSERT_NO_FATAL_FAILURE(StopByALogWrite());
  rig_.lsm().StartFlush();
  ASSERT_OK(rig_.Open());
  ASSERT_OK(Load(*rig_.db, 10, 20, &contents_));
  EXPECT_TRUE(Holds(*rig_.db, contents_));
}

TEST_P(FullLog, ClosesWhileTheReclaimerWaitsForAParkedFlush) {
  const Write garbage{Write::Kind::kDelete, {.bytes = "absent"}};
  ASSERT_OK(rig_.db->Apply({&garbage, 1}, 0));
  {
    const StoppedFlushes stopped;
    rig_.node->values().indexes().ReclaimNow();
    ASSERT_TRUE(Eventually([&] {
      uint64_t pending = 0;
      return rig_.db->db().GetIntProperty(rocksdb::DB::Properties::kMemTableFlushPending, &pending) && pending == 1;
    }));
    ASSERT_NO_FATAL_FAILURE(StopByALogWrite());
  }
  ASSERT_OK(rig_.Open());
  ASSERT_OK(Load(*rig_.db, 10, 20, &contents_));
  EXPECT_TRUE(Holds(*rig_.db, contents_));
}

INSTANTIATE_TEST_SUITE_P(Faults, FullLog, testing::Values(DriverKind::kPmem, DriverKind::kPosix),
                         [](const auto& driver) { return driver.param == DriverKind::kPmem ? "Pmem" : "Posix"; });

}  // namespace
}  // namespace kaiso::storage
