#pragma once

#include <rocksdb/db.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "engine/records.h"
#include "fs/checkpoint.h"

namespace kaiso::storage {

// One instance: two ordered maps on a folder. Threading: any thread.
class Engine {
 public:
  enum class Waiting : uint8_t { kAllowed, kForbidden };
  enum class Seeing : uint8_t { kAll, kDurable };
  enum class Deferred : uint8_t { kWorkOff, kLeave };

  // Gets a key's position and result: OK, NotFound, Busy if it would have had to wait, or an
  // error. The value, and the lookup's ReadScope, are valid during the call. Returning false skips the remaining keys.
  using GetVisitor = std::function<bool(size_t index, const Status& status, const Value& value)>;
  // Returning false ends the scan after this entry.
  using ScanVisitor = std::function<bool(std::string_view key, const Value& value)>;

  // An instance as it was at one moment, for reading all of it. It keeps the values that it sees, except those that
  // expire. Ownership: the instance must outlive it.
  class View {
   public:
    virtual ~View() = default;
    // Like Engine::Scan, but only forwards. It fills no cache, and adds no heat.
    virtual Status Scan(const Range& range, const ScanVisitor& visit, bool* more) = 0;
  };

  virtual ~Engine() = default;

  // Durability: atomic, and synced on OK. In an unlogged pool it is durable only once flushed, and
  // a crash or closing leaves a prefix of the calls. Once it is durable, values that expire by `time_ms` may be
  // dropped. After NoSpace, writes work again by themselves once there is room;
  // after any other I/O error, only once the instance has been reopened.
  virtual Status Apply(std::span<const Write> writes, int64_t time_ms) = 0;

  // Stores many puts and deletes. Of two writes of a key, the later wins. `load_bytes`, if known, is all that the node
  // is to take in this way.
  // Durability: atomic, and durable on OK. No crash keeps them without every earlier Apply.
  //   After a failure they may or may not have been stored, and the call may be repeated.
  // Threading: it must not overlap another write to the instance.
  virtual Status Ingest(std::span<const Write> writes, uint64_t load_bytes = 0) = 0;

  // Why the host should accept no more values for now, or OK: NoSpace for a full fast tier, and Busy for a full
  // overflow. Apply still takes what the host has already promised. It does no I/O.
  virtual Status Refusal() const = 0;

  // Visits each key once, in any order. What lies on slow devices is fetched together.
  virtual void Get(std::span<const Key> keys, Waiting waiting, const GetVisitor& visit, Seeing seeing = Seeing::kAll,
                   Parts parts = Parts::kWhole) = 0;

  // Reads from one snapshot. `more` says whether the visitor stopped before the end.
  virtual Status Scan(const Range& range, const ScanVisitor& visit, bool* more) = 0;
  virtual std::unique_ptr<View> NewView() = 0;

  // These two are of data keys in [start, end), where an empty `end` means no end.
  // The bytes stored, with some garbage. It does no I/O.
  virtual uint64_t Estimate(std::string_view start, std::string_view end) = 0;
  // A key near the middle, and never the first of several. NotFound if there is none. It may flush.
  virtual Status Middle(std::string_view start, std::string_view end, std::string* key) = 0;

  // It waits for compactions only behind an Apply that is waiting for them.
  virtual Status Flush() = 0;
  virtual Status Compact() = 0;
  virtual Status Compact(const Range& range) = 0;
  virtual Status WaitForCompactions(Deferred deferred = Deferred::kWorkOff) = 0;

  // The files that hold its keys and values. It does no I/O.
  virtual std::vector<CheckpointFile> Tables() = 0;
  // Checks all of one at its home, past every cache. One that is no longer in use is sound.
  virtual Status VerifyTable(const std::string& name) = 0;
  // Flushes, and visits the files of a checkpoint. Writes may go on meanwhile.
  virtual Status VisitCheckpoint(const Folder& folder, const FileVisitor& visit) = 0;

  // All of an lsm instance, or the index of a vlog one.
  virtual rocksdb::DB& db() const = 0;
};

}  // namespace kaiso::storage
