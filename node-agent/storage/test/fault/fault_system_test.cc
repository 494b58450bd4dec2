#include "fault/fault_system.h"

#include <fcntl.h>

#include <future>

#include "fault/inspect.h"

namespace kaiso::storage {
namespace {

using ::testing::ElementsAre;
using ::testing::IsSupersetOf;

class Faults : public ::testing::Test {
 protected:
  std::string Path(const std::string& name) const { return JoinPath(folder_.path(), name); }

  File Create(const std::string& name) {
    File file;
    EXPECT_OK(File::Open(system_, Path(name), O_RDWR | O_CREAT, &file));
    return file;
  }

  // What `look` finds after many power cuts, each following `change` to a folder with the durable file "a".
  std::set<std::string> Outcomes(const std::function<void()>& change, const std::function<std::string()>& look) {
    std::set<std::string> outcomes;
    for (uint64_t seed = 0; seed < 200; ++seed) {
      for (const auto& entry : std::filesystem::directory_iterator(folder_.path())) std::filesystem::remove_all(entry);
      WriteFile(Path("a"), "old");
      system_.TrackDurability(folder_.path());
      change();
      system_.Reboot(seed);
      outcomes.insert(look());
    }
    return outcomes;
  }

  std::set<std::string> NamesAfter(const std::function<void()>& change) {
    return Outcomes(change, [&] {
      std::string names;
      for (const auto& entry : TreeOf(folder_.path())) names += entry.first.substr(folder_.path().size() + 1);
      return names;
    });
  }

  // Stores to two lines, then runs `finish`. An outcome is their first bytes.
  std::set<std::string> LinesAfter(const std::function<void(const Mapping&)>& finish) {
    const auto change = [&] {
      File file = Create("a");
      EXPECT_OK(file.Write(0, std::string(128, '-')));
      EXPECT_OK(file.Sync());
      Mapping mapping;
      ASSERT_EQ(system_.MapForWriting(Path("a"), 0, &mapping), 0);
      system_.Store(mapping, 0, std::string(128, 'x'));
      finish(mapping);
      system_.Unmap(mapping);
    };
    return Outcomes(change, [&] { return ReadFile(Path("a")).substr(63, 2); });
  }

  ScratchFolder folder_;
  FaultSystem system_;
};

TEST_F(Faults, FailOnlyTheChosenCalls) {
  system_.Fail({{Call::kWrite}, Path("a"), ".log", 1}, EDQUOT);
  EXPECT_OK(Create("a.sst").Write(0, "x"));
  EXPECT_OK(Create("b.log").Write(0, "x"));
  EXPECT_OK(Create("a.log").Write(0, "x"));
  EXPECT_FALSE(system_.struck());
  EXPECT_TRUE(Create("a.log").Write(0, "y").IsNoSpace());
  EXPECT_EQ(ReadFile(Path("a.log")), "x");
  system_.Heal();
  EXPECT_OK(Create("a.log").Write(0, "y"));
}

TEST_F(Faults, HangUntilHealed) {
  system_.Hang({.suffix = "a"});
  const std::future<void> created = std::async(std::launch::async, [&] { Create("a"); });
  system_.WaitUntilHung();
  Create("b");
  EXPECT_FALSE(std::filesystem::exists(Path("a")));
  system_.Heal();
  created.wait();
  EXPECT_TRUE(std::filesystem::exists(Path("a")));
}

TEST_F(Faults, ACutFailsEveryLaterChangeAndASingleFailureOnlyOne) {
  system_.FailOnceAfter(1, EIO);
  EXPECT_THAT((std::array{system_.Unlink(Path("a")), system_.Unlink(Path("a")), system_.Unlink(Path("a"))}),
              ElementsAre(ENOENT, EIO, ENOENT));
  system_.CutPowerAfter(1);
  EXPECT_THAT((std::array{system_.Unlink(Path("a")), system_.Unlink(Path("a")), system_.Unlink(Path("a"))}),
              ElementsAre(ENOENT, EIO, EIO));
}

TEST_F(Faults, AnUnsyncedAppendIsLostTornZeroedOrKept) {
  const std::string whole = "old" + std::string(2000, 'x');
  const auto classify = [&]() -> std::string {
    const std::string left = ReadFile(Path("a"));
    const std::string landed = left.substr(0, left.find('\0'));
    if (!whole.starts_with(landed) || landed.size() < 3) return "wrong";
    if (landed != left) return landed.size() % 512 == 0 || landed == "old" ? "zeroed" : "wrong";
    return left == whole ? "kept" : (left == "old" ? "lost" : "torn");
  };
  EXPECT_THAT(Outcomes([&] { EXPECT_OK(Create("a").Write(3, whole.substr(3))); }, classify),
              ElementsAre("kept", "lost", "torn", "zeroed"));
  const auto write_and_sync = [&] {
    EXPECT_OK(Create("a").Write(3, whole.substr(3)));
    EXPECT_OK(Create("a").Sync());
  };
  EXPECT_THAT(Outcomes(write_and_sync, classify), ElementsAre("kept"));
}

TEST_F(Faults, UnsyncedOverwritesLandBySectorInAnyOrder) {
  const auto overwrite = [&] {
    File file = Create("a");
    EXPECT_OK(file.Write(0, std::string(1024, '-')));
    EXPECT_OK(file.Sync());
    EXPECT_OK(file.Write(511, "xx"));
  };
  EXPECT_THAT(Outcomes(overwrite, [&] { return ReadFile(Path("a")).substr(510, 4); }),
              ElementsAre("----", "--x-", "-x--", "-xx-"));
}

TEST_F(Faults, WhatAKilledProcessLeftUnsyncedStaysAtRiskUnlessSomeoneChangedIt) {
  const ScratchFolder elsewhere;
  const std::string saved = JoinPath(elsewhere.path(), "image");
  const auto after_a_kill = [&](const std::function<void()>& meanwhile) {
    const auto change = [&] {
      std::filesystem::create_directory(Path("d"));
      DiskImage& image = system_.TrackDurability(folder_.path());
      EXPECT_OK(Create("d/b").Write(0, "x"));
      image.Save(saved);
      meanwhile();
      system_.TrackDurability(folder_.path()).Inherit(saved);
    };
    return Outcomes(change, [&] { return std::filesystem::exists(Path("d/b")) ? ReadFile(Path("d/b")) : "gone"; });
  };
  EXPECT_THAT(after_a_kill([] {}), IsSupersetOf({"", "gone", "x"}));
  EXPECT_THAT(after_a_kill([&] { WriteFile(Path("d/b"), "y"); }), ElementsAre("y"));
}

TEST_F(Faults, AnUnsyncedSizeIsLostOrKept) {
  EXPECT_THAT(Outcomes([&] { EXPECT_OK(Create("a").Truncate(1)); }, [&] { return ReadFile(Path("a")); }),
              ElementsAre("o", "old"));
}

TEST_F(Faults, UnsyncedNamesAreLostOneByOneAndARenameIsAtomic) {
  const auto relink = [&] {
    system_.Link(Path("a"), Path("b"));
    system_.Unlink(Path("a"));
  };
  EXPECT_THAT(NamesAfter(relink), ElementsAre("", "a", "ab", "b"));
  EXPECT_THAT(NamesAfter([&] { system_.Rename(Path("a"), Path("b")); }), ElementsAre("a", "b"));
  EXPECT_THAT(NamesAfter([&] { system_.MakeDirectory(Path("d")); }), ElementsAre("a", "ad"));
  EXPECT_THAT(NamesAfter([&] { EXPECT_OK(Create("b").Sync()); }), ElementsAre("a", "ab"));
  const auto relink_and_sync = [&] {
    relink();
    EXPECT_OK(SyncDirectory(system_, folder_.path()));
  };
  EXPECT_THAT(NamesAfter(relink_and_sync), ElementsAre("b"));
}

TEST_F(Faults, StoresAreLostByLineUntilPersisted) {
  const auto persist = [&](const Mapping& mapping) { system_.Persist(mapping, 0, 128); };
  const auto persist_elsewhere = [&](const Mapping& mapping) { std::jthread(persist, mapping).join(); };
  EXPECT_THAT(LinesAfter([](const Mapping&) {}), ElementsAre("--", "-x", "x-", "xx"));
  EXPECT_THAT(LinesAfter(persist_elsewhere), ElementsAre("xx"));
  system_.is_pmem = true;
  EXPECT_THAT(LinesAfter(persist), ElementsAre("xx"));
  EXPECT_THAT(LinesAfter(persist_elsewhere), IsSupersetOf({"--", "-x"}));
}

}  // namespace
}  // namespace kaiso::storage
