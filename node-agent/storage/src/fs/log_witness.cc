#include "fs/log_witness.h"

#include <algorithm>
#include <charconv>
#include <format>

#include "fs/placed_writer.h"
#include "fs/readers.h"

namespace kaiso::storage {
namespace {

constexpr std::string_view kPrefix = "wrote-";

uint64_t NumberOf(std::string_view digits) {
  uint64_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return number;
}

// 0 when there is none.
uint64_t NewestLog(const Folder& folder) {
  uint64_t newest = 0;
  for (const std::string& name : folder.Names()) {
    if (UseOf(name) == Use::kLog) newest = std::max(newest, NumberOf(name));
  }
  return newest;
}

// Empty when there is none.
std::string FindWitness(const Folder& folder) {
  for (const std::string& name : folder.Names()) {
    if (name.starts_with(kPrefix)) return name;
  }
  return "";
}

Status Witness(Folder& folder, const std::string& name, Folder::Durability durability) {
  if (const std::string old = FindWitness(folder); !old.empty()) {
    return old == name ? Status::OK() : folder.Rename(old, name, durability);
  }
  std::unique_ptr<rocksdb::FSWritableFile> writer;
  KAISO_RETURN_IF_ERROR(NewPlacedWriter(folder, name, {}, &writer));
  return durability == Folder::Durability::kSynced ? writer->Sync({}, nullptr) : Status::OK();
}

class WitnessedManifest : public rocksdb::FSWritableFileOwnerWrapper {
 public:
  WitnessedManifest(Folder& folder, std::string name, std::unique_ptr<rocksdb::FSWritableFile> manifest)
      : FSWritableFileOwnerWrapper(std::move(manifest)), folder_(folder), name_(std::move(name)) {}

  Status Sync(const rocksdb::IOOptions& options, rocksdb::IODebugContext* debug) override {
    KAISO_RETURN_IF_ERROR(target()->Sync(options, debug));
    const std::string witness = std::format("{}{}-{}", kPrefix, name_, GetFileSize(options, debug));
    return Witness(folder_, witness, Folder::Durability::kUnsynced);
  }

 private:
  Folder& folder_;
  const std::string name_;
};

// The witness of another MANIFEST says nothing: a crash may have come before that one took over.
Status CheckCurrentManifest(const Folder& folder, const std::string& witness) {
  std::unique_ptr<rocksdb::FSSequentialFile> reader;
  KAISO_RETURN_IF_ERROR(NewSequentialReader(folder, "CURRENT", &reader));
  std::array<char, 64> scratch{};
  rocksdb::Slice line;
  KAISO_RETURN_IF_ERROR(reader->Read(scratch.size(), {}, &line, scratch.data(), nullptr));
  const std::string name(line.ToStringView().substr(0, line.ToStringView().find('\n')));
  const std::string prefix = std::format("{}{}-", kPrefix, name);
  const std::shared_ptr<StoredFile> manifest = folder.Find(name);
  if (manifest == nullptr || !witness.starts_with(prefix)) return Status::OK();
  const uint64_t synced = NumberOf(witness.substr(prefix.size()));
  if (manifest->size >= synced) return Status::OK();
  return Status::Corruption(
      std::format("{} has {} of the {} bytes that were synced", name, manifest->size.load(), synced));
}

}  // namespace

Status WitnessNewestLog(Folder& folder) {
  return Witness(folder, std::format("{}{:06}", kPrefix, NewestLog(folder)), Folder::Durability::kSynced);
}

std::unique_ptr<rocksdb::FSWritableFile> WitnessSyncs(Folder& folder, const std::string& name,
                                                      std::unique_ptr<rocksdb::FSWritableFile> manifest) {
  return std::make_unique<WitnessedManifest>(folder, name, std::move(manifest));
}

Status CheckWitness(const Folder& folder) {
  const std::string witness = FindWitness(folder);
  if (witness.find("MANIFEST") != std::string::npos) return CheckCurrentManifest(folder, witness);
  const uint64_t least = witness.empty() ? 1 : NumberOf(witness.substr(kPrefix.size()));
  return NewestLog(folder) >= least ? Status::OK() : Status::Corruption("its newest log is on none of the tiers");
}

}  // namespace kaiso::storage
