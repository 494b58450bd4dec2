#include <unistd.h>

#include "base/document.h"
#include "manifest_follower.h"
#include "site.h"

namespace kaiso::storage::library {
namespace {

class BadInput : public Site {
 protected:
  void SetUp() override {
    ASSERT_OK(Open());
    Load(1000);
    Settle();
  }

  std::string Refusal() {
    rocksdb::Options options;
    std::unique_ptr<rocksdb::Env> env;
    return Unchanging([&] { return UseTiers(Path("tiers.yaml"), &options, &env); });
  }

  std::string GatherRefusal(const std::string& name = "db") {
    return Unchanging([&] { return Gather(Path(name)); });
  }

  std::string Unchanging(const std::function<rocksdb::Status()>& attempt) {
    const auto before = Picture();
    const std::string outcome = attempt().ToString();
    EXPECT_EQ(Picture(), before) << outcome;
    return outcome;
  }

  void Edit(const std::string& from, const std::string& to) const {
    std::string text(kTwoTiers);
    Configure(text.replace(text.find(from), from.size(), to));
  }
};

TEST_F(BadInput, InTheConfigIsNamed) {
  Close();
  fs::create_directory(Path("blank"));
  for (const auto& [from, to, cause] : std::vector<std::array<std::string, 3>>{
           {"capacity: 4MiB", "size: 4MiB", "line 4: unknown field \"size\""},
           {"4MiB", "'1,5GiB'", "line 4: capacity must be a size"},
           {"4MiB", "1.5", "capacity must be a size"},
           {"4MiB", "1KiB", "a capacity of 2 MiB to 1 EiB"},
           {"4MiB", "4MiB, capacity: 8MiB", "capacity is repeated"},
           {"path: fast, ", "", "path is missing"},
           {"path: fast", "path: ", "path has no value"},
           {"pmem", "nvme", "driver must be posix or pmem"},
           {"pmem", "pmem, model: {preset: tape}", "tape"},
           {"pmem", "pmem, role: cache", "list it with the role \"data\""},
           {"1GiB", "1GiB, role: cache", "the last tier must be"},
           {"tiers:", "tiers: [", "line 4"},
           {"  - {name: fast", "\t- {name: fast", "not tabs"},
           {"skipProfiling: ", "skipProfiling:\u00a0", "line 2 has a no-break space"},
           {"skipProfiling", "```yaml\nskipProfiling", "Markdown fence"},
           {"tiers:", "---\ntiers:", "a second document"},
           {"tiers:", std::string(64 * kKiB, '\n'), "limit of 64 KiB"},
           {"path: fast", "path: absent", "No such file"},
           {"path: fast", "path: blank", "is missing or empty"},
           {"path: fast", "path: db/kaiso", "overlaps"},
           {"path: db", "path: blank", "belongs to a database that was at"},
           {"name: fast", "name: quick", "has files of the database"},
       }) {
    Edit(from, to);
    EXPECT_THAT(Refusal(), HasSubstr(cause)) << to;
  }
}

TEST_F(BadInput, LostFilesAreNoticed) {
  Close();
  Save();
  const std::string log = FilesIn("fast/data", ".log").front();
  for (const auto& [lost, cause] : std::vector<std::array<std::string, 2>>{
           {log, "such as " + fs::path(log).filename().string()},
           {FilesIn("fast/data", ".sst").front(), "are on none of the tiers"},
           {Path("fast/data"), "it has lost"},
           {Path("fast/KAISO.tier"), "is missing or empty"},
           {Path("db/kaiso"), "has lost its folder"},
           {Path("db/CURRENT"), "something has changed it"},
       }) {
    Restore();
    fs::remove_all(lost);
    EXPECT_THAT(Refusal(), HasSubstr(cause)) << lost;
    EXPECT_THAT(GatherRefusal(), HasSubstr(cause)) << lost;
  }
}

TEST_F(BadInput, ALogThatIsLostAfterACrashIsNoticed) {
  Save();
  Restore();
  for (const fs::path& log : FilesIn("fast/data", ".log")) fs::remove(log);
  EXPECT_THAT(Refusal(), HasSubstr(".log, are on none of the tiers"));
}

// As with an Env from an options file, which is never destroyed.
TEST_F(BadInput, LostFilesAreNoticedThoughTheEnvOutlivedTheProcess) {
  ASSERT_OK(db_->Flush({}));
  db_.reset();
  Save();
  for (const std::string extension : {".log", ".sst"}) {
    Restore();
    fs::remove(FilesIn("fast/data", extension).front());
    EXPECT_THAT(Refusal(), HasSubstr(extension + ", are on none of the tiers"));
    EXPECT_THAT(GatherRefusal(), HasSubstr(extension + ", are on none of the tiers"));
  }
}

TEST_F(BadInput, ASymbolicLinkIsNotAdopted) {
  Close();
  ASSERT_OK(Gather(Path("db")));
  const fs::path table = FilesIn("db", ".sst").front();
  fs::rename(table, Path("elsewhere"));
  fs::create_symlink("../elsewhere", table);
  EXPECT_THAT(Refusal(), HasSubstr(table.string() + " is a symbolic link"));
}

TEST_F(BadInput, ANewerFormatIsRefused) {
  Close();
  std::fstream(Path("db/kaiso/layout")) << "kaiso 2";
  EXPECT_THAT(Refusal(), HasSubstr("run a newer one"));
}

TEST_F(BadInput, AnUnknownStageIsRefused) {
  Close();
  System system;
  const std::string path = Path("db/kaiso/layout");
  const std::string known = R"("stage":1)";
  std::string sound;
  ASSERT_TRUE(ReadDocument(system, path, &sound).ok());
  for (const std::string unknown : {"3", "257"}) {
    std::string content = sound;
    ASSERT_TRUE(WriteDocument(system, path, content.replace(content.find(known) + known.size() - 1, 1, unknown)).ok());
    EXPECT_THAT(Refusal(), HasSubstr("a state is unknown"));
  }
}

TEST_F(BadInput, ADatabaseInUseIsLeftAlone) {
  // No picture is taken of an open database, since reading its LOCK would release that.
  EXPECT_THAT(Gather(Path("db")).ToString(), HasSubstr("is in use"));
  Close();
  ASSERT_OK(Gather(Path("db")));
  ASSERT_OK(OpenStock());
  for (int attempt = 0; attempt < 2; ++attempt) {
    rocksdb::Options options;
    EXPECT_THAT(UseTiers(Path("tiers.yaml"), &options, &env_).ToString(), HasSubstr("is in use"));
  }
  EXPECT_FALSE(fs::exists(Path("db/kaiso")));
}

TEST_F(BadInput, AdoptionNeedsEmptyTiersAndRoom) {
  Load(3000);
  Close();
  ASSERT_OK(Gather(Path("db")));
  Edit("1GiB", "2MiB");
  EXPECT_THAT(Refusal(), HasSubstr("raise the capacity"));
  Configure(kTwoTiers);
  std::ofstream(Path("fast/notes")) << "mine";
  EXPECT_THAT(Refusal(), HasSubstr("holds \"notes\""));
  EXPECT_THAT(GatherRefusal("fast"), HasSubstr("holds no database"));
}

TEST_F(BadInput, AWrongLastTierIsNotAdopted) {
  Close();
  for (const auto& [folder, cause] : std::vector<std::array<std::string, 2>>{
           {"fast", "is a faster tier"},
           {".", "and no database"},
           {"db/kaiso", "and no database"},
           {"db/kaiso/data", "lies inside a tier"},
           {"fast/data", "lies inside a tier"},
       }) {
    Configure("tiers: [{name: one, capacity: 1GiB, allowVolatile: true, path: " + folder + "}]");
    EXPECT_THAT(Refusal(), HasSubstr(cause)) << folder;
  }
}

// Root may write anywhere, so it gives the site to another user first.
class AnOrdinaryUsers : public BadInput {
 protected:
  void GiveAway() const {
    if (!is_root_) return;
    ASSERT_EQ(::chown(folder_.path().c_str(), owner_, owner_), 0);
    for (const fs::path& path : fs::recursive_directory_iterator(folder_.path())) {
      ASSERT_EQ(::chown(path.c_str(), owner_, owner_), 0);
    }
  }

  const bool is_root_ = ::geteuid() == 0;
  const uid_t owner_ = is_root_ ? 65534 : ::geteuid();
};

TEST_F(AnOrdinaryUsers, DatabaseIsRefusedToRoot) {
  const std::string cause = std::format("belongs to user {}", owner_);
  for (const bool tiered : {false, true}) {
    Close();
    if (tiered) {
      Restore();
    } else {
      Save();
      ASSERT_OK(Gather(Path("db")));
    }
    GiveAway();
    if (is_root_) {
      EXPECT_THAT(Refusal(), HasSubstr(cause));
      EXPECT_THAT(GatherRefusal(), HasSubstr(tiered ? cause : "OK"));
    }
    Claim claim(System::Real());
    ASSERT_OK(claim.TakeDatabase(Path("db")));
    EXPECT_THAT(claim.CheckOwner(0).ToString(), HasSubstr(cause));
    ASSERT_OK(claim.CheckOwner(owner_));
  }
}

TEST_F(AnOrdinaryUsers, TierMustBeWritable) {
  Close();
  ASSERT_OK(Gather(Path("db")));
  GiveAway();
  fs::permissions(Path("fast"), fs::perms::owner_read | fs::perms::owner_exec);
  ASSERT_EQ(::seteuid(owner_), 0);
  EXPECT_THAT(Refusal(), testing::AllOf(HasSubstr("tier \"fast\""), HasSubstr("Permission denied")));
  ASSERT_EQ(::seteuid(::getuid()), 0);
}

TEST_F(BadInput, ARepairWithoutTheTiersLeavesTheDataRecoverable) {
  Close();
  Save();
  for (const bool repair : {false, true}) {
    Restore();
    rocksdb::Options careless = options_;
    careless.best_efforts_recovery = true;
    ASSERT_OK(repair ? rocksdb::RepairDB(Path("db"), options_) : rocksdb::DB::Open(careless, Path("db"), &db_));
    Close();
    EXPECT_THAT(Refusal(), HasSubstr("intact in " + Path("db/kaiso/data") + ", " + Path("fast/data")));
    for (const std::string folder : {"db/kaiso/data", "fast/data"}) fs::copy(Path(folder), Path("rescued"));
    ASSERT_OK(rocksdb::RepairDB(Path("rescued"), options_));
    ASSERT_OK(OpenStock("rescued"));
    EXPECT_TRUE(HoldsAll());
  }
}

TEST_F(BadInput, ACopyCannotTakeTheTiersButAMovedDatabaseKeepsThem) {
  Close();
  fs::copy(Path("db"), Path("copy"), fs::copy_options::recursive);
  Edit("path: db", "path: copy");
  EXPECT_THAT(Refusal(), HasSubstr("is a copy"));
  EXPECT_THAT(GatherRefusal("copy"), HasSubstr("is a copy"));
  fs::remove_all(Path("db"));
  ASSERT_OK(Gather(Path("copy")));
  ASSERT_OK(OpenStock("copy"));
  EXPECT_TRUE(HoldsAll());
}

TEST_F(BadInput, ACacheTierMayBeAddedAndComeBackBlank) {
  Edit("tiers:", "tiers:\n  - {name: local, path: local, capacity: 0.5 GB, role: cache}");
  for (int start = 0; start < 2; ++start) {
    Close();
    fs::remove_all(Path("local"));
    fs::create_directory(Path("local"));
    ASSERT_OK(Open());
    EXPECT_EQ(tiers_->files().tiers().DeviceAt(0).space.capacity(), 500'000'000);
    EXPECT_TRUE(HoldsAll());
  }
}

TEST(DamagedManifest, GivesOnlyLevelsThatExist) {
  std::mt19937_64 random(PrintedSeed());
  int visits = 0;
  for (int round = 0; round < 20000; ++round) {
    std::string edit = "\x07\x02\x09\x7f\x01k\x01z\x67\x03\x0a\x7f\x01k\x01z\x01\x02\x05\x01v\x01";
    for (int damage = 0; damage < 3; ++damage) edit[random() % edit.size()] = static_cast<char>(random());
    VisitEdit(std::string_view(edit).substr(0, random() % (edit.size() + 1)), [&](uint64_t, std::optional<int> level) {
      ++visits;
      EXPECT_THAT(level.value_or(0), testing::AllOf(testing::Ge(0), testing::Le(kLastLevel)));
    });
  }
  EXPECT_GT(visits, 0);
}

}  // namespace
}  // namespace kaiso::storage::library
