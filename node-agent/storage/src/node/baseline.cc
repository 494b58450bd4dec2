#include "node/baseline.h"

#include <rocksdb/env.h>

#include "base/file.h"
#include "base/json.h"

namespace kaiso::storage {
namespace {

// RocksDB has one switch for direct I/O, which gains nothing on tmpfs and fails there before Linux 6.6.
class DirectOnDisksOnly : public rocksdb::FileSystemWrapper {
 public:
  DirectOnDisksOnly() : FileSystemWrapper(Default()) {}

  const char* Name() const override { return "DirectOnDisksOnly"; }

  Status NewSequentialFile(const std::string& path, const rocksdb::FileOptions& options,
                           std::unique_ptr<rocksdb::FSSequentialFile>* file, rocksdb::IODebugContext* debug) override {
    return target()->NewSequentialFile(path, For(path, options), file, debug);
  }

  Status NewRandomAccessFile(const std::string& path, const rocksdb::FileOptions& options,
                             std::unique_ptr<rocksdb::FSRandomAccessFile>* file,
                             rocksdb::IODebugContext* debug) override {
    return target()->NewRandomAccessFile(path, For(path, options), file, debug);
  }

  Status NewWritableFile(const std::string& path, const rocksdb::FileOptions& options,
                         std::unique_ptr<rocksdb::FSWritableFile>* file, rocksdb::IODebugContext* debug) override {
    return target()->NewWritableFile(path, For(path, options), file, debug);
  }

 private:
  static rocksdb::FileOptions For(const std::string& path, rocksdb::FileOptions options) {
    if (System::Real().IsInMemory(DirectoryOf(path))) options.use_direct_reads = options.use_direct_writes = false;
    return options;
  }
};

}  // namespace

Baseline::Baseline(const NodeConfig& config, std::vector<Tier> tiers)
    : kind_(config.baseline),
      tiers_(std::move(tiers)),
      pool_(config.engine, events_),
      sampling_(std::chrono::seconds(1), [this](const std::stop_token&) { SampleWriters(); }) {}

Status Baseline::Open(const NodeConfig& config, std::unique_ptr<Baseline>* baseline) {
  if (config.baseline != "stock" && config.baseline != "tuned" && config.baseline != "all-fast") {
    return Status::InvalidArgument("the baseline must be stock, tuned or all-fast, not " + config.baseline);
  }
  KAISO_RETURN_IF_ERROR(CheckTiers(System::Real(), config.tiers));
  std::vector<Tier> tiers;
  for (const TierConfig& tier : config.tiers) {
    Tier& added = tiers.emplace_back(tier);
    if (tier.model) KAISO_RETURN_IF_ERROR(DeviceModel::Create(tier.model->preset, tier.model->slowdown, &added.model));
  }
  baseline->reset(new Baseline(config, std::move(tiers)));
  return Status::OK();
}

Status Baseline::OpenInstance(const std::string& label, bool create, std::unique_ptr<Engine>* engine) {
  KAISO_RETURN_IF_ERROR(CheckName("the instance label", label));
  const auto folder = [&](const Tier& tier) { return JoinPath(tier.config.devices.front().path, label); };
  const Tier& bulk = kind_ == "all-fast" ? tiers_.front() : tiers_.back();

  rocksdb::Options options = pool_.options();
  options.create_if_missing = create;
  // The fastest way for each kind of device, as Kaiso's drivers have it.
  options.allow_mmap_reads = bulk.config.driver == DriverKind::kPmem && bulk.model == nullptr;
  options.use_direct_reads = bulk.config.driver == DriverKind::kPosix && !bulk.config.buffered;
  options.use_direct_io_for_flush_and_compaction = options.use_direct_reads;
  if (kind_ == "tuned") {
    options.wal_dir = folder(tiers_.front());
    for (const Tier& tier : tiers_)
      options.db_paths.emplace_back(folder(tier), tier.config.devices.front().capacity_bytes);
    uint64_t& fast_bytes = options.db_paths.front().target_size;
    fast_bytes = SubtractOrZero(fast_bytes, 2 * options.write_buffer_size);  // The logs share it.
  }

  std::vector<ModelledFolder> modelled;
  for (const Tier& tier : tiers_) {
    if (tier.model != nullptr) modelled.push_back({tier.config.devices.front().path, tier.model});
  }
  std::shared_ptr<rocksdb::FileSystem> files = std::make_shared<DirectOnDisksOnly>();
  if (!modelled.empty()) files = NewModelFileSystem(files, std::move(modelled));
  std::unique_ptr<Lsm> lsm;
  const Status opened = Lsm::Open(pool_, activity_, options, rocksdb::NewCompositeEnv(files),
                                  folder(kind_ == "stock" ? bulk : tiers_.front()), &lsm);
  *engine = std::move(lsm);
  return opened;
}

void Baseline::SetModelDelays(bool on) {
  for (const Tier& tier : tiers_) {
    if (tier.model != nullptr) tier.model->SetDelays(on);
  }
}

void Baseline::SampleWriters() {
  std::scoped_lock lock(writers_mutex_);
  const Clock::time_point now = Clock::now();
  const Seconds elapsed = now - std::exchange(sampled_at_, now);
  for (Tier& tier : tiers_) {
    if (tier.model != nullptr) tier.writers.Sample(tier.model->writers().total().count(), elapsed);
  }
}

std::string Baseline::Report() {
  std::scoped_lock lock(writers_mutex_);
  Json report;
  for (const Tier& tier : tiers_) {
    const Json device = {{"path", tier.config.devices.front().path}, {"meanWriters", tier.writers.per_second()}};
    report["tiers"].push_back({{"name", tier.config.name}, {"devices", Json::array({device})}});
  }
  return Dump(report);
}

}  // namespace kaiso::storage
