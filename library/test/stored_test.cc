// Each folder of `stored` was written by a release, and is never changed. So neither may what this file says they hold.
#include "site.h"

namespace kaiso::storage::library {
namespace {

class Stored : public Site {
 protected:
  static constexpr int kKeys = 400;

  Stored() {
    options_.write_buffer_size = options_.target_file_size_base = 64 * kKiB;
    options_.max_bytes_for_level_base = 128 * kKiB;
    for (int i = 0; i < kKeys; ++i) written_[KeyOf(i)] = std::string(1000, static_cast<char>('a' + i % 26)) + KeyOf(i);
  }

  void ExpectWhole(const fs::path& set) {
    SCOPED_TRACE(set);
    Close();
    fs::remove_all(Path(""));
    fs::copy(set, Path(""), fs::copy_options::recursive);
    for (const auto& [tier, kind] : {std::pair("fast", ".log"), {"fast", ".sst"}, {"db/kaiso", ".sst"}})
      EXPECT_THAT(FilesIn(std::string(tier) + "/data", kind), testing::Not(testing::IsEmpty())) << tier << kind;
    options_.create_if_missing = false;
    ASSERT_OK(Open());
    EXPECT_TRUE(HoldsAll());
    Close();
    ASSERT_OK(Gather(Path("db")));
    ASSERT_OK(OpenStock());
    EXPECT_TRUE(HoldsAll());
  }

  const fs::path sets_ = fs::path(__FILE__).parent_path() / "stored";
};

TEST_F(Stored, DataOfEveryReleaseOpensWhole) {
  ASSERT_FALSE(fs::is_empty(sets_));
  for (const fs::path& set : fs::directory_iterator(sets_)) ExpectWhole(set);
}

// With KAISO_KEEP_SET=NAME, this version's set joins the others. Its last keys are in the log alone.
TEST_F(Stored, DataOfThisVersionOpensWhole) {
  const auto put = [&](int first, int end) {
    for (int i = first; i < end; ++i) ASSERT_OK(db_->Put({}, KeyOf(i), written_[KeyOf(i)]));
  };
  ASSERT_OK(OpenStock());
  put(0, kKeys - 40);
  ASSERT_OK(db_->CompactRange({}, nullptr, nullptr));
  ASSERT_OK(Open());
  put(kKeys - 40, kKeys - 20);
  ASSERT_OK(db_->Flush({}));
  put(kKeys - 20, kKeys);
  ASSERT_OK(db_->WaitForCompact({}));

  const char* name = std::getenv("KAISO_KEEP_SET");  // NOLINT(concurrency-mt-unsafe): no test sets any.
  const fs::path set = name != nullptr ? sets_ / name : fs::path(folder_.path()) / "set";
  ASSERT_FALSE(fs::exists(set)) << "a data set is never replaced";
  fs::copy(Path(""), set, fs::copy_options::recursive);
  for (const fs::path& file : fs::directory_iterator(Path("db"))) {
    if (file.filename().string().starts_with("LOG")) fs::remove(set / "db" / file.filename());
  }
  ExpectWhole(set);
}

}  // namespace
}  // namespace kaiso::storage::library
