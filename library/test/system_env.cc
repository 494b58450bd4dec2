#include "system_env.h"

#include <fcntl.h>

#include <utility>

#include "base/file.h"

namespace kaiso::storage::library {
namespace {

leveldb::Status Converted(const Status& status) {
  return status.ok() ? leveldb::Status::OK() : leveldb::Status::IOError(status.ToString());
}

class SystemFile : public leveldb::WritableFile {
 public:
  explicit SystemFile(File file) : file_(std::move(file)) {}

  leveldb::Status Append(const leveldb::Slice& data) override {
    return Converted(file_.Write(std::exchange(size_, size_ + data.size()), {data.data(), data.size()}));
  }

  // As in LevelDB's Env, only a MANIFEST takes its folder along.
  leveldb::Status Sync() override {
    const bool is_manifest = file_.path().find("/MANIFEST-") != std::string::npos;
    const Status named = is_manifest ? SyncDirectory(file_.system(), DirectoryOf(file_.path())) : Status::OK();
    return Converted(named.ok() ? file_.Sync() : named);
  }

  leveldb::Status Flush() override { return leveldb::Status::OK(); }
  leveldb::Status Close() override { return leveldb::Status::OK(); }

 private:
  File file_;
  uint64_t size_ = 0;
};

class SystemEnv : public leveldb::EnvWrapper {
 public:
  explicit SystemEnv(System& system) : EnvWrapper(Default()), system_(system) {}

  leveldb::Status NewWritableFile(const std::string& path, leveldb::WritableFile** writer) override {
    File file;
    const Status opened = File::Open(system_, path, O_WRONLY | O_CREAT | O_TRUNC, &file);
    *writer = opened.ok() ? new SystemFile(std::move(file)) : nullptr;
    return Converted(opened);
  }

 private:
  System& system_;
};

}  // namespace

std::unique_ptr<leveldb::Env> NewSystemEnv(System& system) { return std::make_unique<SystemEnv>(system); }

}  // namespace kaiso::storage::library
