#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "move/mover.h"
#include "node/device_keeper.h"
#include "node/device_watch.h"
#include "node/heat_keeper.h"
#include "node/instances.h"
#include "node/node_config.h"
#include "tier/markers.h"
#include "tune/profiles.h"
#include "tune/tuner.h"
#include "vlog/value_pool.h"

namespace kaiso::storage {

struct Identity {
  std::string node_id;
  std::string cluster_id;
};

struct Health {
  std::string problem;  // Of a data device that hangs or fails, or empty.
  bool full = false;
};

// One machine's storage: a tier set, its instances, and the threads that tune it.
// Threading: any thread. Ownership: it outlives the instances opened from it.
class Node {
 public:
  static Status Open(System& system, NodeConfig config, std::unique_ptr<Node>* node);

  ~Node();

  TierSet& tiers() { return *tiers_; }
  Instances& instances() { return *instances_; }
  DeviceKeeper& devices() { return *keeper_; }
  ValuePool& values() { return values_; }
  Tuner& tuner() { return *tuner_; }

  Identity identity() const;
  // Durable on OK. InvalidArgument if the devices belong to another cluster.
  Status JoinCluster(const std::string& cluster_id);

  // Like DeviceKeeper::Add, and has the device measured.
  Status AddDevice(const std::string& tier_name, const std::string& path, uint64_t capacity_bytes);

  // The scheme must have passed ParseScheme, or be as sound. Durable on OK.
  Status ApplyScheme(const Scheme& scheme);
  // Plans now, and carries out every move that is due.
  Status Settle();
  // While it is on, no move begins by itself, and compactions wait for a second at most at each write.
  void SetStarting(bool starting);
  // Measures a tier's devices, or all when the name is empty.
  Status Profile(const std::string& tier_name);
  // A StorageReport in its JSON form. Like health, it never waits for I/O.
  std::string Report();
  Health health() const;

  Status PutRecord(const std::string& name, std::string_view content);
  // NotFound when absent.
  Status GetRecord(const std::string& name, std::string* content);

 private:
  Node(std::unique_ptr<TierSet> tiers, const EngineConfig& engine)
      : tiers_(std::move(tiers)),
        markers_(*tiers_),
        pool_(engine, tiers_->events()),
        values_(*tiers_, pool_),
        profiles_(*tiers_),
        mover_(*tiers_),
        heat_(*tiers_) {}

  Status Recover(Membership found);
  Status CheckLogSurvives();
  bool IsStarting();
  Status Move(Mover::Patience patience, const std::stop_token& stop);
  Status Rejoin(Device& cache);
  bool IsFull() const;
  void StartThreads(const NodeConfig& config);

  const std::unique_ptr<TierSet> tiers_;
  MarkerSet markers_;
  LsmPool pool_;
  ValuePool values_;
  Profiles profiles_;
  Mover mover_;
  HeatKeeper heat_;
  std::optional<Instances> instances_;
  std::optional<Tuner> tuner_;
  std::optional<DeviceKeeper> keeper_;

  std::mutex documents_mutex_;  // Held across I/O.

  std::mutex starting_mutex_;
  std::list<WriterGate::Rush> starting_;

  // Last, so that they stop first.
  std::optional<Periodic> moving_;
  std::optional<Periodic> tuning_;
  std::optional<Periodic> profiling_;
  std::optional<DeviceWatch> watch_;
  std::optional<Periodic> freeing_;
  std::optional<Periodic> keeping_;
  std::optional<Periodic> remembering_;
};

}  // namespace kaiso::storage
