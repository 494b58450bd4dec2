#pragma once

#include <rocksdb/env.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "base/periodic.h"
#include "claim.h"
#include "config.h"
#include "data_folder.h"
#include "engine/engines.h"
#include "manifest_follower.h"
#include "move/mover.h"
#include "tune/profiles.h"
#include "tune/tuner.h"

namespace kaiso::storage::library {

// The files of one database of another program, and the threads that profile, plan, move and cache for it.
// Threading: any thread. Ownership: it outlives the files opened from it.
class TieredDatabase final : private Engines {
 public:
  // The upper and the lowest level below L0 that have tables.
  struct Levels {
    int base = 1;
    int deepest = 1;
  };

  static Status Open(const std::string& config_file, std::shared_ptr<TieredDatabase>* database);
  static Status Open(System& system, const Config& config, std::shared_ptr<TieredDatabase>* database);
  ~TieredDatabase();

  const std::string& path() const { return claim_.database(); }
  Folder& files() const { return *data_.files; }
  Levels levels() const { return levels_; }

  // `level` counts only for a table.
  Status Create(const std::string& name, int level, std::unique_ptr<rocksdb::FSWritableFile>* writer);
  Status Remove(const std::string& name);
  // A table cannot be read while it has a writer: its end may be in a buffer, and it may yet spill to another tier.
  void SetWriting(const std::string& table, bool writing);
  Status CheckReadable(const std::string& name) const;
  // Renames a file to be the engine's CURRENT. Durable on OK.
  Status ReplaceCurrent(const std::string& draft);
  // Removes the engine's CURRENT file, as it does when it destroys or replaces the database.
  Status RemoveCurrent();
  // For when the engine has closed: the next open is refused if any of the present files is gone.
  void RequireEveryFile();

  // Plans now, and carries out every move that is due.
  Status Settle();

 private:
  explicit TieredDatabase(System& system) : claim_(system) {}

  const EngineConfig& config() const override { return engine_; }
  size_t size() const override { return 1; }
  void FollowCompression(std::shared_ptr<const Scheme> /*scheme*/) override {}  // That stays the program's choice.

  Status Start(const Config& config);
  void StartThreads(const Config& config);
  Status FollowManifest();
  void Survey();
  Status Require(std::set<std::string> names);
  std::set<std::string> Logs() const;
  Status Tune(Tuner::Haste haste);
  Status Move(Mover::Patience patience, const std::stop_token& stop);
  void Warn(const std::string& failure, const Status& status, bool* failing);
  void WriteEvents();

  Claim claim_;
  DataFolder data_;
  std::optional<Profiles> profiles_;
  std::optional<Mover> mover_;
  std::optional<Tuner> tuner_;
  bool started_ = false;

  std::mutex layout_mutex_;  // Held across I/O, so never taken on the path of a write.
  Layout layout_;
  std::optional<ManifestFollower> follower_;
  std::atomic<uint64_t> highest_removed_ = 0;  // Of the files' numbers. It changes under layout_mutex_.

  mutable std::mutex writing_mutex_;
  std::multiset<std::string> writing_;

  std::atomic<Levels> levels_{Levels()};
  std::atomic<uint64_t> usual_table_bytes_ = kMiB;

  // Only the thread that tunes uses these.
  EngineConfig engine_{.memtable_budget_bytes = UINT64_MAX};
  std::shared_ptr<rocksdb::Logger> event_log_;
  std::string logged_reason_;

  std::optional<Periodic> profiling_;
  std::optional<Periodic> moving_;
  std::optional<Periodic> tuning_;
};

}  // namespace kaiso::storage::library
