// Each test changes a valid input at random, with its checksum made right again wherever that would stop the
// parser. No input may crash, hang or throw, a refusal must give a cause, and nothing read may be wrong.
#include <algorithm>
#include <cstring>
#include <filesystem>
#include <format>
#include <fstream>
#include <functional>
#include <iterator>

#include "base/document.h"
#include "driver/log_length.h"
#include "fs/log_tail.h"
#include "log/commit_log.h"
#include "mutator.h"
#include "rig.h"

namespace kaiso::storage {
namespace {

namespace fs = std::filesystem;

std::string ReadBytes(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

void WriteBytes(const std::string& path, const std::string& bytes) {
  fs::remove(path);  // A file that is cut and written again is flushed at once.
  std::ofstream(path, std::ios::binary) << bytes;
}

void ExpectCause(const Status& status) {
  if (!status.ok()) {
    EXPECT_NE(MessageOf(status), "");
  }
}

// Syncs would take most of each round.
class UnsyncedSystem : public System {
 public:
  int Sync(int /*fd*/) override { return 0; }
  int Persist(const Mapping& /*mapping*/, size_t /*offset*/, size_t /*size*/) override { return 0; }
};

class Fuzz : public testing::Test {
 protected:
  Fuzz() {
    for (TierConfig& tier : rig_.config.tiers) tier.buffered = true;
  }

  // Each round starts from the files as they are now.
  void Repeat(int rounds, const std::function<void()>& round) {
    const ScratchFolder pristine;
    fs::copy(rig_.folder.path(), pristine.path(), fs::copy_options::recursive);
    for (int left = Rounds(rounds); left > 0 && !HasFailure(); --left) {
      round();
      rig_.Close();
      fs::remove_all(rig_.folder.path());
      fs::copy(pristine.path(), rig_.folder.path(), fs::copy_options::recursive);
    }
  }

  // Returns the new content.
  std::string ChangeDocument(const std::string& path) {
    std::string content;
    EXPECT_OK(ReadDocument(system_, path, &content));
    content = mutator_.JsonText(content);
    EXPECT_OK(WriteDocument(system_, path, content));
    return content;
  }

  Mutator mutator_{TestSeed()};
  UnsyncedSystem system_;
  Rig rig_{{{"fast"}, {.name = "slow", .devices = 2}}, system_};
};

TEST_F(Fuzz, Documents) {
  const std::string path = rig_.folder.path() + "/document";
  const std::string content = "two\nlines";
  ASSERT_OK(WriteDocument(system_, path, content));
  const std::string whole = ReadBytes(path);
  for (int left = Rounds(3000); left > 0; --left) {
    const std::string changed = mutator_.Bytes(whole);
    WriteBytes(path, changed);
    std::string read;
    const Status status = ReadDocument(system_, path, &read);
    ASSERT_TRUE(status.ok() ? read == content : status.IsCorruption() || status.IsNotSupported()) << changed;
  }
}

class FuzzNode : public Fuzz, public testing::WithParamInterface<const char*> {};

TEST_P(FuzzNode, OpensWithTheRightKeysOrRefuses) {
  Contents contents;
  ASSERT_OK(rig_.Open());
  ASSERT_OK(Load(*rig_.db, 0, 20, &contents));
  Scheme scheme = rig_.SchemeOf(0, 1, 1, kMiB);
  scheme.keyspaces[7] = {.has_levels = true, .shares = {{0, {kKiB, kMiB}}}};
  ASSERT_OK(rig_.node->ApplyScheme(scheme));
  ASSERT_OK(rig_.db->Compact());
  rig_.Close();
  const std::string points = R"([{"concurrency": 1, "opsPerSecond": 9000, "meanLatencyMicros": 100},
                                 {"concurrency": 8, "opsPerSecond": 50000, "p99LatencyMicros": 300}])";
  ASSERT_OK(WriteDocument(system_, rig_.PathOf("fast") + "/profile",
                          std::format(R"({{"setup": {{"driver": "posix", "buffered": true, "model": ""}},
                              "profile": {{"readBytes": 4096, "writeBytes": 4096, "reads": {0}, "writes": {0}}}}})",
                                      points)));
  Repeat(150, [&] {
    SCOPED_TRACE(ChangeDocument(std::format("{}/{}", rig_.PathOf("fast"), GetParam())));
    Status status = Node::Open(system_, rig_.config, &rig_.node);
    if (status.ok()) {
      EXPECT_TRUE(Json::accept(rig_.node->Report()));
      status = rig_.node->instances().Open("db", Instances::IfAbsent::kFail, &rig_.db);
    }
    ExpectCause(status);
    if (!status.ok()) return;
    EXPECT_TRUE(Holds(*rig_.db, contents));
    ExpectCause(rig_.node->Settle());
  });
}

INSTANTIATE_TEST_SUITE_P(Documents, FuzzNode, testing::Values("KAISO", "catalogue", "scheme", "profile"),
                         [](const auto& named) { return named.param; });

class FuzzLog : public Fuzz {
 protected:
  void SetUp() override {
    std::unique_ptr<CommitLog> log;
    ASSERT_OK(Open(&log));
    for (uint64_t i = 0; i < 24; ++i) {
      ASSERT_OK(log->Append(records_.emplace_back(ValueOf(i, i * 500)), Claim::kOrdinary, &places_.emplace_back()));
    }
    ASSERT_NE(places_.front().segment, places_.back().segment);
  }

  Status Open(std::unique_ptr<CommitLog>* log) {
    KAISO_RETURN_IF_ERROR(TierSet::Create(system_, rig_.config.tiers, &tiers_));
    for (const auto& device : tiers_->devices()) device->id = std::to_string(device->index);
    replayed_.clear();
    KAISO_RETURN_IF_ERROR(CommitLog::Open(*tiers_, kMiB, log));
    for (std::optional<CommitLog::Record> record;; replayed_.emplace_back(record->bytes)) {
      KAISO_RETURN_IF_ERROR((*log)->Next(&record));
      if (!record) return Status::OK();
    }
  }

  Status Replay() {
    std::unique_ptr<CommitLog> log;
    const Status status = Open(&log);
    ExpectCause(status);
    log.reset();
    tiers_.reset();
    return status;
  }

  bool ReplayedTheFirst(size_t count) const {
    return replayed_.size() >= count &&
           std::ranges::equal(std::span(records_).first(count), std::span(replayed_).first(count));
  }

  std::string ListingPath() const { return rig_.PathOf("fast") + "/commit-log"; }
  std::string PathOf(const CommitLog::Place& place) const {
    return std::format("{}/log/{:010}.segment", rig_.PathOf("fast"), place.segment);
  }

  uint64_t SaltOf(const CommitLog::Place& place) {
    Json listing;
    EXPECT_OK(ReadJsonDocument(system_, ListingPath(), &listing));
    for (const Json& segment : listing["segments"]) {
      if (segment["number"] == place.segment) return segment["salt"];
    }
    return 0;
  }

  std::unique_ptr<TierSet> tiers_;
  std::vector<std::string> records_, replayed_;
  std::vector<CommitLog::Place> places_;
};

TEST_F(FuzzLog, Listing) {
  Repeat(150, [&] {
    SCOPED_TRACE(ChangeDocument(ListingPath()));
    if (!Replay().ok() || replayed_.empty()) return;
    EXPECT_FALSE(std::ranges::search(records_, replayed_).empty());
  });
}

TEST_F(FuzzLog, DamagedSegmentsAndTally) {
  Repeat(150, [&] {
    const std::string path = PathOf(places_[mutator_.Below(places_.size())]);
    WriteBytes(path, mutator_.Bytes(ReadBytes(path)));
    WriteBytes(ListingPath() + ".tally", mutator_.Bytes(ReadBytes(ListingPath() + ".tally") + std::string(16, '\1')));
    const Status status = Replay();
    EXPECT_TRUE(ReplayedTheFirst(status.ok() ? records_.size() : std::min(replayed_.size(), records_.size())));
  });
}

TEST_F(FuzzLog, SealedFrames) {
  Repeat(150, [&] {
    const size_t victim = mutator_.Below(places_.size());
    const CommitLog::Place& place = places_[victim];
    const uint64_t at = place.offset - sizeof(FrameHeader);
    std::string segment = ReadBytes(PathOf(place));
    FrameHeader header{};
    std::memcpy(&header, &segment[at], sizeof header);
    const uint64_t fields = 1 + mutator_.Below(3);
    const uint64_t sequence = (fields & 1) != 0 ? mutator_.Number(header.sequence) : header.sequence;
    const uint64_t bytes = (fields & 2) != 0 ? mutator_.Number(segment.size() - place.offset) : header.record_bytes;
    header = FrameHeader::For(std::string_view(segment).substr(place.offset, bytes), sequence, 0, at);
    header.record_bytes = bytes;
    header.seal = header.SealAt(SaltOf(place), at);
    WriteBytes(PathOf(place), segment.replace(at, sizeof header, header.bytes()));

    SCOPED_TRACE(std::format("frame {} has the sequence {} and {} bytes", victim, sequence, bytes));
    const Status status = Replay();
    EXPECT_TRUE(ReplayedTheFirst(victim));
    EXPECT_TRUE(status.ok() ? replayed_.size() == records_.size() : status.IsCorruption()) << status.ToString();
  });
}

TEST_F(Fuzz, TailsOfRocksDbLogs) {
  Contents contents;
  ASSERT_OK(rig_.Open());
  for (int i = 0; i < 40; ++i) ASSERT_OK(Load(*rig_.db, i, i + 1, &contents));
  const auto logs = rig_.FilesOn("fast", ".log");
  ASSERT_EQ(logs.size(), 1);
  rig_.Close();
  const std::string whole = ReadBytes(rig_.PathOf("fast") + "/" + logs.begin()->first);
  ASSERT_GT(whole.size(), 32 * kKiB);
  const std::string path = rig_.folder.path() + "/changed.log";
  for (int left = Rounds(1000); left > 0; --left) {
    const std::string changed = mutator_.Bytes(whole);
    WriteBytes(path, changed);
    uint64_t kept = 0;
    const Status status = MeasureLog(system_, path, changed.size(), &kept);
    ASSERT_TRUE(status.ok() ? kept <= changed.size() : status.IsCorruption()) << status.ToString();
  }
}

TEST_F(Fuzz, LengthsOfMappedLogs) {
  const std::string log = rig_.folder.path() + "/1.log";
  const std::string length = log + std::string(kLengthSuffix);
  for (int left = Rounds(300); left > 0; --left) {
    WriteBytes(log, std::string(200, 'x'));
    std::unique_ptr<LogLength> writer;
    ASSERT_OK(LogLength::Create(system_, log, &writer));
    ASSERT_OK(writer->Set(mutator_.Number(200)));
    writer.reset();
    if (mutator_.Below(2) == 0) WriteBytes(length, mutator_.Bytes(ReadBytes(length)));
    const Status status = RecoverLogLength(system_, length);
    ASSERT_TRUE(status.ok() ? fs::file_size(log) <= 200 : status.IsCorruption()) << status.ToString();
  }
}

// It is only parsed, since its paths could be anywhere.
TEST_F(Fuzz, Configs) {
  const std::string config =
      R"({"blockCacheBytes": 1048576, "memtableBytes": 1048576, "backgroundThreads": 2, "tiers": [
      {"name": "fast", "driver": "pmem", "role": "cache", "model": {"preset": "nvme"},
       "devices": [{"path": "fast", "capacityBytes": 1073741824}]},
      {"name": "slow", "buffered": true, "devices": [{"path": "slow", "capacityBytes": 1073741824, "failed": false}],
       "profile": {"reads": [{"concurrency": 1, "opsPerSecond": 9}], "writes": [{"concurrency": 1, "opsPerSecond": 9}]}}]})";
  NodeConfig valid;
  ASSERT_OK(ParseNodeConfig(config, &valid));
  for (int left = Rounds(2000); left > 0; --left) {
    const std::string changed = mutator_.JsonText(config);
    NodeConfig parsed;
    const Status status = ParseNodeConfig(changed, &parsed);
    ASSERT_TRUE(status.ok() || status.IsInvalidArgument()) << changed;
  }
}

TEST_F(Fuzz, ListsOfASnapshotsFiles) {
  Contents contents;
  ASSERT_OK(rig_.Open());
  ASSERT_OK(Load(*rig_.db, 0, 20, &contents));
  Export pinned;
  ASSERT_OK(rig_.node->instances().BeginExport("db", *rig_.db, &pinned));
  std::string bytes;
  for (const CheckpointFile& file : pinned.files()) bytes.resize(bytes.size() + file.bytes);
  ASSERT_OK(pinned.Read(bytes));
  for (int left = Rounds(200); left > 0 && !HasFailure(); --left) {
    std::vector<CheckpointFile> files = pinned.files();
    CheckpointFile& file = files[mutator_.Below(files.size())];
    const uint64_t field = mutator_.Below(3);
    if (field == 0) file.name = mutator_.Bytes(file.name);
    if (field == 1) file.bytes = mutator_.Number(file.bytes);
    if (field == 2) file.level = static_cast<int>(mutator_.Number(file.level));
    SCOPED_TRACE(std::format("{} has {} bytes at level {}", file.name, file.bytes, file.level));
    const std::string label = std::format("copy-{}", left);
    std::unique_ptr<Instances::Import> import;
    Status status = rig_.node->instances().BeginImport(label, files, &import);
    if (status.ok()) status = import->Write(bytes);
    if (status.ok()) status = import->Finish();
    import.reset();
    ExpectCause(status);
    if (!status.ok()) continue;
    std::unique_ptr<Engine> copy;
    ASSERT_OK(rig_.node->instances().Open(label, Instances::IfAbsent::kFail, &copy));
    EXPECT_TRUE(Holds(*copy, contents));
    copy.reset();
    ASSERT_OK(rig_.node->instances().Drop(label));
  }
}

}  // namespace
}  // namespace kaiso::storage
