#include "capi/handles.h"
#include "kaiso/commit_log.h"
#include "log/commit_log.h"

using namespace kaiso::storage;

// While it exists, the node keeps room for it, and has no other.
struct kaiso_log {
  explicit kaiso_log(Node& its_node) : node(its_node) {}
  ~kaiso_log() {
    log.reset();
    node.tuner().RemoveCommitLog();
  }

  Node& node;
  std::unique_ptr<CommitLog> log;
};

namespace {

static_assert(static_cast<int>(Pressure::kCramped) == KAISO_LOG_CRAMPED &&
              static_cast<int>(Pressure::kFull) == KAISO_LOG_FULL);

Status NewHandle(kaiso_node& owner, uint64_t* bound_bytes, std::unique_ptr<kaiso_log>* handle) {
  if (owner.node == nullptr) return NotForBaselines();
  *bound_bytes = CommitLog::BoundFor(owner.node->tiers(), *bound_bytes);
  if (!owner.node->tuner().AddCommitLog(*bound_bytes)) return Status::Busy("the commit log is open");
  *handle = std::make_unique<kaiso_log>(*owner.node);
  return Status::OK();
}

kaiso_log_place ForC(const CommitLog::Place& place) { return {place.segment, place.offset, place.segment_bytes}; }

}  // namespace

kaiso_result kaiso_log_open(kaiso_node* node, uint64_t* bound_bytes, kaiso_log** log) {
  return Guarded([&](std::string*) {
    std::unique_ptr<kaiso_log> handle;
    KAISO_RETURN_IF_ERROR(NewHandle(*node, bound_bytes, &handle));
    KAISO_RETURN_IF_ERROR(CommitLog::Open(handle->node.tiers(), *bound_bytes, &handle->log));
    *log = handle.release();
    return Status::OK();
  });
}

void kaiso_log_close(kaiso_log* log) { delete log; }

kaiso_result kaiso_log_discard(kaiso_node* node) {
  return Guarded([&](std::string*) {
    uint64_t bound_bytes = 0;
    std::unique_ptr<kaiso_log> handle;
    KAISO_RETURN_IF_ERROR(NewHandle(*node, &bound_bytes, &handle));
    return CommitLog::Discard(handle->node.tiers());
  });
}

kaiso_result kaiso_log_next(kaiso_log* log, kaiso_log_place* place, kaiso_bytes* record) {
  return Guarded([&](std::string*) {
    std::optional<CommitLog::Record> next;
    KAISO_RETURN_IF_ERROR(log->log->Next(&next));
    const CommitLog::Record found = next.value_or(CommitLog::Record{});
    *place = ForC(found.place);
    *record = {found.bytes.data(), found.bytes.size()};
    return Status::OK();
  });
}

kaiso_result kaiso_log_append(kaiso_log* log, kaiso_bytes record, int frees_room, kaiso_log_place* place) {
  return Guarded([&](std::string*) {
    CommitLog::Place written;
    Status status = log->log->Append(ViewOf(record), frees_room != 0 ? Claim::kFreeing : Claim::kOrdinary, &written);
    *place = ForC(written);
    return status;
  });
}

kaiso_result kaiso_log_read(kaiso_log* log, uint64_t segment, uint64_t offset, char* bytes, size_t size) {
  return Guarded([&](std::string*) { return log->log->Read(segment, offset, {bytes, size}); });
}

int kaiso_log_is_mapped(kaiso_log* log, uint64_t segment) { return log->log->IsMapped(segment) ? 1 : 0; }

void kaiso_log_drop_before(kaiso_log* log, uint64_t segment) { log->log->DropBefore(segment); }

kaiso_result kaiso_log_state(kaiso_log* log, kaiso_log_pressure* pressure) {
  *pressure = static_cast<kaiso_log_pressure>(log->log->pressure());
  return Guarded([&](std::string*) { return log->log->Failure(); });
}
