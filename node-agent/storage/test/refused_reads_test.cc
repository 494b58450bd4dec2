#include "engine/refused_reads.h"

#include "rig.h"

namespace kaiso::storage {
namespace {

using namespace std::chrono_literals;

class RefusedReadsTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(rig_.Open());
    ASSERT_OK(Load(*rig_.db, 0, 2000, &contents_));
    ASSERT_OK(rig_.db->Flush());
    ASSERT_OK(rig_.node->Settle());
    ASSERT_OK(rig_.Open());
  }

  Rig rig_{{{"disk"}}};
  Contents contents_;
};

TEST_F(RefusedReadsTest, ANoteServesOnceAndSoonAndKeepsNoFile) {
  const std::shared_ptr<Copy> home = rig_.node->tiers().tables().All().front()->home();
  const Clock::time_point now = Clock::now();
  const auto holders = home.use_count();
  RefusedReads refused;
  refused.Note("key", {.copy = home, .offset = 10, .size = 20}, now);
  EXPECT_EQ(home.use_count(), holders);
  EXPECT_FALSE(refused.Take("other", now));
  EXPECT_FALSE(refused.Take("key", now + 1s));
  const WantedBlock block = refused.Take("key", now + 1ms).value_or(WantedBlock());
  EXPECT_EQ(std::tie(block.copy, block.offset, block.size), std::tuple(home, 10U, 20U));
  EXPECT_FALSE(refused.Take("key", now + 1ms));
}

TEST_F(RefusedReadsTest, AGetThatComesBackSeesTheWritesBetween) {
  const std::array names{KeyOf(100), KeyOf(900), KeyOf(1700)};
  std::array<Key, names.size()> keys;
  for (size_t index = 0; index < keys.size(); ++index) keys[index].bytes = names[index];
  const auto get = [&](Engine::Waiting waiting) {
    std::array<std::string, names.size()> found;
    rig_.db->Get(keys, waiting, [&](size_t index, const Status& status, const Value& value) {
      found[index] = status.IsBusy() ? "busy" : std::string(value.bytes);
      return true;
    });
    return found;
  };
  ASSERT_THAT(get(Engine::Waiting::kForbidden), testing::Each("busy"));
  ASSERT_OK(Put(*rig_.db, names[1], "newer"));
  EXPECT_THAT(get(Engine::Waiting::kAllowed), testing::ElementsAre(contents_[names[0]], "newer", contents_[names[2]]));
}

}  // namespace
}  // namespace kaiso::storage
