#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "base/system.h"

namespace kaiso::storage {

enum class FileKind : uint8_t {
  kTable,     // Written once, synced at its end, then read at random.
  kLog,       // Appended to and synced over and over; read in order.
  kMetadata,  // Tiny, and rarely touched.
};

class ReadQueue;

// Threading: any number of threads at once.
class Reader {
 public:
  // What a batch needs in order to read the file itself.
  struct Descriptor {
    System* system;
    int fd;
    uint64_t alignment;
  };

  virtual ~Reader() = default;
  // Fills the whole buffer, or fails.
  virtual Status Read(uint64_t offset, std::span<char> buffer) const = 0;
  // The file's bytes, valid while this reader lives; empty when they are not in memory.
  virtual std::string_view mapped() const { return {}; }
  virtual std::optional<Descriptor> descriptor() const { return std::nullopt; }
  // For a reader without a descriptor, whose device takes batches by other means.
  virtual ReadQueue* queue() const { return nullptr; }
  bool TakesBatches() const { return descriptor() || queue() != nullptr; }
};

// Threading: one thread at a time. After any failure but Allocate's, only destroy it.
class Writer {
 public:
  virtual ~Writer() = default;
  // Sets space aside for the file to reach `total_bytes`, so that a full device shows here.
  virtual Status Allocate(uint64_t total_bytes) = 0;
  virtual Status Append(std::string_view data) = 0;
  // Durability: on OK, the contents, the length and the directory entry survive a power cut.
  virtual Status Sync() = 0;
  // Syncs a staged file and gives it its name, durably. Appends may go on.
  virtual Status Publish() = 0;
  // Makes all appends readable and frees the space left over. It promises no durability.
  virtual Status Close() = 0;
};

// Writes in order over a file whose blocks exist, so that a sync changes no metadata. It may zero the
// rest of the last page. Threading: one thread at a time, and the same one from an Append to its Sync.
// After any failure, only destroy it.
class Overwriter {
 public:
  virtual ~Overwriter() = default;
  virtual Status Append(std::string_view data) = 0;
  // Durability: on OK, what was appended survives a power cut, and a table's Reader sees it.
  virtual Status Sync() = 0;
};

enum class Staging : uint8_t { kInPlace, kStaged };

// Reads and writes the files of one device. Threading: any thread.
// Ownership: it outlives its readers and writers.
class Driver {
 public:
  virtual ~Driver() = default;
  // Replaces any file of that name. A staged file has kStagedSuffix until Publish.
  virtual Status Create(const std::string& path, FileKind kind, Staging staging, std::unique_ptr<Writer>* writer) = 0;
  // `size` is how much will be read, and a table's exact length.
  virtual Status Open(const std::string& path, FileKind kind, uint64_t size, std::unique_ptr<Reader>* reader) = 0;
  // Starts at `offset`. The file must be whole pages long, and appends must stay within it.
  virtual Status Overwrite(const std::string& path, uint64_t offset, std::unique_ptr<Overwriter>* writer) = 0;
  // For people: the fallbacks that the device has forced so far.
  virtual std::vector<std::string> Notes() const = 0;
};

}  // namespace kaiso::storage
