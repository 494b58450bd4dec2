// What every engine promises, held against a plain map.
#include <deque>
#include <format>
#include <random>
#include <thread>

#include "fault/fault_system.h"
#include "fault/inspect.h"
#include "fault/stopped_compactions.h"

namespace kaiso::storage {
namespace {

enum class Variant : uint8_t { kLsm, kLsmWithStalls, kVlog };
constexpr std::array kVariantNames{"Lsm", "LsmWithStalls", "Vlog"};

struct Stored {
  ValueHeader header;
  std::string bytes;

  bool operator==(const Stored&) const = default;
};

using Model = std::map<std::pair<KeySpace, std::string>, Stored>;

// Owns the bytes of its writes.
struct Batch {
  void Add(Write::Kind kind, KeySpace space, std::string key, std::string value = "", ValueHeader header = {}) {
    const std::string& kept_key = bytes.emplace_back(std::move(key));
    writes.push_back({kind, {space, kept_key}, {header, bytes.emplace_back(std::move(value))}});
  }

  void ApplyTo(Model& model) const {
    for (const Write& write : writes) {
      const std::pair key(write.key.space, std::string(write.key.bytes));
      if (write.kind == Write::Kind::kPut) {
        model[key] = {write.value.header, std::string(write.value.bytes)};
      } else if (write.kind == Write::Kind::kDelete) {
        model.erase(key);
      } else {
        model.erase(model.lower_bound(key), model.lower_bound({key.first, std::string(write.value.bytes)}));
      }
    }
  }

  std::deque<std::string> bytes;
  std::vector<Write> writes;
};

// The second parameter says whether the node is unlogged.
class Conformance : public testing::TestWithParam<std::tuple<Variant, bool>> {
 protected:
  static constexpr int kKeys = 1500;

  Conformance() {
    rig_.config.engine.unlogged = unlogged();
    rig_.config.tune_in_background = true;
    if (variant() == Variant::kVlog) rig_.creating = Instances::IfAbsent::kCreateVlog;
    if (variant() == Variant::kLsmWithStalls) rig_.config.engine.memtable_bytes = 64 * kKiB;
  }

  static Variant variant() { return std::get<0>(GetParam()); }
  static bool unlogged() { return std::get<1>(GetParam()); }
  uint64_t Below(uint64_t bound) { return random_() % bound; }

  std::string AnyKey() {
    const int number = static_cast<int>(Below(kKeys));
    return number % 97 == 0 ? KeyOf(number) + std::string(8000, '\0') + "\xff" : KeyOf(number);
  }

  Batch AnyBatch(bool with_ranges) {
    Batch batch;
    for (uint64_t count = 1 + Below(40); count > 0; --count) {
      const uint64_t choice = Below(1000);
      const KeySpace space = Below(20) == 0 ? KeySpace::kState : KeySpace::kData;
      if (choice < 4 && with_ranges) {
        const int first = static_cast<int>(Below(kKeys));
        batch.Add(Write::Kind::kDeleteRange, space, KeyOf(first), KeyOf(first + 40));
      } else if (choice < 80) {
        batch.Add(Write::Kind::kDelete, space, AnyKey());
      } else {
        const size_t size = choice < 83 ? Below(400'000) : Below(choice < 400 ? 200 : 3000);
        const int64_t expiry_ms = Below(5) == 0 ? now_ms_ + 1 + static_cast<int64_t>(Below(200)) : 0;
        batch.Add(Write::Kind::kPut, space, AnyKey(), ValueOf(random_(), size), {++version_, now_ms_, expiry_ms});
      }
    }
    return batch;
  }

  // An engine may or may not still show what has expired.
  bool Expired(const ValueHeader& header) const { return header.expires_at_ms != 0 && header.expires_at_ms <= now_ms_; }

  template <typename Source>
  testing::AssertionResult ScansAs(Source& source, const Model& model, const Range& range, size_t most = SIZE_MAX) {
    std::vector<std::pair<std::string, Stored>> expected;
    for (auto at = model.lower_bound({range.space, std::string(range.start)}); at != model.end(); ++at) {
      if (at->first.first != range.space || (!range.end.empty() && at->first.second >= range.end)) break;
      if (!Expired(at->second.header)) expected.emplace_back(at->first.second, at->second);
    }
    if (range.reverse) std::ranges::reverse(expected);
    const bool cut_short = expected.size() > most;
    expected.resize(std::min(expected.size(), most));
    decltype(expected) found;
    const auto visit = [&](std::string_view key, const Value& value) {
      if (!Expired(value.header)) found.emplace_back(key, Stored{value.header, std::string(value.bytes)});
      return found.size() < most;
    };
    bool more = false;
    if (const Status scanned = source.Scan(range, visit, &more); !scanned.ok())
      return testing::AssertionFailure() << scanned.ToString();
    if (found == expected && (cut_short ? more : !more || found.size() == most)) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the scan from " << range.start << " differs: it has " << found.size()
                                       << " entries for " << expected.size() << ", and more is " << more;
  }

  template <typename Source>
  testing::AssertionResult IsAll(Source& source, const Model& model) {
    const testing::AssertionResult data = ScansAs(source, model, {});
    return data ? ScansAs(source, model, {.space = KeySpace::kState}) : data;
  }

  void CheckGets() {
    std::deque<std::string> names;
    std::vector<Key> keys(1 + Below(12));
    for (Key& key : keys) key.bytes = names.emplace_back(AnyKey());
    const Parts parts = Below(5) == 0 ? Parts::kHeader : Parts::kWhole;
    const auto waiting = Below(5) == 0 ? Engine::Waiting::kForbidden : Engine::Waiting::kAllowed;
    std::vector<int> visits(keys.size());
    const auto visit = [&](size_t index, const Status& status, const Value& value) {
      ++visits[index];
      if (status.IsBusy() && waiting == Engine::Waiting::kForbidden) return true;
      const auto expected = model_.find({KeySpace::kData, names[index]});
      if (expected == model_.end() || (status.IsNotFound() && Expired(expected->second.header))) {
        EXPECT_TRUE(status.IsNotFound()) << names[index] << ": " << status.ToString();
      } else {
        EXPECT_TRUE(status.ok() && value.header == expected->second.header)
            << names[index] << ": " << status.ToString();
        EXPECT_TRUE(parts == Parts::kHeader || value.bytes == expected->second.bytes) << names[index];
      }
      return true;
    };
    rig_.db->Get(keys, waiting, visit, Engine::Seeing::kAll, parts);
    EXPECT_THAT(visits, testing::Each(1));
  }

  void CheckCopy(bool by_import) {
    Instances& instances = rig_.node->instances();
    if (by_import) {
      Export pinned;
      ASSERT_OK(instances.BeginExport("db", *rig_.db, &pinned));
      std::unique_ptr<Instances::Import> import;
      ASSERT_OK(instances.BeginImport("copy", pinned.files(), &import));
      for (const CheckpointFile& file : pinned.files()) {
        std::string bytes(file.bytes, '\0');
        ASSERT_OK(pinned.Read(bytes));
        ASSERT_OK(import->Write(bytes));
      }
      ASSERT_OK(import->Finish());
    } else {
      ASSERT_OK(instances.Checkpoint("db", *rig_.db, "copy"));
    }
    std::unique_ptr<Engine> copy;
    ASSERT_OK(instances.Open("copy", Instances::IfAbsent::kFail, &copy));
    EXPECT_TRUE(IsAll(*copy, model_));
    copy.reset();
    ASSERT_OK(instances.Drop("copy"));
  }

  // Compaction stops until the overflow has taken a random amount, and runs again for a random time.
  void ForceStalls() {
    if (variant() != Variant::kLsmWithStalls) return;
    const auto& overflow = rig_.node->tiers().activity().overflow;
    if (!stopped_ && Below(15) == 0) {
      stopped_.emplace();
      stop_until_bytes_ = 1 + Below(kMiB);
    } else if (stopped_ && overflow.bytes >= stop_until_bytes_) {
      stopped_.reset();
      ++stalls_;
    }
    rig_.lsm().ReviewCompactions();
  }

  FaultSystem system_;
  Rig rig_{{{"fast", 16 * kMiB, DriverKind::kPmem}, {.name = "slow", .devices = 2}}, system_};
  std::optional<StoppedCompactions> stopped_;
  uint64_t stop_until_bytes_ = 0;
  int stalls_ = 0;
  std::mt19937_64 random_{TestSeed()};
  Model model_;
  uint64_t version_ = 0;
  int64_t now_ms_ = 1;
};

TEST_P(Conformance, GivesTheAnswersOfAMap) {
  ASSERT_OK(rig_.Open());
  std::unique_ptr<Engine::View> view;
  Model viewed;
  for (int step = 0; step < Rounds(2000) && !HasFailure(); ++step) {
    ForceStalls();
    const uint64_t choice = Below(1000);
    if (choice < 4) {
      view.reset();
      ASSERT_OK(rig_.db->Flush());
      ASSERT_OK(rig_.Open());
    } else if (choice < 8 && !stopped_) {
      ASSERT_OK(choice < 6 ? rig_.db->Compact() : rig_.db->WaitForCompactions());
    } else if (choice < 14) {
      CheckCopy(/*by_import=*/choice % 2 == 0);
    } else if (choice < 18) {
      for (const CheckpointFile& file : rig_.db->Tables()) ASSERT_OK(rig_.db->VerifyTable(file.name));
    } else if (choice < 28) {
      EXPECT_TRUE(view == nullptr || IsAll(*view, viewed));
      view = rig_.db->NewView();
      viewed = model_;
    } else if (choice < 400) {
      const bool ingested = choice < 40;
      const Batch batch = AnyBatch(/*with_ranges=*/!ingested);
      ASSERT_OK(ingested ? rig_.db->Ingest(batch.writes) : rig_.db->Apply(batch.writes, ++now_ms_));
      batch.ApplyTo(model_);
    } else if (choice < 600) {
      const int first = static_cast<int>(Below(kKeys));
      const std::string start = KeyOf(first);
      const std::string end = KeyOf(first + static_cast<int>(Below(300)));
      const Range range{.start = start, .end = end, .reverse = Below(2) == 0, .most_entries = 1 + Below(200)};
      EXPECT_TRUE(ScansAs(*rig_.db, model_, range, 1 + Below(150)));
    } else {
      CheckGets();
    }
  }
  view.reset();
  stopped_.reset();
  EXPECT_TRUE(IsAll(*rig_.db, model_));
  EXPECT_TRUE(variant() != Variant::kLsmWithStalls || stalls_ >= 3) << stalls_;
}

// Batch N also writes N to the state, as a replica writes its applied index.
TEST_P(Conformance, APowerCutLeavesAPrefixWithAllThatWasDurable) {
  system_.TrackDurability(rig_.folder.path());
  std::deque<Batch> in_doubt;
  uint64_t applied = 0;
  const auto count = [&](Engine::Seeing seeing) {
    uint64_t batches = 0;
    const Key key{KeySpace::kState, "applied"};
    const auto visit = [&](size_t, const Status& status, const Value& value) {
      if (status.ok()) batches = value.header.version;
      return true;
    };
    rig_.db->Get({&key, 1}, Engine::Waiting::kAllowed, visit, seeing);
    return batches;
  };
  ASSERT_OK(rig_.Open());
  for (int round = 0; round < Rounds(14); ++round) {
    uint64_t durable = applied;
    system_.CutPowerAfter(static_cast<int>(Below(variant() == Variant::kLsmWithStalls ? 1200 : 400)));
    while (!system_.interrupted()) {
      ForceStalls();
      Batch& batch = in_doubt.emplace_back(AnyBatch(/*with_ranges=*/true));
      batch.Add(Write::Kind::kPut, KeySpace::kState, "applied", "", {.version = applied + in_doubt.size()});
      if (!rig_.db->Apply(batch.writes, ++now_ms_).ok()) break;
      if (variant() == Variant::kVlog && Below(12) == 0) rig_.db->WaitForCompactions().PermitUncheckedError();
      durable = unlogged() ? std::max(durable, count(Engine::Seeing::kDurable)) : applied + in_doubt.size();
    }
    ASSERT_TRUE(system_.interrupted());
    rig_.Close();
    system_.Reboot(random_());
    ASSERT_OK(rig_.Open());
    const uint64_t kept = count(Engine::Seeing::kAll);
    ASSERT_GE(kept, durable);
    for (size_t batch = 0; batch < kept - applied; ++batch) in_doubt.at(batch).ApplyTo(model_);
    in_doubt.clear();
    applied = kept;
    ASSERT_TRUE(IsAll(*rig_.db, model_));
  }
  stopped_.reset();
  EXPECT_GT(applied, 20);
  EXPECT_TRUE(variant() != Variant::kLsmWithStalls || stalls_ > 0);
}

// Each writer has keys of its own, whose values follow from their versions.
TEST_P(Conformance, ReadersBesideWritersNeverGoBack) {
  constexpr int kWriters = 3;
  constexpr int kOwnKeys = 300;
  ASSERT_OK(rig_.Open());
  std::array<std::atomic<uint64_t>, kWriters * kOwnKeys> acknowledged{};
  const auto check = [&](int number, uint64_t least, const Value& value) {
    EXPECT_GE(value.header.version, least) << number;
    EXPECT_TRUE(value.bytes == ValueOf(value.header.version)) << number;
  };
  const auto read = [&](const std::stop_token& stop, std::mt19937_64 random) {
    while (!stop.stop_requested() && !HasFailure()) {
      const int number = static_cast<int>(random() % acknowledged.size());
      const std::string name = KeyOf(number);
      const Key key{.bytes = name};
      const uint64_t least = acknowledged[number];
      rig_.db->Get({&key, 1}, Engine::Waiting::kAllowed, [&](size_t, const Status& status, const Value& value) {
        EXPECT_TRUE(status.ok() || (status.IsNotFound() && least == 0)) << status.ToString();
        if (status.ok()) check(number, least, value);
        return true;
      });
      int left = 20;
      bool more = false;
      bool scanned = false;
      const auto visit = [&](std::string_view found, const Value& value) {
        scanned |= found == name;
        check(number, found == name ? least : 0, value);
        return --left > 0;
      };
      EXPECT_OK(rig_.db->Scan({.start = name, .most_entries = 20}, visit, &more));
      EXPECT_TRUE(scanned || least == 0) << number;
    }
  };
  const std::jthread reader(read, std::mt19937_64(random_()));
  const std::jthread another(read, std::mt19937_64(random_()));
  std::vector<std::jthread> writers;
  for (int writer = 0; writer < kWriters; ++writer) {
    writers.emplace_back([&, writer, random = std::mt19937_64(random_())]() mutable {
      for (uint64_t version = 1; std::cmp_less_equal(version, Rounds(3000)); ++version) {
        const int number = static_cast<int>(random() % kOwnKeys) * kWriters + writer;
        ASSERT_OK(Put(*rig_.db, KeyOf(number), ValueOf(version), {.version = version}));
        acknowledged[number] = version;
      }
    });
  }
  writers.clear();
  ASSERT_OK(rig_.db->WaitForCompactions());
  for (size_t number = 0; number < acknowledged.size(); ++number)
    EXPECT_TRUE(acknowledged[number] == 0 ||
                Get(*rig_.db, KeyOf(static_cast<int>(number))) == ValueOf(acknowledged[number]));
}

TEST_P(Conformance, EstimatesFollowARangeAndItsDeletion) {
  ASSERT_OK(rig_.Open());
  Contents contents;
  ASSERT_OK(Load(*rig_.db, 0, 3000, &contents));
  ASSERT_OK(rig_.db->Compact());
  std::string middle;
  ASSERT_OK(rig_.db->Middle("", "", &middle));
  EXPECT_TRUE(KeyOf(1200) < middle && middle < KeyOf(1800)) << middle;
  const auto megabytes = [&](const std::string& start) {
    return static_cast<double>(rig_.db->Estimate(start, "")) / 1e6;
  };
  EXPECT_NEAR(megabytes(""), 3.1, 0.2);
  EXPECT_NEAR(megabytes(KeyOf(2000)), 1.05, 0.2);
  const std::string end = KeyOf(2000);
  const Write trim{Write::Kind::kDeleteRange, {}, {.bytes = end}};
  ASSERT_OK(rig_.db->Apply({&trim, 1}, 0));
  ASSERT_OK(rig_.db->Compact());
  EXPECT_NEAR(megabytes(""), 1.05, 0.2);
}

INSTANTIATE_TEST_SUITE_P(Engines, Conformance,
                         testing::Combine(testing::Values(Variant::kLsm, Variant::kLsmWithStalls, Variant::kVlog),
                                          testing::Bool()),
                         [](const auto& test) {
                           return std::format("{}_{}", kVariantNames[static_cast<size_t>(std::get<0>(test.param))],
                                              std::get<1>(test.param) ? "Unlogged" : "Logged");
                         });

}  // namespace
}  // namespace kaiso::storage
