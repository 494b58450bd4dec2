#include "engine/hashed_memtable.h"

#include <malloc.h>
#include <rocksdb/db.h>
#include <rocksdb/snapshot.h>
#include <rocksdb/write_buffer_manager.h>

#include <random>
#include <thread>

#include "engine/lsm_options.h"
#include "rig.h"

namespace kaiso::storage {
namespace {

class HashedMemtables : public testing::Test {
 protected:
  HashedMemtables() {
    options_.create_if_missing = true;
    options_.write_buffer_manager = std::make_shared<rocksdb::WriteBufferManager>(kGiB);
    UseHashedMemtables(options_);
  }

  void SetUp() override { Reopen(); }

  void Reopen() {
    db_.reset();
    ASSERT_OK(rocksdb::DB::Open(options_, folder_.path(), &db_));
  }

  Contents Scanned(const rocksdb::ReadOptions& options = {}) const {
    Contents contents;
    const std::unique_ptr<rocksdb::Iterator> entry(db_->NewIterator(options));
    for (entry->SeekToFirst(); entry->Valid(); entry->Next()) {
      EXPECT_TRUE(contents.empty() || contents.rbegin()->first < entry->key().ToStringView());
      contents[entry->key().ToString()] = entry->value().ToString();
    }
    EXPECT_OK(entry->status());
    return contents;
  }

  Contents Fetched(const std::vector<std::string>& keys, const rocksdb::ReadOptions& options = {}) const {
    Contents contents;
    for (const std::string& key : keys) {
      if (std::string value; db_->Get(options, key, &value).ok()) contents[key] = value;
    }
    return contents;
  }

  ScratchFolder folder_;
  rocksdb::Options options_;
  std::unique_ptr<rocksdb::DB> db_;
};

TEST_F(HashedMemtables, AnswerAsAMapDoesNowAndAtASnapshotAndAfterAReplay) {
  std::mt19937_64 random(TestSeed());
  // Some differ only in trailing zeros, or past the bytes that they are sorted by, or need a longer varint.
  std::vector<std::string> keys;
  for (const size_t shared : {0, 15, 119, 20000}) {
    for (int number = 0; number < 40; ++number) {
      keys.push_back(std::string(shared, 'k') + KeyOf(number));
      keys.push_back(std::string(shared, 'k') + std::string(number, '\0'));
    }
  }
  Contents expected;
  for (int round = 0; round < Rounds(12); ++round) {
    {
      rocksdb::ManagedSnapshot snapshot(db_.get());
      rocksdb::ReadOptions then;
      then.snapshot = snapshot.snapshot();
      const Contents expected_then = expected;
      for (uint64_t writes = random() % 400; writes > 0; --writes) {
        const std::string& key = keys[random() % keys.size()];
        if (random() % 4 == 0) {
          expected.erase(key);
          ASSERT_OK(db_->Delete({}, key));
        } else {
          ASSERT_OK(db_->Put({}, key, expected[key] = std::to_string(random())));
        }
      }
      ASSERT_TRUE(Fetched(keys) == expected);
      ASSERT_TRUE(Fetched(keys, then) == expected_then);
      ASSERT_TRUE(round % 3 == 0 || (Scanned() == expected && Scanned(then) == expected_then));
    }
    if (round % 4 == 1) Reopen();
    if (round % 4 == 3) {
      ASSERT_OK(db_->Flush({}));
    }
  }
}

TEST_F(HashedMemtables, GetsAndScansBesideAWriterSeeAllThatItHasWritten) {
  constexpr int kKeys = 5000;
  std::atomic<int> written = 0;
  const auto read = [&] {
    for (int seen = 0; seen < kKeys;) {
      seen = written;
      if (seen == 0) continue;
      ASSERT_EQ(Fetched({KeyOf(seen - 1), KeyOf((seen - 1) / 2)}).size(), seen > 1 ? 2 : 1);
      ASSERT_GE(std::ssize(Scanned()), seen);
    }
  };
  const std::array<std::jthread, 2> readers{std::jthread(read), std::jthread(read)};
  for (; written < kKeys; ++written) EXPECT_OK(db_->Put({}, KeyOf(written), "value"));
}

// Under a sanitizer, which has an allocator of its own, that reports the leak.
TEST_F(HashedMemtables, GetsLeaveNoMemoryBehind) {
  constexpr size_t kGets = 100000;
  ASSERT_OK(db_->Put({}, "key", "value"));
  const size_t before = mallinfo2().uordblks;
  for (size_t get = 0; get < kGets; get += 2) ASSERT_EQ(Fetched({"key", "absent"}).size(), 1);
  EXPECT_LT(mallinfo2().uordblks, before + kGets);
}

TEST_F(HashedMemtables, EstimateARangeOfSortedAndUnsortedEntries) {
  constexpr int kKeys = 8000;
  const auto estimate = [&](int first, int end) {
    uint64_t entries = 0;
    uint64_t bytes = 0;
    db_->GetApproximateMemTableStats({KeyOf(first), KeyOf(end)}, &entries, &bytes);
    return entries;
  };
  for (int number = 0; number < kKeys; ++number) ASSERT_OK(db_->Put({}, KeyOf(number), ""));
  EXPECT_NEAR(estimate(1000, 3000), 2000, 100);
  EXPECT_EQ(estimate(kKeys, 2 * kKeys), 0);
  ASSERT_EQ(Scanned().size(), kKeys);
  ASSERT_OK(db_->Put({}, KeyOf(kKeys), ""));
  EXPECT_GT(estimate(0, kKeys), kKeys / 8);  // The skip list's own estimate is rough.
  EXPECT_EQ(estimate(kKeys, 2 * kKeys), 1);
}

TEST_F(HashedMemtables, EstimatesDoNotFallIntoStepWithAPatternOfWrites) {
  constexpr int kKinds = 4;
  constexpr int kEach = 1000;
  for (int number = 0; number < kKinds * kEach; ++number)
    ASSERT_OK(db_->Put({}, KeyOf(number % kKinds * kEach + number / kKinds), ""));
  for (int kind = 0; kind < kKinds; ++kind) {
    uint64_t entries = 0;
    uint64_t bytes = 0;
    db_->GetApproximateMemTableStats({KeyOf(kind * kEach), KeyOf((kind + 1) * kEach)}, &entries, &bytes);
    EXPECT_NEAR(entries, kEach, 0.3 * kEach) << kind;
  }
}

TEST(SharedOptions, HashOnlyTheSmallMemtablesOfAHostWithItsOwnLog) {
  Events events;
  const auto hashed = [&](bool unlogged, uint64_t bytes) {
    EngineConfig config;
    config.unlogged = unlogged;
    config.memtable_bytes = bytes;
    return SharedOptions(config, events).memtable_factory->IsInstanceOf("KaisoHashed");
  };
  EXPECT_TRUE(hashed(true, 64 * kMiB));
  EXPECT_FALSE(hashed(true, 65 * kMiB));
  EXPECT_FALSE(hashed(false, 16 * kMiB));
}

TEST_F(HashedMemtables, TheirHashTablesCountTowardsTheBudget) {
  constexpr int kKeys = 100000;
  const auto usage = [&] {
    rocksdb::WriteOptions unlogged;
    unlogged.disableWAL = true;
    for (int number = 0; number < kKeys; ++number) EXPECT_OK(db_->Put(unlogged, KeyOf(number), ""));
    return options_.write_buffer_manager->memory_usage();
  };
  const size_t hashed = usage();
  options_.memtable_factory = rocksdb::Options().memtable_factory;
  Reopen();
  EXPECT_GE(hashed, usage() + size_t{20} * kKeys);
}

}  // namespace
}  // namespace kaiso::storage
