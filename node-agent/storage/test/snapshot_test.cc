#include <rocksdb/env.h>
#include <rocksdb/file_system.h>

#include <algorithm>
#include <random>

#include "fault/fault_system.h"
#include "fault/inspect.h"

namespace kaiso::storage {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// The parameter says whether both nodes are unlogged.
class Snapshot : public testing::TestWithParam<bool> {
 protected:
  Snapshot() { sender_.config.engine.unlogged = receiver_.config.engine.unlogged = GetParam(); }

  // Leaves tables in the last level, and writes that the export flushes to level 0.
  void Fill(int keys) {
    ASSERT_OK(sender_.Open());
    ASSERT_OK(Load(*sender_.db, 0, keys, &contents_));
    ASSERT_OK(sender_.db->Compact());
    ASSERT_OK(Load(*sender_.db, 0, 10, &contents_, 1));
    ASSERT_OK(sender_.node->instances().BeginExport("db", *sender_.db, &export_));
    files_ = export_.files();
  }

  void ReadExport() {
    for (const CheckpointFile& file : files_) bytes_.resize(bytes_.size() + file.bytes);
    for (size_t at = 0; at < bytes_.size(); at += kPieceBytes) {
      ASSERT_OK(export_.Read(std::span(bytes_).subspan(at, std::min(kPieceBytes, bytes_.size() - at))));
    }
  }

  Status Import(const std::vector<CheckpointFile>& files, std::string_view bytes) {
    std::unique_ptr<Instances::Import> import;
    KAISO_RETURN_IF_ERROR(receiver_.node->instances().BeginImport("copy", files, &import));
    for (size_t at = 0; at < bytes.size(); at += kPieceBytes) {
      KAISO_RETURN_IF_ERROR(import->Write(bytes.substr(at, kPieceBytes)));
    }
    EXPECT_THAT(receiver_.node->instances().Labels(), ElementsAre("db"));
    return import->Finish();
  }

  testing::AssertionResult CopyIsWhole() {
    std::unique_ptr<Engine> copy;
    const Status opened = receiver_.node->instances().Open("copy", Instances::IfAbsent::kFail, &copy);
    return opened.ok() ? Holds(*copy, contents_) : testing::AssertionFailure() << opened.ToString();
  }

  void ExpectRefusal(const std::vector<CheckpointFile>& files, std::string_view bytes, const std::string& cause) {
    EXPECT_THAT(Import(files, bytes).ToString(), HasSubstr(cause));
    EXPECT_THAT(receiver_.node->instances().Labels(), ElementsAre("db"));
    EXPECT_EQ(FindLeak(receiver_), "");
  }

  static constexpr size_t kPieceBytes = 100'003;
  FaultSystem system_;
  Rig sender_{{{"disk"}}};
  Rig receiver_{{{"fast", 64 * kMiB, DriverKind::kPmem}, {"slow"}}, system_};
  Export export_;
  Contents contents_;
  std::vector<CheckpointFile> files_;
  std::string bytes_;
};

INSTANTIATE_TEST_SUITE_P(Unlogged, Snapshot, testing::Bool());

TEST_P(Snapshot, TablesGoWhereTheReceiversSchemeSays) {
  Fill(1000);
  ReadExport();
  const auto last_level = static_cast<size_t>(std::ranges::count(files_, kLastLevel, &CheckpointFile::level));
  ASSERT_GT(last_level, 2);
  ASSERT_OK(receiver_.Open());
  for (const TierIndex upper : {0, 1}) {
    ASSERT_OK(receiver_.node->ApplyScheme(receiver_.SchemeOf(upper, 1, 1 - upper)));
    ASSERT_OK(Import(files_, bytes_));
    EXPECT_EQ(receiver_.TablesOn(upper == 0 ? "fast" : "slow"), 1);
    EXPECT_EQ(receiver_.TablesOn(upper == 0 ? "slow" : "fast"), last_level);
    EXPECT_TRUE(CopyIsWhole());
    ASSERT_OK(receiver_.node->instances().Drop("copy"));
  }
}

TEST_P(Snapshot, AnExportOutlastsItsTablesAndKeepsNoOthers) {
  Fill(500);
  Contents later;
  ASSERT_OK(Load(*sender_.db, 0, 600, &later, 2));
  ASSERT_OK(sender_.db->Compact());
  ASSERT_OK(sender_.db->WaitForCompactions());
  for (const CheckpointFile& file : files_) {
    if (file.name.ends_with(".sst")) {
      EXPECT_THAT(sender_.FilesOn("disk", file.name), testing::IsEmpty());
    }
  }
  ReadExport();
  char one_more = 0;
  EXPECT_TRUE(export_.Read({&one_more, 1}).IsInvalidArgument());
  EXPECT_EQ(FindLeak(sender_), "");
  ASSERT_OK(receiver_.Open());
  ASSERT_OK(Import(files_, bytes_));
  EXPECT_TRUE(CopyIsWhole());
}

TEST_P(Snapshot, APowerCutAtAnyStepLeavesAllOfAnImportOrNothing) {
  Fill(20);
  ReadExport();
  std::mt19937_64 random(TestSeed());
  system_.TrackDurability(receiver_.folder.path());
  ASSERT_OK(receiver_.Open());
  ASSERT_OK(receiver_.node->ApplyScheme(receiver_.SchemeOf(0, 1, 1)));
  for (int step = 0, uncut = 0; uncut < 3; ++step) {
    SCOPED_TRACE(step);
    system_.CutPowerAfter(step);
    const bool acknowledged = Import(files_, bytes_).ok();
    if (!system_.interrupted()) ++uncut;
    system_.CutPowerAfter(0);
    receiver_.Close();
    system_.Reboot(random());
    ASSERT_OK(receiver_.Open());
    if (acknowledged || receiver_.node->instances().Labels().size() > 1) {
      ASSERT_TRUE(CopyIsWhole());
      ASSERT_OK(receiver_.node->instances().Drop("copy"));
    }
    ASSERT_EQ(FindLeak(receiver_), "");
  }
}

TEST_P(Snapshot, DamagedOrMissingBytesLeaveNothing) {
  Fill(300);
  ReadExport();
  ASSERT_OK(receiver_.Open());
  std::string damaged = bytes_;
  damaged[damaged.size() / 2] ^= 1;
  ExpectRefusal(files_, damaged, "checksum mismatch");
  ExpectRefusal(files_, bytes_.substr(0, bytes_.size() / 2), "ends before all of");
  ExpectRefusal(files_, bytes_ + "x", "more bytes than it listed");
  ExpectRefusal({files_.begin() + 1, files_.end()}, bytes_.substr(files_[0].bytes), files_[0].name);

  std::vector<CheckpointFile> with_stray = files_;
  with_stray.push_back({"999999.sst", 1});
  ExpectRefusal(with_stray, bytes_ + "x", "does not know of 999999.sst");
  ASSERT_OK(Import(files_, bytes_));
  EXPECT_THAT(Import(files_, bytes_).ToString(), HasSubstr("already exists"));
}

TEST(TrialInstance, StaysOutOfThePoolWhoseUpkeepWouldCompactIt) {
  const Rig rig({{"disk"}});
  Events events;
  KeyspaceActivity activity;
  LsmPool pool(rig.config.engine, events);
  for (const bool is_trial : {true, false}) {
    rocksdb::Options options = pool.options();
    options.create_if_missing = true;
    options.disable_auto_compactions = is_trial;
    std::unique_ptr<Lsm> lsm;
    ASSERT_OK(Lsm::Open(pool, activity, options, rocksdb::NewCompositeEnv(rocksdb::FileSystem::Default()),
                        rig.PathOf("disk"), &lsm));
    EXPECT_EQ(pool.size(), is_trial ? 0 : 1);
  }
}

TEST_P(Snapshot, AListThatNoCheckpointHasIsRefused) {
  ASSERT_OK(receiver_.Open());
  const CheckpointFile current{"CURRENT", 16};
  for (const char* name : {"", ".sst", "../1.sst", "1.sst/", "a.sst", "MANIFEST-", "wrote-1", "1.sst.staged"}) {
    ExpectRefusal({current, {name, 1}}, "", "is not a table");
  }
  ExpectRefusal({current, current}, "", "listed twice");
  ExpectRefusal({{"1.sst", 1}}, "", "no file called CURRENT");
  ExpectRefusal({current, {"1.sst", 0}}, "", "has 0 bytes");
  ExpectRefusal({current, {"1.sst", ~uint64_t{0}}}, "", "bytes, not 1 to");
  ExpectRefusal({current, {"1.sst", 1, kLevels}}, "", "of level 7");
  ExpectRefusal({current, {"1.sst", 1, -1}}, "", "of level -1");
  ExpectRefusal({current, {"1.sst", kGiB}}, "", "the tiers have room for");
}

}  // namespace
}  // namespace kaiso::storage
