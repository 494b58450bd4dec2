#include "fault/device_rig.h"
#include "fs/folder.h"
#include "fs/placed_writer.h"

namespace kaiso::storage {
namespace {

constexpr const char* kLog = "000007.log";
constexpr std::string_view kRecord = "acknowledged";

// A folder that leaves one pmem device for another, while a synced log is open on the first.
class MovingALog : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(r_.Open());
    from_ = r_.At(r_.Path("fast", 0));
    to_ = r_.At(r_.Path("fast", 1));
    folder_.emplace(r_.rig.node->tiers(), "own", Route{.homes = {from_, to_}, .by_tier = {from_->index}});
    ASSERT_OK(folder_->MakeDirectories());
    ASSERT_OK(NewPlacedWriter(*folder_, kLog, {}, &writer_));
    ASSERT_OK(writer_->Append(kRecord, {}, nullptr));
    ASSERT_OK(writer_->Sync({}, nullptr));
    folder_->Reroute({.homes = {to_, from_}, .by_tier = {to_->index}});
  }

  void FailDirectorySyncs(const Device& device) {
    r_.system.Fail({.kinds = {Call::kSync}, .under = device.path, .suffix = "/own"}, EIO);
  }

  DeviceRig r_{2};
  Device* from_ = nullptr;
  Device* to_ = nullptr;
  std::optional<Folder> folder_;
  std::unique_ptr<rocksdb::FSWritableFile> writer_;
};

TEST_F(MovingALog, TheLengthOfAFailedMoveDoesNotCutALaterCopy) {
  FailDirectorySyncs(*to_);
  ASSERT_FALSE(folder_->GatherSmallFiles().ok());
  r_.system.Heal();
  writer_.reset();
  ASSERT_OK(folder_->GatherSmallFiles());

  Folder restarted(folder_->tiers(), "own", *folder_->route());
  Folder::Inodes inodes;
  ASSERT_OK(restarted.Recover(&inodes, Folder::Logs::kShowWhole));
  EXPECT_EQ(std::filesystem::file_size(restarted.PathOn(*to_, kLog)), kRecord.size());
}

TEST_F(MovingALog, AFailedRemovalDoesNotHoldUpTheDrain) {
  FailDirectorySyncs(*from_);
  ASSERT_FALSE(folder_->Remove(kLog).ok());
  r_.system.Heal();
  writer_.reset();
  ASSERT_OK(folder_->GatherSmallFiles());

  EXPECT_THAT(folder_->Names(), testing::IsEmpty());
  bool vacated = false;
  ASSERT_OK(folder_->Vacate(*from_, &vacated));
  EXPECT_TRUE(vacated);
}

}  // namespace
}  // namespace kaiso::storage
