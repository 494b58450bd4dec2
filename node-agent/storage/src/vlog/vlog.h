#pragma once

#include <memory>
#include <optional>

#include "engine/lsm.h"
#include "vlog/collector.h"
#include "vlog/value_pool.h"

namespace kaiso::storage {

// The vlog engine: keys in a RocksDB index on the fastest tier, and large values in a log beside it. They are
// appended to buffers on that tier, and what is still live later goes to chunks on the last. docs/vlog.md has more.
class Vlog final : public Engine {
 public:
  // `options` and `env` are as for Lsm::Open. It reads no value.
  static Status Open(ValuePool& pool, std::shared_ptr<Folder> folder, const rocksdb::Options& options,
                     std::shared_ptr<rocksdb::Env> env, std::unique_ptr<Engine>* engine);
  ~Vlog() override;

  Status Apply(std::span<const Write> writes, int64_t time_ms) override;
  // The values pass through the buffers like any others.
  Status Ingest(std::span<const Write> writes, uint64_t load_bytes) override;
  Status Refusal() const override { return pool_.CheckIndexRoom(IndexDevice()); }
  void Get(std::span<const Key> keys, Waiting waiting, const GetVisitor& visit, Seeing seeing, Parts parts) override;
  Status Scan(const Range& range, const ScanVisitor& visit, bool* more) override;
  // It keeps the buffers and chunks of that moment, and no later ones.
  std::unique_ptr<View> NewView() override;
  uint64_t Estimate(std::string_view start, std::string_view end) override;
  // By the index alone, as if all values were of one size.
  Status Middle(std::string_view start, std::string_view end, std::string* key) override {
    return tree_->Middle(start, end, key);
  }
  Status Flush() override { return tree_->Flush(); }
  Status Compact() override;
  Status Compact(const Range& range) override { return tree_->Compact(range); }
  Status WaitForCompactions(Deferred deferred) override;
  std::vector<CheckpointFile> Tables() override;
  Status VerifyTable(const std::string& name) override;
  Status VisitCheckpoint(const Folder& folder, const FileVisitor& visit) override;
  rocksdb::DB& db() const override { return tree_->db(); }

  // For the pool.
  bool Collect() { return collector_->TryStep(); }
  uint64_t buffer_bytes() const { return collector_->buffer_bytes(); }
  uint64_t IndexBytes() const;
  const Device& IndexDevice() const;

 private:
  class Lookups;

  Vlog(ValuePool& pool, std::shared_ptr<Folder> folder, std::shared_ptr<rocksdb::Env> env)
      : env_(std::move(env)),
        pool_(pool),
        folder_(std::move(folder)),
        cached_(pool.cache()),
        buffers_(*folder_, files_) {}

  Status CheckMarker(bool create);
  Status OpenFiles();
  void WaitForBufferRoom();

  const std::shared_ptr<rocksdb::Env> env_;  // First, since the instance counts as open until this goes.
  ValuePool& pool_;
  const std::shared_ptr<Folder> folder_;
  ValueCache::Keys cached_;
  ValueFiles files_;
  Buffers buffers_;
  std::unique_ptr<Lsm> tree_;
  std::optional<Index> index_;
  std::optional<Collector> collector_;
};

}  // namespace kaiso::storage
