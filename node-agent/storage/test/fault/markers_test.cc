#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "base/document.h"
#include "fault/fault_system.h"
#include "fault/inspect.h"
#include "fs/file_names.h"
#include "fs/ingested.h"

namespace kaiso::storage {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;

class Markers : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(rig_.Open());
    ASSERT_OK(rig_.node->ApplyScheme(rig_.SchemeOf(1, 1, 2)));
    ASSERT_OK(Load(*rig_.db, 0, 100, &contents_));
    ASSERT_OK(rig_.db->Compact());
    ASSERT_OK(Load(*rig_.db, 100, 110, &contents_));
    rig_.Close();
  }

  // Opens, expects that to change no file, and gives the error.
  std::string Refusal() {
    const Contents before = TreeOf(rig_.folder.path());
    const Status opened = rig_.Open();
    rig_.Close();
    EXPECT_TRUE(TreeOf(rig_.folder.path()) == before) << "files changed: " << opened.ToString();
    return opened.ToString();
  }

  void ExpectWhole() {
    ASSERT_OK(rig_.Open());
    EXPECT_TRUE(Holds(*rig_.db, contents_));
  }

  std::string NewFolder(const std::string& tier, int device = 0) {
    fs::create_directory(rig_.PathOf(tier, device));
    return rig_.PathOf(tier, device);
  }

  void AddTier() {
    rig_.config.tiers.push_back({.name = "cold", .devices = {{NewFolder("cold"), kGiB}}, .allow_volatile = true});
  }
  std::vector<DeviceConfig>& SlowDevices() { return rig_.config.tiers[2].devices; }

  FaultSystem system_;
  Rig rig_{{{"ram", 8 * kMiB, DriverKind::kPmem, TierRole::kCache}, {"fast", 8 * kMiB, DriverKind::kPmem}, {"slow"}},
           system_};
  const std::string catalogue_ = rig_.PathOf("fast") + "/catalogue";
  Contents contents_;
};

TEST_F(Markers, ATierThatHasBecomeUnwritableIsRefused) {
  // Root may write anywhere, so it gives the node to another user first.
  const uid_t owner = ::geteuid() == 0 ? 65534 : ::geteuid();
  ASSERT_EQ(::chown(rig_.folder.path().c_str(), owner, -1), 0);
  for (const fs::path& path : fs::recursive_directory_iterator(rig_.folder.path())) {
    ASSERT_EQ(::chown(path.c_str(), owner, -1), 0);
  }
  ASSERT_EQ(::seteuid(owner), 0);
  for (const std::string tier : {"fast", "slow"}) {
    fs::permissions(rig_.PathOf(tier), fs::perms::owner_read | fs::perms::owner_exec);
    EXPECT_THAT(Refusal(),
                AllOf(HasSubstr("cannot write to " + rig_.PathOf(tier)), HasSubstr("give this user access")));
    fs::permissions(rig_.PathOf(tier), fs::perms::owner_all);
  }
  ASSERT_EQ(::seteuid(::getuid()), 0);
  ExpectWhole();
}

TEST_F(Markers, AUsersFolderThatIsNamedLikeAnInstanceIsLeftAlone) {
  const std::vector<fs::path> files{"backup.1/notes.log", "backup.2026/notes",     "mixed.1/000007.sst",
                                    "mixed.1/notes",      "logs.1/2026-01-03.log", "keys.1/LOCKER",
                                    "old.1/CURRENT.txt",  "cut.1/a.length"};
  for (const fs::path& file : files) {
    fs::create_directory(rig_.PathOf("slow") / file.parent_path());
    std::ofstream(rig_.PathOf("slow") / file) << "mine";
  }
  const fs::path empty = rig_.PathOf("slow") + "/empty.2026";
  fs::create_directory(empty);
  ExpectWhole();
  for (const fs::path& file : files) EXPECT_TRUE(fs::exists(rig_.PathOf("slow") / file)) << file;
  EXPECT_TRUE(fs::exists(empty));
}

TEST_F(Markers, AnUnlistedInstanceIsRemovedWithEveryKindOfFile) {
  const fs::path folder = rig_.PathOf("slow") + "/gone.1";
  fs::create_directory(folder);
  const std::string buffer = ValueFileName{.number = 7, .id = 0xabc}.Text();
  const std::string chunk = ValueFileName{.number = 8, .id = 0xabc, .is_chunk = true}.Text();
  for (const std::string& name : std::vector<std::string>{
           "CURRENT", "IDENTITY", "LOCK", "VLOG", "MANIFEST-000005", "MANIFEST-000005.length", "OPTIONS-000007",
           "OPTIONS-000009.dbtmp", "000001.dbtmp", "000004.log", "1000004.sst", "000011.sst.staged", "wrote-4",
           "wrote-MANIFEST-000005-90", IngestName(6, 'u', 0), buffer, buffer + ".length", chunk}) {
    std::ofstream(folder / name) << "left over";
  }
  ExpectWhole();
  EXPECT_FALSE(fs::exists(folder));
}

TEST_F(Markers, ASecondProcessIsRefused) {
  std::unique_ptr<Node> first;
  ASSERT_OK(Node::Open(System::Real(), rig_.config, &first));
  EXPECT_THAT(Refusal(), HasSubstr("in use by another Kaiso process"));
  first.reset();
  ExpectWhole();
}

TEST_F(Markers, AnEmptyFolderInPlaceOfADataTierIsRefusedByName) {
  for (const std::string tier : {"fast", "slow"}) {
    fs::rename(rig_.PathOf(tier), rig_.PathOf("unmounted"));
    NewFolder(tier);
    EXPECT_THAT(Refusal(), AllOf(HasSubstr("tier \"" + tier + "\""), HasSubstr("missing or empty")));
    fs::rename(rig_.PathOf("unmounted"), rig_.PathOf(tier));
  }
  ExpectWhole();
}

TEST_F(Markers, ADataTierCannotBeLeftOutOrBecomeACache) {
  rig_.config.tiers[2].role = TierRole::kCache;
  EXPECT_THAT(Refusal(), HasSubstr("its role must stay"));
  rig_.config.tiers.pop_back();
  EXPECT_THAT(Refusal(), HasSubstr("tier \"slow\""));
}

TEST_F(Markers, AnotherNodesDeviceIsRefused) {
  Rig other({{"slow"}}, system_);
  ASSERT_OK(other.Open());
  other.Close();
  fs::copy(other.PathOf("slow"), rig_.PathOf("slow", 1), fs::copy_options::recursive);
  SlowDevices().push_back({rig_.PathOf("slow", 1), kGiB});
  EXPECT_THAT(Refusal(), HasSubstr("belongs to node"));
}

TEST_F(Markers, ACopyOfADeviceIsRefused) {
  fs::copy(rig_.PathOf("slow"), rig_.PathOf("slow", 1), fs::copy_options::recursive);
  SlowDevices().push_back({rig_.PathOf("slow", 1), kGiB});
  EXPECT_THAT(Refusal(), HasSubstr("is a copy of"));
}

TEST_F(Markers, AFolderWithSomeoneElsesFilesIsRefused) {
  SlowDevices().push_back({NewFolder("slow", 1), kGiB});
  AddTier();
  WriteFile(rig_.PathOf("cold") + "/thesis.txt", "precious");
  EXPECT_THAT(Refusal(), HasSubstr("thesis.txt"));
}

TEST_F(Markers, ADeviceMayMoveToAnotherPath) {
  fs::rename(rig_.PathOf("slow"), rig_.PathOf("moved"));
  SlowDevices()[0].path = rig_.PathOf("moved");
  ExpectWhole();
}

TEST_F(Markers, AnAddedTierOrDeviceIsUsedAndThenRequired) {
  SlowDevices().insert(SlowDevices().begin(), {NewFolder("slow", 1), kGiB});
  AddTier();
  fs::create_directory(rig_.PathOf("cold") + "/lost+found");
  ExpectWhole();
  ASSERT_OK(rig_.node->ApplyScheme(rig_.SchemeOf(1, 0, 3)));
  ASSERT_OK(rig_.node->Settle());
  EXPECT_GT(rig_.TablesOn("cold"), 0);
  ExpectWhole();
  rig_.Close();
  rig_.config.tiers.pop_back();
  EXPECT_THAT(Refusal(), HasSubstr("tier \"cold\""));
}

TEST_F(Markers, ACacheTierMayComeBackBlankOrNotAtAll) {
  fs::remove_all(rig_.PathOf("ram"));
  NewFolder("ram");
  ExpectWhole();
  rig_.config.tiers.erase(rig_.config.tiers.begin());
  ExpectWhole();
}

TEST_F(Markers, AnUnknownStandingIsRefused) {
  const std::string path = rig_.PathOf("slow") + "/KAISO";
  const std::string known = R"("standing":0)";
  std::string sound;
  ASSERT_OK(ReadDocument(system_, path, &sound));
  for (const std::string unknown : {"4", "256", "-256", "0.5"}) {
    std::string content = sound;
    ASSERT_OK(WriteDocument(system_, path, content.replace(content.find(known) + known.size() - 1, 1, unknown)));
    EXPECT_THAT(Refusal(), AllOf(HasSubstr(path), HasSubstr("a state is unknown")));
  }
  ASSERT_OK(WriteDocument(system_, path, sound));
  ExpectWhole();
}

TEST_F(Markers, ANewerFormatOrDamageIsRefusedByPath) {
  for (const std::string& path : {rig_.PathOf("slow") + "/KAISO", catalogue_}) {
    const std::string sound = ReadFile(path);
    WriteFile(path, "kaiso 2" + sound.substr(7));
    EXPECT_THAT(Refusal(), AllOf(HasSubstr(path), HasSubstr("run a newer one")));
    for (const std::string& damaged : {std::string(), sound.substr(0, 30), sound + " "}) {
      WriteFile(path, damaged);
      EXPECT_THAT(Refusal(), HasSubstr(path + " is damaged"));
    }
    WriteFile(path, sound);
  }
  ExpectWhole();
}

TEST_F(Markers, ALostCatalogueIsRefused) {
  fs::remove(catalogue_);
  EXPECT_THAT(Refusal(), HasSubstr("catalogue is missing"));
}

TEST_F(Markers, ALostDirectoryOrFileFailsItsInstanceAndIsNeverCreatedAfresh) {
  for (const std::string& path :
       {rig_.PathOf("fast") + "/db.1", rig_.PathOf("slow") + "/db.1", LastFile(rig_, "fast", ".log"),
        LastFile(rig_, "fast", "MANIFEST-"), LastFile(rig_, "slow", "CURRENT")}) {
    fs::rename(path, rig_.PathOf("lost"));
    EXPECT_THAT(Refusal(), HasSubstr("instance \"db\" is not whole")) << path;
    fs::rename(rig_.PathOf("lost"), path);
  }
  ExpectWhole();
}

TEST_F(Markers, TheLossOfTheNewestOfSeveralLogsIsNoticed) {
  ASSERT_OK(rig_.Open());
  ASSERT_OK(Load(*rig_.db, 110, 120, &contents_));
  rig_.Close();
  ASSERT_EQ(rig_.FilesOn("fast", ".log").size(), 2);
  fs::remove(LastFile(rig_, "fast", ".log"));
  EXPECT_THAT(Refusal(), HasSubstr("its newest log"));
}

TEST_F(Markers, ACatalogueFromBeforeAnInstanceIsRefused) {
  const std::string old = ReadFile(catalogue_);
  ASSERT_OK(rig_.Open());
  ASSERT_OK(rig_.node->instances().Checkpoint("db", *rig_.db, "new"));
  rig_.Close();
  WriteFile(catalogue_, old);
  EXPECT_THAT(Refusal(), HasSubstr("newer than the catalogue"));
}

TEST_F(Markers, ACatalogueFromBeforeATierIsRefused) {
  const std::string old = ReadFile(catalogue_);
  AddTier();
  ASSERT_OK(rig_.Open());
  ASSERT_OK(rig_.node->ApplyScheme(rig_.SchemeOf(1, 0, 3)));
  ASSERT_OK(rig_.node->Settle());
  rig_.Close();
  WriteFile(catalogue_, old);
  EXPECT_THAT(Refusal(), HasSubstr("newer than the catalogue"));
}

}  // namespace
}  // namespace kaiso::storage
