#include "fault/trial.h"

#include <format>

#include "fault/inspect.h"

namespace kaiso::storage {
namespace {

std::vector<RigTier> TiersOf(Layout layout) {
  std::vector<RigTier> tiers{{"fast", 4 * kMiB}, {"slow", 4 * kMiB}};
  tiers[layout == Layout::kPosixOverPmem ? 1 : 0].driver = DriverKind::kPmem;
  return tiers;
}

}  // namespace

Trial::Trial(FaultSystem& its_system, Layout layout, uint64_t its_seed)
    : system(its_system), seed(its_seed), rig(TiersOf(layout), system) {
  system.Heal();
  system.is_pmem = layout != Layout::kMappedOverPosix;
  system.TrackDurability(rig.folder.path());
}

Status Trial::Write(int first, int end) {
  Contents batch;
  for (int number = first; number < end; ++number) batch[KeyOf(number)] = ValueOf(++values_, 4000);
  std::vector<storage::Write> writes;
  for (const auto& [key, value] : batch) {
    writes.push_back({.key = {.bytes = key}, .value = {.bytes = value}});
    attempted_[key] = value;
  }
  KAISO_RETURN_IF_ERROR(rig.db->Apply(writes, 0));
  acknowledged_ = attempted_;
  return Status::OK();
}

void Trial::AcceptOutcome() {
  // Looks twice, since a single injected failure may spoil one look.
  if (Holds(*rig.db, attempted_) || Holds(*rig.db, attempted_)) acknowledged_ = attempted_;
  attempted_ = acknowledged_;
}

Status Trial::Checkpoint() {
  checkpointed_ = acknowledged_;
  checkpoint_may_exist_ = true;
  KAISO_RETURN_IF_ERROR(rig.node->instances().Checkpoint("db", *rig.db, "copy"));
  checkpoint_must_exist_ = true;
  return Status::OK();
}

Status Trial::DropCheckpoint() {
  checkpoint_must_exist_ = false;
  KAISO_RETURN_IF_ERROR(rig.node->instances().Drop("copy"));
  checkpoint_may_exist_ = false;
  return Status::OK();
}

std::string Trial::CheckCheckpoint() {
  std::unique_ptr<Engine> copy;
  const Status opened = rig.node->instances().Open("copy", Instances::IfAbsent::kFail, &copy);
  if (opened.IsNotFound() && !checkpoint_must_exist_) return "";
  if (!opened.ok()) return "the checkpoint does not open: " + opened.ToString();
  return checkpoint_may_exist_ ? Holds(*copy, checkpointed_).message() : "the dropped checkpoint is back";
}

std::string Trial::Check() {
  if (const Status opened = rig.Open(); !opened.ok()) return "it does not open: " + opened.ToString();
  if (const auto held = Holds(*rig.db, acknowledged_); !held && !Holds(*rig.db, attempted_)) return held.message();
  if (const Status written = Write(0, 1); !written.ok()) return "it takes no writes: " + written.ToString();
  const std::string problem = CheckCheckpoint();
  return problem.empty() ? FindLeak(rig) : problem;
}

std::string InterruptEveryStep(FaultSystem& system, const Scenario& scenario, Layout layout, Interruption interruption,
                               uint64_t seed) {
  std::mt19937_64 random(seed);
  for (int step = 0;; ++step) {
    Trial trial(system, layout, random());
    if (const Status ready = scenario.prepare(trial); !ready.ok()) return "cannot prepare: " + ready.ToString();
    interruption == Interruption::kPowerCut ? system.CutPowerAfter(step) : system.FailOnceAfter(step, EIO);
    const Status acted = scenario.act(trial);
    trial.rig.Close();
    const bool interrupted = system.interrupted();
    if (!interrupted && !acted.ok()) return "it fails undisturbed: " + acted.ToString();
    interruption == Interruption::kPowerCut || random() % 2 == 0 ? system.Reboot(random()) : system.Heal();
    if (const std::string problem = trial.Check(); !problem.empty()) {
      return std::format("after step {} ({}), {}", step, acted.ToString(), problem);
    }
    if (!interrupted) return step > 0 ? "" : "it has no steps";
  }
}

}  // namespace kaiso::storage
