#include "node/node.h"

#include <format>

#include "base/document.h"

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
  std::unique_ptr<TierSet> tiers;
  KAISO_RETURN_IF_ERROR(TierSet::Create(system, std::move(config.tiers), &tiers));
  std::unique_ptr<Node> opened(new Node(std::move(tiers), config.engine));
  KAISO_RETURN_IF_ERROR(opened->Recover());
  opened->StartThreads(config);
  *node = std::move(opened);
  return Status::OK();
}

Status Node::Recover() {
  System& system = tiers_->system();
  KAISO_RETURN_IF_ERROR(ClaimDevices(system, tiers_->devices(), &identity_));
  const bool is_new = identity_.catalogue_device.empty();
  if (is_new) identity_.catalogue_device = tiers_->DevicesOf(tiers_->FirstDataTier()).front()->id;
  home_ = tiers_->FindDevice(identity_.catalogue_device)->path;
  Catalogue catalogue(system, home_);
  KAISO_RETURN_IF_ERROR(catalogue.Load(/*may_create=*/is_new));
  KAISO_RETURN_IF_ERROR(EstablishDevices(system, tiers_->devices(), identity_));

  for (const auto& device : tiers_->devices()) {
    if (!device->left_out()) KAISO_RETURN_IF_ERROR(device->Excuse(tiers_->tables().LoadCache(*device)));
    if (!device->left_out()) KAISO_RETURN_IF_ERROR(device->Excuse(profiles_.Load(*device)));
  }
  KAISO_RETURN_IF_ERROR(instances_.emplace(*tiers_, pool_, std::move(catalogue)).Recover());
  return tuner_.emplace(*tiers_, pool_, profiles_, JoinPath(home_, "scheme")).Load();
}

void Node::StartThreads(const NodeConfig& config) {
  if (!config.skip_profiling) {
    profiling_.emplace(24h, [this](const std::stop_token& stop) { profiles_.MeasureMissing(stop); }).Wake();
  }
  if (!config.tune_in_background) return;
  watch_.emplace(
      *tiers_, [this](Device& cache) { return Rejoin(cache); },
      [this] {
        if (profiling_) profiling_->Wake();
      });
  freeing_.emplace(3s, [this](const std::stop_token&) {
    if (IsFull()) pool_.ReclaimNow();
  });
  moving_.emplace(500ms, Reporting(tiers_->events(), "cannot move a table", [this](const std::stop_token& stop) {
                    return mover_.Run(Mover::Patience::kLeaveYoungTables, stop);
                  }));
  tuning_.emplace(1s, Reporting(tiers_->events(), "cannot store the scheme", [this](const std::stop_token&) {
                    return tuner_->Tick(Tuner::Haste::kWaitUntilSteady);
                  }));
}

Status Node::Rejoin(Device& cache) {
  KAISO_RETURN_IF_ERROR(ReclaimDevice(tiers_->system(), tiers_->devices(), identity(), cache));
  KAISO_RETURN_IF_ERROR(tiers_->tables().ClearCache(cache));
  return profiles_.Load(cache);
}

Identity Node::identity() const {
  std::scoped_lock lock(identity_mutex_);
  return identity_;
}

Status Node::JoinCluster(const std::string& cluster_id) {
  std::scoped_lock lock(documents_mutex_);
  if (identity_.cluster_id == cluster_id) return Status::OK();
  if (!identity_.cluster_id.empty()) {
    return Status::InvalidArgument(std::format("these tiers belong to cluster {}, not to {}; check the etcd endpoints",
                                               identity_.cluster_id, cluster_id));
  }
  Identity joined = identity_;
  joined.cluster_id = cluster_id;
  KAISO_RETURN_IF_ERROR(EstablishDevices(tiers_->system(), tiers_->devices(), joined));
  std::scoped_lock identity_lock(identity_mutex_);
  identity_ = joined;
  return Status::OK();
}

Status Node::ApplyScheme(const Scheme& scheme) {
  KAISO_RETURN_IF_ERROR(tuner_->Apply(scheme));
  if (moving_) moving_->Wake();
  return Status::OK();
}

Status Node::Settle() {
  KAISO_RETURN_IF_ERROR(tuner_->Tick(Tuner::Haste::kNow));
  return mover_.Run(Mover::Patience::kMoveAll, {});
}

Status Node::Profile(const std::string& tier_name) {
  bool found = false;
  for (const auto& device : tiers_->devices()) {
    if (!tier_name.empty() && device->tier.name != tier_name) continue;
    found = true;
    KAISO_RETURN_IF_ERROR(profiles_.Measure(*device, {}));
  }
  return found ? Status::OK() : Status::InvalidArgument(std::format("this node has no tier \"{}\"", tier_name));
}

Status Node::RecordPath(const std::string& name, std::string* path) const {
  *path = JoinPath(home_, "record-" + name);
  return CheckName("the record name", name);
}

Status Node::PutRecord(const std::string& name, std::string_view content) {
  std::string path;
  KAISO_RETURN_IF_ERROR(RecordPath(name, &path));
  std::scoped_lock lock(documents_mutex_);
  return WriteDocument(tiers_->system(), path, content);
}

Status Node::GetRecord(const std::string& name, std::string* content) {
  std::string path;
  KAISO_RETURN_IF_ERROR(RecordPath(name, &path));
  std::scoped_lock lock(documents_mutex_);
  Status read = ReadDocument(tiers_->system(), path, content);
  return read.IsPathNotFound() ? Status::NotFound(std::format("no record is called \"{}\"", name)) : read;
}

}  // namespace kaiso::storage
