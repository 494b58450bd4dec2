#include "base/status.h"

#include <cerrno>
#include <format>
#include <system_error>
#include <utility>

namespace kaiso::storage {

Status FromErrno(int error, std::string_view action, const std::string& path) {
  if (error == 0) return Status::OK();
  const std::string message = std::format("cannot {} {}: {}", action, path, std::generic_category().message(error));
  if (error == ENOSPC || error == EDQUOT) return Status::NoSpace(message);
  if (error == ENOENT) return Status::PathNotFound(message);
  return Status::IOError(error == EACCES ? message + "; give this user access, or run as the owner" : message);
}

Status FromRocksDb(rocksdb::Status status) { return rocksdb::status_to_io_status(std::move(status)); }

std::string MessageOf(const rocksdb::Status& status) {
  return status.getState() != nullptr ? status.getState() : status.ToString();
}

}  // namespace kaiso::storage
