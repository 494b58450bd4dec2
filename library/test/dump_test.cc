#include <rocksdb/merge_operator.h>
#include <rocksdb/utilities/checkpoint.h>

#include <cstdio>

#include "site.h"

namespace kaiso::storage::library {
namespace {

class Dumping : public Site {
 protected:
  // What kaiso-rocksdb prints, and then whether it succeeded.
  std::string Of(const std::string& name) const {
    const std::string command = std::format("'{}' dump '{}' 2>&1", KAISO_ROCKSDB_TOOL, Path(name));
    FILE* output = ::popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor): the paths are the test's own.
    std::string text(4096, '\0');
    text.resize(std::fread(text.data(), 1, text.size(), output));
    return text + (::pclose(output) == 0 ? "succeeded" : "failed");
  }
};

class KeepLast : public rocksdb::AssociativeMergeOperator {
 public:
  const char* Name() const override { return "KeepLast"; }

  bool Merge(const rocksdb::Slice& /*key*/, const rocksdb::Slice* /*old*/, const rocksdb::Slice& value,
             std::string* merged, rocksdb::Logger* /*logger*/) const override {
    *merged = value.ToString();
    return true;
  }
};

TEST_F(Dumping, FailsAtAMergeByAnUnknownOperator) {
  options_.merge_operator = std::make_shared<KeepLast>();
  options_.paranoid_checks = false;
  ASSERT_OK(OpenStock());
  ASSERT_OK(db_->Merge({}, "merged", "1"));
  ASSERT_OK(db_->Put({}, "plain", "2"));
  for (const std::string place : {"the log", "a table"}) {
    Close();
    EXPECT_THAT(Of("db"), testing::AllOf(HasSubstr("erge"), testing::EndsWith("failed"))) << place;
    ASSERT_OK(OpenStock());
  }
}

TEST_F(Dumping, TakesALogWithATornEnd) {
  ASSERT_OK(OpenStock());
  ASSERT_OK(db_->Put({}, "key", "whole"));
  ASSERT_OK(db_->Put({}, "last", "torn"));
  Close();
  const fs::path log = FilesIn("db", ".log").front();
  fs::resize_file(log, fs::file_size(log) - 2);
  EXPECT_THAT(Of("db"), testing::EndsWith("keywholesucceeded"));
}

TEST_F(Dumping, ReadsTheLogsOfTheDatabaseThatItIsGiven) {
  options_.wal_dir = Path("logs");
  ASSERT_OK(OpenStock());
  ASSERT_OK(db_->Put({}, "key", "early"));
  rocksdb::Checkpoint* made = nullptr;
  ASSERT_OK(rocksdb::Checkpoint::Create(db_.get(), &made));
  const std::unique_ptr<rocksdb::Checkpoint> checkpoint(made);
  ASSERT_OK(checkpoint->CreateCheckpoint(Path("logged"), UINT64_MAX));
  ASSERT_OK(checkpoint->CreateCheckpoint(Path("flushed")));
  for (const fs::path& empty : FilesIn("flushed", ".log")) fs::remove(empty);  // Older versions leave it out.
  ASSERT_OK(db_->Put({}, "key", "late"));
  Close();
  EXPECT_THAT(Of("db"), testing::EndsWith("keylatesucceeded"));
  for (const std::string name : {"logged", "flushed"}) EXPECT_THAT(Of(name), testing::EndsWith("keyearlysucceeded"));

  fs::remove_all(Path("logs"));
  EXPECT_THAT(Of("flushed"), testing::EndsWith("keyearlysucceeded"));
  EXPECT_THAT(Of("db"), testing::AllOf(HasSubstr("logs, which is missing"), testing::EndsWith("failed")));
}

}  // namespace
}  // namespace kaiso::storage::library
