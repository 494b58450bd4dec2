#include "node/node.h"

#include <format>

#include "log/listing.h"
#include "tier/block_cache.h"

namespace kaiso::storage {
namespace {

using namespace std::chrono_literals;

// Runs a step over and over, and logs only the first of a run of failures.
template <typename Step>
Periodic::Task Reporting(Events& events, std::string failure, Step step) {
  return [&events, failure = std::move(failure), step, failing = false](const std::stop_token& stop) mutable {
    const Status status = step(stop);
    if (!status.ok() && !failing) events.Add(Severity::kWarning, failure + ": " + MessageOf(status));
    failing = !status.ok();
  };
}

}  // namespace

Status Node::Open(System& system, NodeConfig config, std::unique_ptr<Node>* node) {
  Membership found = Reconcile(system, &config.tiers);
  std::unique_ptr<TierSet> tiers;
  KAISO_RETURN_IF_ERROR(TierSet::Create(system, std::move(config.tiers), &tiers));
  std::unique_ptr<Node> opened(new Node(std::move(tiers), config.engine));
  opened->tiers_->tables().blocks().most_memory_bytes = std::max(config.engine.block_cache_bytes / 2, kMiB);
  KAISO_RETURN_IF_ERROR(opened->Recover(std::move(found)));
  opened->StartThreads(config);
  *node = std::move(opened);
  return Status::OK();
}

Node::~Node() {
  tiers_->tables().blocks().Flush();
  heat_.Save().PermitUncheckedError();
}

Status Node::Recover(Membership found) {
  const bool is_new = found.home.empty();
  KAISO_RETURN_IF_ERROR(markers_.Claim(std::move(found)));
  Catalogue catalogue(tiers_->system(), tiers_->home());
  KAISO_RETURN_IF_ERROR(catalogue.Load(/*may_create=*/is_new));
  KAISO_RETURN_IF_ERROR(CheckLogSurvives());
  KAISO_RETURN_IF_ERROR(markers_.Establish());

  for (const auto& device : tiers_->devices()) {
    if (!device->left_out()) KAISO_RETURN_IF_ERROR(device->Excuse(tiers_->tables().LoadCache(*device)));
    if (!device->left_out()) KAISO_RETURN_IF_ERROR(device->Excuse(profiles_.Load(*device)));
  }
  heat_.Load();
  KAISO_RETURN_IF_ERROR(instances_.emplace(*tiers_, pool_, values_, std::move(catalogue)).Recover());
  for (const Device* device : tiers_->devices()) {
    const bool may_have_been_home =
        device->tier.role == TierRole::kData && !device->gone() && device != &tiers_->home().device();
    if (may_have_been_home) KAISO_RETURN_IF_ERROR(tiers_->home().ClearFormer(*device));
  }
  keeper_.emplace(*tiers_, markers_, *instances_, profiles_, watch_);
  return tuner_.emplace(*tiers_, pool_, profiles_).Load();
}

// Before a failure that the config declares is recorded, since only a running node can take a device back.
Status Node::CheckLogSurvives() {
  return tiers_->home().Use(kLogListingName, [&](const std::string& path) {
    for (const Device* device : tiers_->devices()) {
      bool listed = false;
      if (device->standing == Standing::kFailed)
        KAISO_RETURN_IF_ERROR(ListsSegmentOn(tiers_->system(), path, *device, &listed));
      if (!listed) continue;
      return Status::InvalidArgument(device->path +
                                     " has a part of the commit log, which every replica needs; mount it, or empty "
                                     "every tier to start a new node");
    }
    return Status::OK();
  });
}

void Node::SetStarting(bool starting) {
  std::scoped_lock lock(starting_mutex_);
  starting_.clear();
  for (Device* device : tiers_->devices()) {
    if (starting) starting_.emplace_back(device->gate);
  }
}

bool Node::IsStarting() {
  std::scoped_lock lock(starting_mutex_);
  return !starting_.empty();
}

Status Node::Move(Mover::Patience patience, const std::stop_token& stop) {
  return mover_.Run(patience, stop, [this] { return instances_->Rehome(); });
}

void Node::StartThreads(const NodeConfig& config) {
  if (!config.skip_profiling) {
    profiling_.emplace(24h, [this](const std::stop_token& stop) { profiles_.MeasureMissing(stop); }).Wake();
  }
  if (!config.tune_in_background) return;
  tiers_->tables().blocks().StartWriter();
  values_.StartCollecting();
  watch_.emplace(
      *tiers_, profiles_, config.probe_interval, [this](Device& cache) { return Rejoin(cache); },
      [this] {
        if (profiling_) profiling_->Wake();
      });
  freeing_.emplace(3s, [this](const std::stop_token&) {
    if (!IsFull()) return;
    pool_.ReclaimNow();
    values_.ReclaimNow();
  });
  moving_.emplace(500ms, Reporting(tiers_->events(), "cannot move a file", [this](const std::stop_token& stop) {
                    return IsStarting() ? Status::OK() : Move(Mover::Patience::kLeaveYoungTables, stop);
                  }));
  tiers_->tables().SetMoverCall([this] { moving_->Wake(); });
  remembering_.emplace(1min, Reporting(tiers_->events(), "cannot store the tables' heat",
                                       [this](const std::stop_token&) { return heat_.Save(); }));
  tuning_.emplace(1s, Reporting(tiers_->events(), "cannot store the scheme", [this](const std::stop_token&) {
                    return tuner_->Tick(Tuner::Haste::kWaitUntilSteady);
                  }));
  keeping_.emplace(config.probe_interval / 2, Reporting(tiers_->events(), "cannot look after the devices",
                                                        [this](const std::stop_token&) { return keeper_->Tend(); }));
}

Status Node::Rejoin(Device& cache) {
  KAISO_RETURN_IF_ERROR(markers_.Reclaim(cache));
  KAISO_RETURN_IF_ERROR(tiers_->tables().ClearCache(cache));
  return profiles_.Load(cache);
}

Identity Node::identity() const {
  const Membership membership = markers_.membership();
  return {membership.node, membership.cluster};
}

Status Node::JoinCluster(const std::string& cluster_id) {
  std::scoped_lock lock(documents_mutex_);
  const std::string joined = identity().cluster_id;
  if (joined == cluster_id) return Status::OK();
  if (!joined.empty()) {
    return Status::InvalidArgument(
        std::format("these tiers belong to cluster {}, not to {}; check the etcd endpoints", joined, cluster_id));
  }
  KAISO_RETURN_IF_ERROR(markers_.Change([&](Membership& next) { next.cluster = cluster_id; }));
  return markers_.Spread();
}

Status Node::AddDevice(const std::string& tier_name, const std::string& path, uint64_t capacity_bytes) {
  KAISO_RETURN_IF_ERROR(keeper_->Add(tier_name, path, capacity_bytes));
  if (profiling_) profiling_->Wake();
  return Status::OK();
}

Status Node::ApplyScheme(const Scheme& scheme) {
  KAISO_RETURN_IF_ERROR(tuner_->Apply(scheme));
  if (moving_) moving_->Wake();
  return Status::OK();
}

Status Node::Settle() {
  KAISO_RETURN_IF_ERROR(keeper_->Tend());
  KAISO_RETURN_IF_ERROR(tuner_->Tick(Tuner::Haste::kNow));
  Status moved = Move(Mover::Patience::kMoveAll, {});
  tiers_->tables().blocks().Flush();
  return moved;
}

Status Node::Profile(const std::string& tier_name) {
  bool found = false;
  for (const auto& device : tiers_->devices()) {
    if (!tier_name.empty() && device->tier.name != tier_name) continue;
    found = true;
    if (!device->gone()) KAISO_RETURN_IF_ERROR(profiles_.Measure(*device, {}));
  }
  return found ? Status::OK() : Status::InvalidArgument(std::format("this node has no tier \"{}\"", tier_name));
}

Status Node::PutRecord(const std::string& name, std::string_view content) {
  KAISO_RETURN_IF_ERROR(CheckName("the record name", name));
  std::scoped_lock lock(documents_mutex_);
  return tiers_->home().Write(std::string(kRecordPrefix) + name, content);
}

Status Node::GetRecord(const std::string& name, std::string* content) {
  KAISO_RETURN_IF_ERROR(CheckName("the record name", name));
  std::scoped_lock lock(documents_mutex_);
  Status read = tiers_->home().Read(std::string(kRecordPrefix) + name, content);
  return read.IsPathNotFound() ? Status::NotFound(std::format("no record is called \"{}\"", name)) : read;
}

}  // namespace kaiso::storage
