// Placement may change where bytes lie, but never what a read returns.
#include <deque>
#include <format>
#include <random>
#include <thread>

#include "node/baseline.h"
#include "rig.h"

namespace kaiso::storage {
namespace {

using Random = std::mt19937_64;
using Answers = std::vector<std::string>;

constexpr int kKeys = 3000;
constexpr int kSteps = 1500;

std::string Describe(std::string_view key, const Value& value) {
  return std::format("{} v{} {:x};", key, value.header.version, std::hash<std::string_view>()(value.bytes));
}

// One seeded run of writes, reads, flushes, compactions and reopens.
class Script {
 public:
  Script(uint64_t seed, std::unique_ptr<Engine>& db) : random_(seed), db_(db) {}

  Answers Run(const std::function<void()>& reopen, const std::function<void()>& disturb) {
    Answers answers;
    for (int step = 0; step < kSteps; ++step) {
      const uint64_t choice = random_() % 1000;
      if (choice < 3) {
        reopen();
      } else if (choice < 5) {
        EXPECT_OK(db_->Compact());
      } else if (choice < 10) {
        EXPECT_OK(db_->Flush());
      } else if (choice < 30) {
        disturb();
      } else if (choice < 330) {
        WriteSome(step);
      } else {
        answers.push_back(choice < 450 ? ScanSome() : GetSome());
      }
    }
    return answers;
  }

 private:
  // Half of the keys come from a narrow range, so that some tables are hot.
  int AnyNumber() { return static_cast<int>(random_() % 2 == 0 ? random_() % kKeys : 1000 + random_() % 300); }

  void WriteSome(uint64_t version) {
    std::deque<std::string> bytes;
    std::vector<Write> writes;
    for (uint64_t count = 1 + random_() % 40; count > 0; --count) {
      const int number = AnyNumber();
      Write& write = writes.emplace_back(Write{.key = {.bytes = bytes.emplace_back(KeyOf(number))}});
      const uint64_t choice = random_() % 1000;
      if (choice < 3) {
        write.kind = Write::Kind::kDeleteRange;
        write.value.bytes = bytes.emplace_back(KeyOf(number + 30));
      } else if (choice < 60) {
        write.kind = Write::Kind::kDelete;
      } else {
        const size_t size = random_() % (choice < 63 ? 300'000 : 3000);
        write.value = {{.version = version}, bytes.emplace_back(ValueOf(random_(), size))};
      }
    }
    EXPECT_OK(db_->Apply(writes, 0));
  }

  std::string GetSome() {
    std::deque<std::string> names;
    std::vector<Key> keys(1 + random_() % 12);
    for (Key& key : keys) key.bytes = names.emplace_back(KeyOf(AnyNumber()));
    Answers results(keys.size());
    db_->Get(keys, Engine::Waiting::kAllowed, [&](size_t index, const Status& status, const Value& value) {
      results[index] += status.ok() ? Describe(names[index], value) : status.ToString();
      return true;
    });
    return testing::PrintToString(results);
  }

  std::string ScanSome() {
    const int first = AnyNumber();
    const std::string start = KeyOf(first);
    const std::string end = KeyOf(first + static_cast<int>(random_() % 200));
    std::string result;
    bool more = false;
    const auto visit = [&](std::string_view key, const Value& value) {
      return (result += Describe(key, value)).size() < 3000;
    };
    EXPECT_OK(db_->Scan({.start = start, .end = end, .reverse = random_() % 2 == 0}, visit, &more));
    return result + (more ? "more" : "");
  }

  Random random_;
  std::unique_ptr<Engine>& db_;
};

Answers OnStockRocksDb(uint64_t seed) {
  Rig rig({{"disk"}});
  rig.config.baseline = "stock";
  std::unique_ptr<Baseline> stock;
  EXPECT_OK(Baseline::Open(rig.config, &stock));
  std::unique_ptr<Engine> db;
  const auto reopen = [&] {
    db.reset();
    EXPECT_OK(stock->OpenInstance("db", true, &db));
  };
  reopen();
  return Script(seed, db).Run(reopen, [] {});
}

// The first tier and the last hold data, and all but the last are too small for it.
std::vector<RigTier> RandomLayout(Random& random) {
  std::vector<RigTier> tiers(2 + random() % 3);
  for (size_t index = 0; index < tiers.size(); ++index) {
    const bool last = index + 1 == tiers.size();
    tiers[index] = {std::format("tier{}", index), last ? 256 * kMiB : 2 * kMiB + random() % (2 * kMiB),
                    random() % 2 == 0 ? DriverKind::kPmem : DriverKind::kPosix,
                    index > 0 && !last && random() % 3 == 0 ? TierRole::kCache : TierRole::kData,
                    1 + static_cast<int>(random() % 2)};
  }
  return tiers;
}

std::array<bool*, 7> SwitchesOf(Scheme& scheme) {
  return {&scheme.block_cache,         &scheme.cache_indexes,      &scheme.keep_heat,
          &scheme.informed_compaction, &scheme.reverse_compaction, &scheme.deferred_compaction,
          &scheme.staging_compaction};
}

Scheme RandomScheme(Random& random, const std::vector<TierConfig>& tiers) {
  const auto data_tier = [&] {
    const TierIndex tier = random() % tiers.size();
    return tiers[tier].role == TierRole::kData ? tier : 0;
  };
  Scheme scheme{.version = random() % 8, .log_tier = data_tier()};  // Version 0 goes back to the local rule.
  for (TierIndex& tier : scheme.level_tiers) tier = data_tier();
  for (Compression& compression : scheme.compression) compression = static_cast<Compression>(random() % 3);
  scheme.tiers.resize(tiers.size());
  for (TierScheme& tier : scheme.tiers) tier = {random() % (8 * kMiB), static_cast<uint32_t>(random() % 3)};
  // Half of the schemes keep the upper levels together, as deferred and staging compaction need.
  if (random() % 2 == 0) std::fill_n(scheme.level_tiers.begin(), kLastLevel, 0);
  for (bool* on : SwitchesOf(scheme)) *on = random() % 8 != 0;
  scheme.overflow_bytes = random() % (8 * kMiB);
  return scheme;
}

// Every technique is on, and has what it needs in order to act.
Scheme WithEveryTechnique(Scheme scheme, TierIndex last_tier) {
  scheme.version = 1;
  scheme.level_tiers.fill(0);
  scheme.level_tiers[kLastLevel] = last_tier;
  scheme.compression.fill(scheme.compression.front());
  for (bool* on : SwitchesOf(scheme)) *on = true;
  return scheme;
}

class SameAnswers : public testing::TestWithParam<int> {};

TEST_P(SameAnswers, AsStockRocksDbOnRandomLayoutsWithChangingSchemes) {
  const uint64_t seed = TestSeed();
  const Answers expected = OnStockRocksDb(seed);
  Random random(seed + 1);
  uint64_t fast_reads = 0;
  uint64_t slow_reads = 0;
  uint64_t merges = 0;
  uint64_t heirs = 0;
  for (int round = 0; round < Rounds(3); ++round) {
    std::vector<RigTier> layout = RandomLayout(random);
    if (round % 3 == 0) layout.front().capacity_bytes = 16 * kMiB;  // Room for a pile.
    Rig rig(layout);
    rig.config.tune_in_background = true;
    if (round % 3 == 2) rig.creating = Instances::IfAbsent::kCreateVlog;
    ASSERT_OK(rig.Open());
    std::jthread moving;
    const auto tally = [&] {
      moving = {};
      merges += rig.node->tiers().activity().staging_compactions;
      heirs += rig.node->tiers().activity().heirs;
      for (const auto& device : rig.node->tiers().devices()) {
        (device->tier_index + 1 < rig.config.tiers.size() ? fast_reads : slow_reads) += device->reads;
      }
    };
    const auto reopen = [&] {
      tally();
      EXPECT_OK(rig.Open());
    };
    const auto disturb = [&] {
      const Scheme scheme = RandomScheme(random, rig.config.tiers);
      EXPECT_OK(rig.node->ApplyScheme(round % 3 == 0 ? WithEveryTechnique(scheme, layout.size() - 1) : scheme));
      if (rig.creating == Instances::IfAbsent::kCreate) rig.lsm().ReviewCompactions();
      // A move may lose its room to the writes that race with it.
      moving = std::jthread([&] {
        const Status settled = rig.node->Settle();
        EXPECT_TRUE(settled.ok() || settled.IsNoSpace()) << settled.ToString();
      });
    };
    const Answers answers = Script(seed, rig.db).Run(reopen, disturb);
    tally();
    ASSERT_EQ(answers.size(), expected.size());
    for (size_t i = 0; i < answers.size(); ++i)
      ASSERT_EQ(answers[i], expected[i]) << "layout " << round << ", read " << i;
  }
  EXPECT_GT(fast_reads, 100);
  EXPECT_GT(slow_reads, 100);
  EXPECT_GT(merges, 0);
  EXPECT_GT(heirs, 0);
}

INSTANTIATE_TEST_SUITE_P(Seeds, SameAnswers, testing::Range(0, 4));

}  // namespace
}  // namespace kaiso::storage
