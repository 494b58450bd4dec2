#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rocksdb/db.h>

#include <cmath>
#include <format>
#include <mutex>
#include <numeric>
#include <thread>

#include "base/aligned_buffer.h"
#include "driver/batch_read.h"
#include "driver/pmem_driver.h"
#include "driver/posix_driver.h"
#include "model/channel.h"
#include "model/device_model.h"
#include "scratch_folder.h"

namespace kaiso::storage {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Clock::time_point At(double seconds) {
  return Clock::time_point(std::chrono::round<Clock::duration>(Seconds(seconds)));
}

// How long each of some equal calls takes, when they start together.
double SecondsFor(const Speeds& speeds, size_t callers, uint64_t bytes) {
  Channel channel(1);
  std::vector<Channel::Call> calls(callers, {&speeds, bytes});
  for (Channel::Call& call : calls) channel.Enter(call, At(0));
  return channel.TimeLeft(calls.front(), At(0)).count();
}

std::shared_ptr<DeviceModel> NewModel(const std::string& preset, double slowdown) {
  std::shared_ptr<DeviceModel> model;
  EXPECT_TRUE(DeviceModel::Create(preset, slowdown, &model).ok());
  return model;
}

// Runs the tasks at once, on new threads, which have no oversleep to their credit.
double SecondsToRun(const std::vector<std::function<void()>>& tasks) {
  const Clock::time_point start = Clock::now();
  std::vector<std::jthread>(tasks.begin(), tasks.end()).clear();
  return Seconds(Clock::now() - start).count();
}

TEST(ModelChannel, GivesThePublishedFigures) {
  const auto pages_per_second = [](const Speeds& speeds, int callers) {
    return callers / SecondsFor(speeds, callers, kPageBytes);
  };
  const Speeds& pmem = FindPreset("pmem")->writes;
  EXPECT_NEAR(pages_per_second(pmem, 4), 500e3, 1);
  EXPECT_NEAR(pages_per_second(pmem, 16), 226e3, 1);
  EXPECT_NEAR(pages_per_second(pmem, 24), 210e3, 1);
  EXPECT_NEAR(pages_per_second(pmem, 200), 188e3, 1);
  EXPECT_NEAR(pages_per_second(FindPreset("nvme")->writes, 16), 235e3, 1);
  for (const int callers : {1, 3, 64}) EXPECT_NEAR(pages_per_second(FindPreset("hdd")->reads, callers), 60, 1e-6);
}

TEST(ModelChannel, ALongTransferPaysLatencyOnce) {
  EXPECT_NEAR(SecondsFor(FindPreset("hdd")->reads, 1, 150'000'000), 1 + 1.0 / 60, 1e-4);
  EXPECT_NEAR(SecondsFor(FindPreset("nvme")->reads, 1, 3'500'000), 1050e-6, 1e-6);
}

TEST(ModelChannel, NoPresetHasANegativeLatency) {
  for (const Preset& preset : Presets()) {
    for (size_t callers = 1; callers <= 65; ++callers) {
      EXPECT_GE(SecondsFor(preset.reads, callers, 0), 0) << preset.name << " " << callers;
      EXPECT_GE(SecondsFor(preset.writes, callers, 0), 0) << preset.name << " " << callers;
    }
  }
}

TEST(ModelChannel, ALongWriteFeelsThoseThatComeAndGo) {
  const Speeds& speeds = FindPreset("pmem")->writes;
  const double alone = SecondsFor(speeds, 1, kGiB);
  const double crowded = SecondsFor(speeds, 16, kGiB);
  Channel channel(1);
  Channel::Call large{&speeds, kGiB};
  std::vector<Channel::Call> small(15, {&speeds, kPageBytes});

  channel.Enter(large, At(0));
  for (Channel::Call& call : small) channel.Enter(call, At(alone / 4));
  EXPECT_NEAR(channel.TimeLeft(small.front(), At(alone / 4)).count(), 16 / 226e3, 1e-9);
  const Clock::time_point later = At(alone / 4 + crowded / 2);
  for (const Channel::Call& call : small) channel.Leave(call, later);
  EXPECT_NEAR(channel.TimeLeft(large, later).count(), alone / 4, 1e-6);
}

TEST(ModelChannel, OversleepShortensTheNextCall) {
  Channel channel(6);
  Channel::Call first{&FindPreset("hdd")->reads, kPageBytes};
  Channel::Call second = first;
  channel.Enter(first, At(0));
  const Seconds overslept = -channel.TimeLeft(first, At(0.13));
  channel.Leave(first, At(0.13));
  channel.Enter(second, At(0.13));
  channel.GiveHeadStart(second, overslept);
  EXPECT_NEAR(channel.TimeLeft(second, At(0.13)).count(), 0.07, 1e-6);
}

TEST(DeviceModel, RefusesBadSettings) {
  std::shared_ptr<DeviceModel> model;
  const Status unknown = DeviceModel::Create("floppy", 1, &model);
  EXPECT_TRUE(unknown.IsInvalidArgument());
  EXPECT_THAT(MessageOf(unknown), AllOf(HasSubstr("floppy"), HasSubstr("pmem, nvme, sata, hdd")));
  for (const double slowdown : {0.0, -1.0, 0.5, 201.0, std::nan(""), HUGE_VAL}) {
    EXPECT_TRUE(DeviceModel::Create("pmem", slowdown, &model).IsInvalidArgument()) << slowdown;
  }
  EXPECT_EQ(model, nullptr);
}

TEST(DeviceModel, ReadsAndWritesShareADisksArm) {
  const auto hdd = NewModel("hdd", 1);
  const auto read = [&] { hdd->Read(30'000'000); };
  const auto write = [&] { hdd->Write(30'000'000); };
  EXPECT_GE(SecondsToRun({read, write}), 0.4);
  EXPECT_GE(hdd->writers().total().count(), 0.2);
}

TEST(DeviceModel, ABatchCostsWhatSoManyCallersWouldPay) {
  const std::vector<uint64_t> pages(12, kPageBytes);
  EXPECT_GE(SecondsToRun({[&] { NewModel("hdd", 1)->ReadTogether(pages); }}), 12.0 / 60);
}

TEST(DeviceModel, AFileWrittenAloneSeeksOnce) {
  const auto hdd = NewModel("hdd", 6);
  const double seconds = SecondsToRun({[&] {
    for (int piece = 0; piece < 25; ++piece) hdd->Write(kMiB);
  }});
  EXPECT_GE(seconds, 1.1);
  EXPECT_LT(seconds, 3.5);  // What a seek for every piece would cost, at the least.
}

TEST(DeviceModel, TurningDelaysOffReleasesCallers) {
  const auto hdd = NewModel("hdd", 200);
  const auto write_for_days = [&] { hdd->Write(1000 * kGiB); };
  const auto turn_off = [&] {
    std::this_thread::sleep_for(Seconds(0.05));
    hdd->SetDelays(false);
  };
  EXPECT_GE(SecondsToRun({write_for_days, turn_off}), 0.05);
  write_for_days();
}

class RecordingModel : public DeviceModel {
 public:
  void Read(uint64_t bytes) override { Record(reads, bytes); }
  void ReadTogether(std::span<const uint64_t> bytes) override { batches.emplace_back(bytes.begin(), bytes.end()); }
  void Write(uint64_t bytes) override { Record(writes, bytes); }
  void SetDelays(bool /*on*/) override {}
  const WriterMeter& writers() const override { return writers_; }
  std::string Describe() const override { return "a recorder"; }

  std::vector<uint64_t> reads;
  std::vector<std::vector<uint64_t>> batches;
  std::vector<uint64_t> writes;

 private:
  void Record(std::vector<uint64_t>& calls, uint64_t bytes) {
    std::scoped_lock lock(mutex_);
    calls.push_back(bytes);
  }

  std::mutex mutex_;
  WriterMeter writers_;
};

class ModelWrappers : public testing::Test {
 protected:
  // Through the driver. A size of 0 stands for a sync.
  void WriteOurs(FileKind kind, const std::vector<size_t>& appends) {
    std::unique_ptr<Writer> writer;
    ASSERT_TRUE(driver_->Create(path_, kind, Staging::kInPlace, &writer).ok());
    for (const size_t size : appends) ASSERT_TRUE((size == 0 ? writer->Sync() : writer->Append(Data(size))).ok());
    ASSERT_TRUE(writer->Close().ok());
  }

  static std::string Data(size_t size) {
    std::string data(size, 0);
    for (size_t i = 0; i < size; ++i) data[i] = static_cast<char>(i % 251);
    return data;
  }

  const ScratchFolder folder_;
  const std::string path_ = folder_.path() + "/file";
  const std::shared_ptr<RecordingModel> ours_ = std::make_shared<RecordingModel>();
  const std::shared_ptr<RecordingModel> theirs_ = std::make_shared<RecordingModel>();
  const std::unique_ptr<Driver> driver_ = NewModelDriver(NewPosixDriver(System::Real(), /*direct=*/true), ours_);
  const std::shared_ptr<rocksdb::FileSystem> file_system_ =
      NewModelFileSystem(rocksdb::FileSystem::Default(), {{folder_.path(), theirs_}});
};

TEST_F(ModelWrappers, ChargeALogOnceForEachSync) {
  const std::vector<size_t> appends = {100, 200, 0, 0, 5000, 0, 7};
  WriteOurs(FileKind::kLog, appends);
  std::unique_ptr<rocksdb::FSWritableFile> file;
  ASSERT_TRUE(file_system_->NewWritableFile(path_, {}, &file, nullptr).ok());
  for (const size_t size : appends) {
    ASSERT_TRUE((size == 0 ? file->Sync({}, nullptr) : file->Append(Data(size), {}, nullptr)).ok());
    ASSERT_TRUE(file->Flush({}, nullptr).ok());
  }
  ASSERT_TRUE(file->Close({}, nullptr).ok());
  EXPECT_THAT(ours_->writes, ElementsAre(300, 5000, 7));
  EXPECT_EQ(theirs_->writes, ours_->writes);
}

TEST_F(ModelWrappers, ChargeEveryReadOfABatch) {
  WriteOurs(FileKind::kTable, {2 * kPageBytes, 0});
  std::unique_ptr<Reader> reader;
  ASSERT_TRUE(driver_->Open(path_, FileKind::kTable, 2 * kPageBytes, &reader).ok());
  std::string first(10, 0);
  std::string second(20, 0);
  std::vector<BatchedRead> reads = {{reader.get(), 0, first}, {reader.get(), 5000, second}};
  ReadBatch(reads);
  EXPECT_TRUE(reads[0].status.ok() && reads[1].status.ok());
  EXPECT_EQ(first + second, Data(10) + Data(5020).substr(5000));
  EXPECT_THAT(ours_->batches, ElementsAre(ElementsAre(10, 20)));
}

TEST_F(ModelWrappers, ChargeATableAlikeHoweverItIsCut) {
  WriteOurs(FileKind::kTable, {kMiB - 10, 10, 2 * kMiB - 1, kPageBytes + 1, 0});
  std::unique_ptr<rocksdb::FSWritableFile> file;
  rocksdb::FileOptions direct;
  direct.use_direct_writes = true;
  ASSERT_TRUE(file_system_->NewWritableFile(path_, direct, &file, nullptr).ok());
  AlignedBuffer buffer;
  const std::span<char> piece = buffer.Get(kMiB + kPageBytes);
  std::ranges::fill(piece, 'x');
  for (const uint64_t offset : {0 * kMiB, kMiB, 2 * kMiB}) {  // Each writes the last page again.
    ASSERT_TRUE(file->PositionedAppend({piece.data(), piece.size()}, offset, {}, nullptr).ok());
  }
  ASSERT_TRUE(file->Fsync({}, nullptr).ok());
  EXPECT_THAT(ours_->writes, ElementsAre(kMiB, kMiB, kMiB, kPageBytes));
  EXPECT_EQ(theirs_->writes, ours_->writes);
}

TEST_F(ModelWrappers, ChargeReadsAlikeInEveryMode) {
  const std::string data = Data(20'000);
  WriteOurs(FileKind::kTable, {data.size()});
  std::string buffer(4100, 0);
  std::unique_ptr<Reader> reader;
  ASSERT_TRUE(driver_->Open(path_, FileKind::kTable, data.size(), &reader).ok());
  for (const uint64_t offset : {4000, 15'900, 3}) ASSERT_TRUE(reader->Read(offset, buffer).ok());
  EXPECT_THAT(ours_->reads, ElementsAre(4100, 4100, 4100));

  for (const std::string_view mode : {"buffered", "direct", "mapped"}) {
    SCOPED_TRACE(mode);
    rocksdb::FileOptions options;
    options.use_direct_reads = mode == "direct";
    options.use_mmap_reads = mode == "mapped";
    std::unique_ptr<rocksdb::FSRandomAccessFile> file;
    ASSERT_TRUE(file_system_->NewRandomAccessFile(path_, options, &file, nullptr).ok());
    rocksdb::Slice result;
    ASSERT_TRUE(file->Read(4000, buffer.size(), {}, &result, buffer.data(), nullptr).ok());
    EXPECT_EQ(result.ToStringView(), data.substr(4000, 4100));

    std::string other = buffer;
    std::array<rocksdb::FSReadRequest, 2> batch = {{{.offset = 15'900, .len = 4100, .scratch = buffer.data()},
                                                    {.offset = 3, .len = 4100, .scratch = other.data()}}};
    ASSERT_TRUE(file->MultiRead(batch.data(), batch.size(), {}, nullptr).ok());
    for (const auto& request : batch) EXPECT_EQ(request.result.ToStringView(), data.substr(request.offset, 4100));
    EXPECT_EQ(std::exchange(theirs_->reads, {}), ours_->reads);
  }

  std::string whole;
  ASSERT_TRUE(rocksdb::ReadFileToString(file_system_.get(), path_, &whole).ok());
  EXPECT_EQ(std::reduce(theirs_->reads.begin(), theirs_->reads.end()), data.size());
}

TEST_F(ModelWrappers, TheDriverLeavesNoWayPastTheModel) {
  WriteOurs(FileKind::kTable, {100});
  const auto mapping = NewModelDriver(NewPmemDriver(System::Real()), NewModel("nvme", 10));
  for (Driver* driver : {driver_.get(), mapping.get()}) {
    std::unique_ptr<Reader> reader;
    ASSERT_TRUE(driver->Open(path_, FileKind::kTable, 100, &reader).ok());
    EXPECT_THAT(reader->mapped(), IsEmpty());
    EXPECT_FALSE(reader->descriptor().has_value());
  }
  EXPECT_THAT(mapping->Notes(), Contains("a model of nvme, slowed 10 times"));
}

TEST_F(ModelWrappers, EachFolderHasItsOwnModel) {
  const std::string& root = folder_.path();
  const auto nested =
      NewModelFileSystem(rocksdb::FileSystem::Default(), {{root + "/a", ours_}, {root + "/a//b/", theirs_}});
  size_t size = 0;
  for (const char* name : {"/a", "/a/b", "/ab"}) {
    ASSERT_TRUE(nested->CreateDir(root + name, {}, nullptr).ok());
    ASSERT_TRUE(rocksdb::WriteStringToFile(nested.get(), Data(++size), root + name + "/file", true).ok());
  }
  EXPECT_THAT(ours_->writes, ElementsAre(1));
  EXPECT_THAT(theirs_->writes, ElementsAre(2));
}

TEST_F(ModelWrappers, RocksDbPaysOnceForASyncedPutAndOnceForAGet) {
  const std::unique_ptr<rocksdb::Env> env = rocksdb::NewCompositeEnv(file_system_);
  rocksdb::Options options;
  options.env = env.get();
  options.create_if_missing = options.use_direct_reads = options.use_direct_io_for_flush_and_compaction = true;
  options.compression = rocksdb::kNoCompression;
  std::unique_ptr<rocksdb::DB> db;
  ASSERT_TRUE(rocksdb::DB::Open(options, folder_.path(), &db).ok());

  theirs_->writes.clear();
  rocksdb::WriteOptions synced;
  synced.sync = true;
  for (int key = 0; key < 20; ++key) ASSERT_TRUE(db->Put(synced, std::format("{:02}", key), Data(5000)).ok());
  EXPECT_EQ(theirs_->writes.size(), 20);

  ASSERT_TRUE(db->Flush({}).ok());
  theirs_->reads.clear();
  std::string value;
  ASSERT_TRUE(db->Get({}, "07", &value).ok());
  EXPECT_EQ(value, Data(5000));
  EXPECT_THAT(theirs_->reads, ElementsAre(AllOf(testing::Gt(5000), testing::Lt(5100))));
}

}  // namespace
}  // namespace kaiso::storage
