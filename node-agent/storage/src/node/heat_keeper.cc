#include "node/heat_keeper.h"

#include <algorithm>

#include "base/document.h"

namespace kaiso::storage {

void HeatKeeper::Load() {
  std::string content;
  Status loaded = tiers_.home().Read(kHeatName, &content);
  if (loaded.ok()) loaded = tiers_.tables().heat().Decode(content);
  if (loaded.ok() || loaded.IsPathNotFound()) return;
  tiers_.events().Add(Severity::kWarning, "starting without the tables' recorded heat: " + MessageOf(loaded));
}

Status HeatKeeper::Save() {
  std::scoped_lock lock(mutex_);
  uint64_t reads = 0;
  for (const Device* device : tiers_.devices()) reads += device->reads;
  if (reads == reads_when_saved_ || !tiers_.scheme()->keep_heat) return Status::OK();
  const Device& home = tiers_.home().device();
  if (!home.works()) return Status::OK();
  // The old record and the new one together take half of what the device keeps free for documents.
  const uint64_t most_bytes = std::min(home.space.capacity() / 512, kMaxDocumentBytes / 2);
  Tables& tables = tiers_.tables();
  KAISO_RETURN_IF_ERROR(tiers_.home().Write(kHeatName, tables.heat().Encode(tables.Identified(), most_bytes)));
  reads_when_saved_ = reads;
  return Status::OK();
}

}  // namespace kaiso::storage
