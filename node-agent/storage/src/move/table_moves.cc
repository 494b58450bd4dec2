#include "move/table_moves.h"

#include <algorithm>

namespace kaiso::storage {
namespace {

Status Gone() { return Status::Aborted("the table has been deleted"); }

std::string FirstLink(StoredFile& table) {
  std::scoped_lock lock(table.links_mutex);
  return table.links.empty() ? "" : table.links.front();
}

// Always from the home, so that a damaged cached copy cannot spread.
Status CopyHome(StoredFile& table, Transfer& transfer, const Transfer::Pace& pace) {
  KAISO_RETURN_IF_ERROR(table.OpenHome());
  const std::shared_ptr<Copy> source = table.home();
  KAISO_RETURN_IF_ERROR(transfer.Write(*source->reader, table.size, table.size, [&](uint64_t bytes) {
    source->device.background_read_bytes += bytes;
    return FirstLink(table).empty() ? Gone() : pace(bytes);
  }));
  return transfer.Verify();
}

Status AddOtherLinks(System& system, const Device& device, const std::vector<std::string>& links) {
  const std::string first = JoinPath(device.path, links.front());
  for (size_t i = 1; i < links.size(); ++i) {
    const std::string path = JoinPath(device.path, links[i]);
    KAISO_RETURN_IF_ERROR(RemoveFile(system, path));
    KAISO_RETURN_IF_ERROR(FromErrno(system.Link(first, path), "link", path));
    KAISO_RETURN_IF_ERROR(SyncDirectory(system, DirectoryOf(path)));
  }
  return Status::OK();
}

// Not synced: a name that comes back after a crash is a complete duplicate, which start-up removes.
Status RemoveLinks(System& system, const Device& device, const std::vector<std::string>& links) {
  for (const std::string& link : links) KAISO_RETURN_IF_ERROR(RemoveFile(system, JoinPath(device.path, link)));
  return Status::OK();
}

void KeepAsCached(TierSet& tiers, const std::shared_ptr<StoredFile>& table, const std::shared_ptr<Copy>& old) {
  const std::string path = tiers.tables().CachePath(table, old->device);
  if (path.empty() || tiers.system().Link(JoinPath(old->device.path, table->links.front()), path) != 0) return;
  old->charge.ChangeUse(Use::kCache);
  tiers.tables().Install(table, old, path);
}

}  // namespace

Status Migrate(TierSet& tiers, const std::shared_ptr<StoredFile>& table, Device& target, bool keep_cached,
               const Transfer::Pace& pace) {
  System& system = tiers.system();
  const std::string link = FirstLink(*table);
  if (link.empty()) return Gone();
  Transfer transfer(tiers, target, Use::kTable, Urgency::kMigration, JoinPath(target.path, link), FileKind::kTable);
  KAISO_RETURN_IF_ERROR(CopyHome(*table, transfer, pace));

  std::scoped_lock lock(table->links_mutex);
  if (table->links.empty() || table->links.front() != link) return Gone();
  KAISO_RETURN_IF_ERROR(transfer.Publish());
  if (Status linked = AddOtherLinks(system, target, table->links); !linked.ok()) {
    RemoveLinks(system, target, table->links).PermitUncheckedError();
    return linked;
  }
  const std::shared_ptr<Copy> old = table->SwapHome(transfer.copy());
  if (const auto cached = table->cached(); cached != nullptr && cached->device.tier_index >= target.tier_index) {
    tiers.tables().Evict(table);
  }
  if (keep_cached) KeepAsCached(tiers, table, old);
  return RemoveLinks(system, old->device, table->links);
}

Status FillCache(TierSet& tiers, const std::shared_ptr<StoredFile>& table, Device& target, const Transfer::Pace& pace) {
  const std::string path = tiers.tables().CachePath(table, target);
  if (path.empty()) return Gone();
  Transfer transfer(tiers, target, Use::kCache, Urgency::kCacheFill, path, FileKind::kTable);
  KAISO_RETURN_IF_ERROR(CopyHome(*table, transfer, pace));
  KAISO_RETURN_IF_ERROR(transfer.Publish());
  tiers.tables().Install(table, transfer.copy(), path);
  return Status::OK();
}

}  // namespace kaiso::storage
