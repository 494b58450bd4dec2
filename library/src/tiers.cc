// The public calls, and the same for programs that find their file system in RocksDB's object registry.

#include "kaiso/tiers.h"

#include <rocksdb/listener.h>
#include <rocksdb/utilities/object_registry.h>

#include <map>
#include <mutex>

#include "file_system.h"
#include "gather.h"
#include "writers.h"

namespace kaiso::storage::library {
namespace {

constexpr std::string_view kUriPrefix = "kaiso://";

// These run on the thread that writes the subcompaction's files.
class LevelListener : public rocksdb::EventListener {
 public:
  void OnSubcompactionBegin(const rocksdb::SubcompactionJobInfo& job) override { TellLevel(job.output_level); }
  void OnSubcompactionCompleted(const rocksdb::SubcompactionJobInfo& /*job*/) override { TellLevel(std::nullopt); }
};

Status OpenFileSystem(const std::string& config_file, std::unique_ptr<rocksdb::FileSystem>* files) {
  std::shared_ptr<TieredDatabase> database;
  KAISO_RETURN_IF_ERROR(TieredDatabase::Open(config_file, &database));
  *files = NewFileSystem(std::move(database));
  return Status::OK();
}

rocksdb::FileSystem* MakeFileSystem(const std::string& uri, std::unique_ptr<rocksdb::FileSystem>* files,
                                    std::string* error) {
  if (const Status opened = OpenFileSystem(uri.substr(kUriPrefix.size()), files); !opened.ok())
    *error = MessageOf(opened);
  return files->get();
}

// An options file has no owner for its Env, so that lives as long as the process.
rocksdb::Env* MakeEnv(const std::string& uri, std::unique_ptr<rocksdb::Env>* /*owner*/, std::string* error) {
  static std::mutex mutex;
  static auto& by_uri = *new std::map<std::string, std::unique_ptr<rocksdb::Env>>();
  std::scoped_lock lock(mutex);
  std::unique_ptr<rocksdb::Env>& env = by_uri[uri];
  if (std::unique_ptr<rocksdb::FileSystem> files; env == nullptr && MakeFileSystem(uri, &files, error) != nullptr) {
    env = rocksdb::NewCompositeEnv(std::move(files));
  }
  return env.get();
}

[[maybe_unused]] const bool kRegistered = [] {
  const auto uris = rocksdb::ObjectLibrary::PatternEntry("kaiso", /*optional=*/false).AddSeparator("://");
  rocksdb::ObjectLibrary::Default()->AddFactory<rocksdb::FileSystem>(uris, MakeFileSystem);
  rocksdb::ObjectLibrary::Default()->AddFactory<rocksdb::Env>(uris, MakeEnv);
  return true;
}();

}  // namespace
}  // namespace kaiso::storage::library

namespace kaiso {

rocksdb::Status UseTiers(const std::string& config_file, rocksdb::Options* options,
                         std::unique_ptr<rocksdb::Env>* env) {
  if (options->env != rocksdb::Env::Default()) {
    return rocksdb::Status::InvalidArgument("the options have an Env already, which the tiers would replace");
  }
  std::unique_ptr<rocksdb::FileSystem> files;
  KAISO_RETURN_IF_ERROR(storage::library::OpenFileSystem(config_file, &files));
  *env = rocksdb::NewCompositeEnv(std::move(files));
  options->env = env->get();
  options->listeners.push_back(std::make_shared<storage::library::LevelListener>());
  return rocksdb::Status::OK();
}

rocksdb::Status Gather(const std::string& database_folder) {
  return storage::library::GatherFiles(storage::System::Real(), database_folder);
}

}  // namespace kaiso
