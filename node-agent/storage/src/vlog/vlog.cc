#include "vlog/vlog.h"

#include <rocksdb/env.h>
#include <rocksdb/table.h>

#include <format>
#include <set>
#include <thread>

#include "engine/hashed_memtable.h"
#include "fs/placed_writer.h"
#include "fs/readers.h"
#include "fs/tier_file_system.h"

namespace kaiso::storage {

using namespace std::chrono_literals;

namespace {

// The index's entries are small and are read from fast devices, so a lookup should have little to check and to search.
rocksdb::Options IndexOptions(rocksdb::Options options) {
  auto tables = *options.table_factory->GetOptions<rocksdb::BlockBasedTableOptions>();
  tables.block_size = 2 * kKiB;
  tables.block_restart_interval = 8;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(tables));
  UseHashedMemtables(options);
  return options;
}

}  // namespace

Status Vlog::Open(ValuePool& pool, std::shared_ptr<Folder> folder, const rocksdb::Options& options,
                  std::shared_ptr<rocksdb::Env> env, std::unique_ptr<Engine>* engine) {
  std::unique_ptr<Vlog> opened(new Vlog(pool, std::move(folder), std::move(env)));
  Vlog& vlog = *opened;
  KAISO_RETURN_IF_ERROR(vlog.CheckMarker(options.create_if_missing));
  KAISO_RETURN_IF_ERROR(Lsm::Open(pool.indexes(), vlog.folder_->keyspace(), IndexOptions(options),
                                  rocksdb::NewCompositeEnv(SyncBeforeTables(vlog.buffers_, vlog.env_->GetFileSystem())),
                                  DatabasePath(*vlog.folder_), &vlog.tree_, nullptr, Lsm::Role::kIndex));
  Index& index = vlog.index_.emplace(*vlog.tree_, vlog.buffers_, /*logged=*/!pool.config().unlogged);
  KAISO_RETURN_IF_ERROR(vlog.OpenFiles());
  vlog.collector_.emplace(Collector::Parts{pool, *vlog.folder_, *vlog.tree_, index, vlog.buffers_, vlog.files_})
      .Begin();
  if (!options.disable_auto_compactions) pool.members().Join(vlog);  // A trial's files must stay as they came.
  *engine = std::move(opened);
  return Status::OK();
}

Vlog::~Vlog() {
  if (collector_) collector_->Stop();
  pool_.members().Leave(*this);
}

Status Vlog::CheckMarker(bool create) {
  const std::string name(kVlogMarker);
  if (create) return WritePlacedFile(*folder_, name, {}, kMarkerContents);
  std::unique_ptr<rocksdb::FSSequentialFile> reader;
  KAISO_RETURN_IF_ERROR(NewSequentialReader(*folder_, name, &reader));
  std::array<char, 64> scratch{};
  rocksdb::Slice contents;
  KAISO_RETURN_IF_ERROR(reader->Read(scratch.size(), {}, &contents, scratch.data(), nullptr));
  if (contents.ToStringView() == kMarkerContents) return Status::OK();
  if (!contents.ToStringView().starts_with(kMarkerContents.substr(0, kMarkerContents.rfind(' ') + 1)))
    return Status::Corruption(name + " is damaged");
  return Status::NotSupported(folder_->directory() +
                              " has a newer vlog format than this version of Kaiso reads: run a newer one");
}

// Those that the index does not list were being written or deleted at a crash.
Status Vlog::OpenFiles() {
  std::vector<std::pair<ValueFileName, uint64_t>> listed;
  KAISO_RETURN_IF_ERROR(index_->Load(&listed));
  std::set<std::string> names;
  for (const auto& [name, bytes] : listed) {
    std::shared_ptr<ValueFile> file;
    KAISO_RETURN_IF_ERROR(ValueFile::Open(*folder_, name, &file));
    if (name.is_chunk && file->whole_bytes != bytes) {
      return Status::Corruption(std::format("{} has {} bytes, not {}", name.Text(), file->whole_bytes.load(), bytes));
    }
    files_.Add(file);
    names.insert(name.Text());
  }
  for (const std::string& name : folder_->Names()) {
    if ((IsChunk(name) || IsBuffer(name)) && !names.contains(name)) KAISO_RETURN_IF_ERROR(folder_->Remove(name));
  }
  return Status::OK();
}

Status Vlog::Apply(std::span<const Write> writes, int64_t time_ms) {
  KeyspaceActivity& keyspace = folder_->keyspace();
  const WriterMeter::Sample timed(keyspace.callers);
  const uint64_t logged_bytes = Index::LoggedBytes(writes);
  if (logged_bytes > 0) WaitForBufferRoom();
  {
    const ValueCache::Keys::Writing writing(cached_, writes);
    KAISO_RETURN_IF_ERROR(index_->Apply(writes, time_ms, pool_.BufferBytes()));
  }
  keyspace.writes.fetch_add(CountData(writes), std::memory_order_relaxed);
  const bool was_due = pool_.IsOver(ValuePool::Mark::kHigh, buffer_bytes());
  collector_->CountBuffered(logged_bytes);
  if (!was_due && pool_.IsOver(ValuePool::Mark::kHigh, buffer_bytes())) pool_.Wake();
  return Status::OK();
}

// The wait ends, since the collector may be failing, and the writer must hear of its own errors.
void Vlog::WaitForBufferRoom() {
  const auto over = [&] { return pool_.IsOver(ValuePool::Mark::kStop, buffer_bytes()); };
  if (!pool_.collecting() || !over()) return;
  pool_.Wake();
  const Clock::time_point began = Clock::now();
  while (over() && Clock::now() < began + 1s) std::this_thread::sleep_for(2ms);
  folder_->keyspace().compaction_stall_nanos += std::chrono::nanoseconds(Clock::now() - began).count();
}

Status Vlog::Ingest(std::span<const Write> writes, uint64_t /*load_bytes*/) {
  KAISO_RETURN_IF_ERROR(CheckIngestion(writes));
  KAISO_RETURN_IF_ERROR(Apply(writes, 0));
  return Flush();
}

uint64_t Vlog::Estimate(std::string_view start, std::string_view end) {
  const uint64_t index_bytes = tree_->Estimate(start, end);
  const uint64_t all = std::max<uint64_t>({tree_->Estimate({}, {}), index_bytes, 1});
  return index_bytes + collector_->Estimate(start, end, static_cast<double>(index_bytes) / static_cast<double>(all));
}

Status Vlog::Compact() {
  KAISO_RETURN_IF_ERROR(collector_->Sweep());
  return tree_->Compact();
}

Status Vlog::WaitForCompactions(Deferred deferred) {
  KAISO_RETURN_IF_ERROR(collector_->WorkOff());
  return tree_->WaitForCompactions(deferred);
}

std::vector<CheckpointFile> Vlog::Tables() {
  std::vector<CheckpointFile> tables = tree_->Tables();
  for (const auto& [number, file] : files_.InUse())
    tables.push_back({file->name.Text(), file->stored->size, file->name.is_chunk ? kLastLevel : 0});
  return tables;
}

Status Vlog::VerifyTable(const std::string& name) {
  const std::optional<ValueFileName> parsed = ParseValueFileName(name);
  if (!parsed) return tree_->VerifyTable(name);
  const std::shared_ptr<ValueFile> file = files_.Find(parsed->number);
  if (file == nullptr) return Status::OK();
  uint64_t bytes = 0;
  KAISO_RETURN_IF_ERROR(collector_->WholeBytesOf(*file, &bytes));
  std::string contents;
  KAISO_RETURN_IF_ERROR(file->ReadFront(bytes, &contents));
  return file->VisitRecords(contents, [](const Place&, const Record&) {});
}

// The index comes first, so the files after it hold all that it refers to.
Status Vlog::VisitCheckpoint(const Folder& folder, const FileVisitor& visit) {
  return collector_->WhileStill([&] {
    KAISO_RETURN_IF_ERROR(tree_->VisitCheckpoint(folder, visit));
    for (const auto& [number, file] : files_.InUse()) {
      if (file->name.is_chunk) {
        KAISO_RETURN_IF_ERROR(visit(file->name.Text(), file->stored, {}));
        continue;
      }
      std::string contents;
      KAISO_RETURN_IF_ERROR(file->ReadFront(file->whole_bytes, &contents));
      KAISO_RETURN_IF_ERROR(
          visit(file->name.Text(), nullptr, contents.empty() ? std::string(kValueFileHeader) : contents));
    }
    return visit(std::string(kVlogMarker), nullptr, std::string(kMarkerContents));
  });
}

uint64_t Vlog::IndexBytes() const {
  uint64_t bytes = 0;
  db().GetIntProperty(rocksdb::DB::Properties::kLiveSstFilesSize, &bytes);
  return bytes;
}

const Device& Vlog::IndexDevice() const {
  const TierSet& tiers = folder_->tiers();
  return tiers.DeviceAt(folder_->route()->by_tier[tiers.FirstDataTier()]);
}

}  // namespace kaiso::storage
