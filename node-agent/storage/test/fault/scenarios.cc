#include "engine/encoding.h"
#include "fault/trial.h"
#include "plan/stalls.h"

namespace kaiso::storage {
namespace {

constexpr TierIndex kFast = 0;
constexpr TierIndex kSlow = 1;
constexpr int kTableKeys = 12;

Status Require(bool happened) { return happened ? Status::OK() : Status::Aborted("it missed its point"); }

// The log stays on the fast tier.
Status Place(Trial& t, int first_slow_level, uint64_t cache_bytes = 0) {
  Scheme scheme = t.rig.SchemeOf(kFast, first_slow_level, kSlow, cache_bytes);
  scheme.block_cache = scheme.cache_indexes = scheme.keep_heat = true;
  scheme.informed_compaction = scheme.reverse_compaction = scheme.deferred_compaction = scheme.staging_compaction =
      true;
  return t.rig.node->ApplyScheme(scheme);
}

Status Start(Trial& t) {
  KAISO_RETURN_IF_ERROR(t.rig.Open());
  KAISO_RETURN_IF_ERROR(Place(t, 1));
  return t.Write(0, kTableKeys);
}

Status StartWithTable(Trial& t) {
  KAISO_RETURN_IF_ERROR(Start(t));
  KAISO_RETURN_IF_ERROR(t.rig.db->Flush());
  return t.rig.db->WaitForCompactions();
}

Status StartWithTableAndLog(Trial& t) {
  KAISO_RETURN_IF_ERROR(StartWithTable(t));
  return t.Write(8, 14);
}

Status StartWithCheckpoint(Trial& t) {
  KAISO_RETURN_IF_ERROR(StartWithTableAndLog(t));
  return t.Checkpoint();
}

Status StartWithHotTable(Trial& t) {
  KAISO_RETURN_IF_ERROR(StartWithTable(t));
  for (const auto& table : t.rig.node->tiers().tables().All()) table->recent_reads = 1000;
  return Status::OK();
}

Status WriteBatches(Trial& t) {
  // The largest spans blocks of the log, and makes the file grow.
  for (const int keys : {1, 2, 24, 1, 3}) KAISO_RETURN_IF_ERROR(t.Write(keys, 2 * keys));
  return Status::OK();
}

Status FlushAndWrite(Trial& t) {
  KAISO_RETURN_IF_ERROR(t.rig.db->Flush());
  return t.Write(3, 5);
}

Status Demote(Trial& t, uint64_t cache_bytes) {
  KAISO_RETURN_IF_ERROR(Place(t, 0, cache_bytes));
  KAISO_RETURN_IF_ERROR(t.rig.node->Settle());
  return Require(t.rig.TablesOn("fast") == 0 && t.rig.CopiesOn("fast") == (cache_bytes > 0 ? 1 : 0));
}

Status Compact(Trial& t) {
  KAISO_RETURN_IF_ERROR(t.rig.db->Compact());
  return Require(t.rig.TablesOn("slow") > 0);
}

Status StartWithCachedTable(Trial& t) {
  KAISO_RETURN_IF_ERROR(StartWithHotTable(t));
  KAISO_RETURN_IF_ERROR(Demote(t, kMiB));
  return t.Write(8, 14);
}

Status FillCache(Trial& t) {
  KAISO_RETURN_IF_ERROR(Place(t, 0, kMiB));
  KAISO_RETURN_IF_ERROR(t.rig.node->Settle());
  return Require(t.rig.CopiesOn("fast") == 1);
}

// Its table is larger than the cache, and a few of its blocks wait to be written there.
Status StartWithHotBlocks(Trial& t) {
  constexpr int kKeys = 56;
  KAISO_RETURN_IF_ERROR(t.rig.Open());
  KAISO_RETURN_IF_ERROR(Place(t, 0, 208 * kKiB));
  KAISO_RETURN_IF_ERROR(t.Write(0, kKeys));
  KAISO_RETURN_IF_ERROR(t.rig.db->Flush());
  KAISO_RETURN_IF_ERROR(t.rig.db->WaitForCompactions());
  rocksdb::ReadOptions past_memory;
  past_memory.fill_cache = false;
  for (const int passes : {8, 1}) {
    KAISO_RETURN_IF_ERROR(t.rig.node->Settle());
    for (int read = 0; read < passes * kKeys; read += 7) {
      std::string key;
      std::string value;
      EncodeKey({.bytes = KeyOf(read % kKeys)}, &key);
      KAISO_RETURN_IF_ERROR(FromRocksDb(t.rig.db->db().Get(past_memory, key, &value)));
    }
  }
  return Status::OK();
}

Status WriteBlocks(Trial& t) {
  const size_t before = t.rig.FilesOn("fast", ".blocks").size();
  KAISO_RETURN_IF_ERROR(t.rig.node->Settle());
  return Require(t.rig.FilesOn("fast", ".blocks").size() > before);
}

// One more flush fills the pile, whose merge goes to the level above the stage.
Status StartWithPile(Trial& t) {
  t.rig.config.engine.base_level_bytes = 16 * kKiB;
  KAISO_RETURN_IF_ERROR(StartWithTable(t));
  KAISO_RETURN_IF_ERROR(Compact(t));
  KAISO_RETURN_IF_ERROR(Place(t, kLastLevel));
  KAISO_RETURN_IF_ERROR(t.rig.db->WaitForCompactions());
  KAISO_RETURN_IF_ERROR(t.Write(0, 1));
  KAISO_RETURN_IF_ERROR(t.rig.db->Flush());
  return t.Write(0, 2);
}

Status MergePile(Trial& t) {
  KAISO_RETURN_IF_ERROR(t.rig.db->Flush());
  KAISO_RETURN_IF_ERROR(t.rig.db->WaitForCompactions());
  return Require(t.rig.node->tiers().activity().staging_compactions > 0);
}

Status OutgrowLog(Trial& t) {
  t.system.Fail({{Call::kAllocate}, t.rig.PathOf("fast"), ".log"}, ENOSPC);
  KAISO_RETURN_IF_ERROR(WriteBatches(t));
  return Require(t.rig.FilesOn("fast", ".log").empty());
}

Status StartWithLargeMemtable(Trial& t) {
  KAISO_RETURN_IF_ERROR(Start(t));
  // By default a table this small would reach the file system in one piece.
  KAISO_RETURN_IF_ERROR(FromRocksDb(t.rig.db->db().SetDBOptions({{"writable_file_max_buffer_size", "32768"}})));
  return t.Write(kTableKeys, 32);
}

Status OutgrowTable(Trial& t) {
  t.system.Fail({{Call::kAllocate}, t.rig.PathOf("fast"), ".sst", 1}, ENOSPC);
  KAISO_RETURN_IF_ERROR(t.rig.db->Flush());
  return Require(t.system.struck() && t.rig.TablesOn("slow") == 1);
}

// Stops at a random step of writing and flushing.
Status StartAndStop(Trial& t) {
  KAISO_RETURN_IF_ERROR(Start(t));
  t.system.CutPowerAfter(static_cast<int>(t.seed % 32));
  if (t.Write(5, 15).ok()) FlushAndWrite(t).PermitUncheckedError();
  t.rig.Close();
  return Status::OK();
}

// Whatever a recovery shows once must stay, even if it was never acknowledged.
Status Recover(Trial& t) {
  KAISO_RETURN_IF_ERROR(t.rig.Open());
  t.AcceptOutcome();
  return t.Write(20, 22);
}

// L0 is as long as it gets before a stall.
Status StartWithBacklog(Trial& t) {
  KAISO_RETURN_IF_ERROR(t.rig.Open());
  KAISO_RETURN_IF_ERROR(t.rig.node->ApplyScheme(t.rig.SchemeOf(kFast, 1, kSlow)));
  KAISO_RETURN_IF_ERROR(FromRocksDb(t.rig.db->db().SetOptions({{"disable_auto_compactions", "true"}})));
  for (size_t file = 0; file < KeptFiles(rocksdb::Options().level0_slowdown_writes_trigger); ++file) {
    KAISO_RETURN_IF_ERROR(t.Write(0, 1));
    KAISO_RETURN_IF_ERROR(t.rig.db->Flush());
  }
  return Status::OK();
}

Status OverflowAndDrain(Trial& t) {
  Scheme scheme = t.rig.SchemeOf(kFast, 1, kSlow);
  scheme.overflow_bytes = kMiB;
  KAISO_RETURN_IF_ERROR(t.rig.node->ApplyScheme(scheme));
  t.rig.lsm().ReviewCompactions();
  KAISO_RETURN_IF_ERROR(t.Write(0, 3));
  KAISO_RETURN_IF_ERROR(t.rig.db->Flush());
  KAISO_RETURN_IF_ERROR(t.rig.db->WaitForCompactions());
  const auto& overflow = t.rig.node->tiers().activity().overflow;
  return Require(overflow.switches == 1 && overflow.drained_bytes > 0);
}

Status StartVlog(Trial& t) {
  t.rig.creating = Instances::IfAbsent::kCreateVlog;
  return Start(t);
}

Status Reclaim(Trial& t) {
  KAISO_RETURN_IF_ERROR(t.rig.db->Compact());
  return Require(t.rig.FilesOn("fast", ".buffer").empty() && !t.rig.FilesOn("slow", ".chunk").empty());
}

// Half of a chunk is replaced by values in a later one.
Status StartWithGarbage(Trial& t) {
  KAISO_RETURN_IF_ERROR(StartVlog(t));
  KAISO_RETURN_IF_ERROR(Reclaim(t));
  KAISO_RETURN_IF_ERROR(t.Write(0, kTableKeys / 2));
  return t.Checkpoint();
}

Status CollectGarbage(Trial& t) {
  KAISO_RETURN_IF_ERROR(t.rig.db->Compact());
  return Require(t.rig.node->tiers().activity().values.collected_bytes > 0);
}

template <typename First, typename Second>
std::function<Status(Trial&)> Then(First first, Second second) {
  return [=](Trial& t) {
    KAISO_RETURN_IF_ERROR(first(t));
    return second(t);
  };
}

}  // namespace

const std::vector<Scenario>& Scenarios() {
  const auto demote = [](Trial& t) { return Demote(t, 0); };
  const auto reboot = [](Trial& t) {
    t.system.Reboot(t.seed);
    return Status::OK();
  };
  const auto restart = [](Trial& t) {
    t.system.Heal();
    return Status::OK();
  };
  static const std::vector<Scenario> scenarios{
      {"FirstStart", restart, Start},
      {"Writes", Start, WriteBatches},
      {"Flush", Start, FlushAndWrite},
      {"Compaction", StartWithTableAndLog, Compact},
      {"CompactionOfCachedTable", StartWithCachedTable, Compact},
      {"Migration", StartWithTable, demote},
      {"MigrationOfHardLinks", StartWithCheckpoint, demote},
      {"MigrationThatKeepsACopy", StartWithHotTable, [](Trial& t) { return Demote(t, kMiB); }},
      {"CacheFill", Then(StartWithHotTable, demote), FillCache},
      {"BlockCacheFill", StartWithHotBlocks, WriteBlocks},
      {"StagingCompaction", StartWithPile, MergePile},
      {"LogOutgrowingItsDevice", Start, OutgrowLog},
      {"TableOutgrowingItsDevice", StartWithLargeMemtable, OutgrowTable},
      {"Checkpoint", StartWithTableAndLog, [](Trial& t) { return t.Checkpoint(); }},
      {"Drop", StartWithCheckpoint, [](Trial& t) { return t.DropCheckpoint(); }},
      {"OverflowAndItsDrain", StartWithBacklog, OverflowAndDrain},
      {"VlogWrites", StartVlog, WriteBatches},
      {"VlogReclaim", StartVlog, Reclaim},
      {"VlogGarbageCollection", StartWithGarbage, CollectGarbage},
      {"VlogCheckpoint", StartVlog, [](Trial& t) { return t.Checkpoint(); }},
      {"RecoveryFromAPowerCut", Then(StartAndStop, reboot), Recover},
      {"RecoveryFromAKill", Then(StartAndStop, restart), Recover},
  };
  return scenarios;
}

}  // namespace kaiso::storage
