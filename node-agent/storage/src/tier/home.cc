#include "tier/home.h"

#include <vector>

#include "base/document.h"

namespace kaiso::storage {
namespace {

bool IsDocument(std::string_view name) {
  return name == kCatalogueName || name == kSchemeName || name == kLogListingName ||
         (name.starts_with(kRecordPrefix) && name.find('.') == std::string_view::npos);
}

// Such as "commit-log.tally". An instance's directory may be called "scheme.7".
bool IsBesideDocument(std::string_view name) {
  const size_t dot = name.find('.');
  const std::string_view stem = name.substr(0, dot);
  return (IsDocument(stem) || stem == kHeatName) && name.find_first_of("0123456789", dot) == std::string_view::npos;
}

}  // namespace

Status Home::CheckDoubt() const {
  return in_doubt_ ? Status::IOError("the node's documents are held up on their way from " + device().path)
                   : Status::OK();
}

Status Home::Use(std::string_view name, const std::function<Status(const std::string&)>& use) const {
  const std::shared_lock lock(mutex_);
  KAISO_RETURN_IF_ERROR(CheckDoubt());
  return use(JoinPath(device().path, name));
}

Status Home::UseAlone(std::string_view name, const std::function<Status(const std::string&)>& use) {
  std::scoped_lock lock(mutex_);
  KAISO_RETURN_IF_ERROR(CheckDoubt());
  return use(JoinPath(device().path, name));
}

Status Home::Write(std::string_view name, std::string_view content) const {
  return Use(name, [&](const std::string& path) { return WriteDocument(system_, path, content); });
}

Status Home::Read(std::string_view name, std::string* content) const {
  return Use(name, [&](const std::string& path) { return ReadDocument(system_, path, content); });
}

Status Home::MoveTo(Device& target, const std::function<Status()>& commit) {
  std::scoped_lock lock(mutex_);
  KAISO_RETURN_IF_ERROR(CheckDoubt());
  KAISO_RETURN_IF_ERROR(ClearFormer(target));
  std::vector<std::string> names;
  KAISO_RETURN_IF_ERROR(ListDirectory(system_, device().path, &names));
  for (const std::string& name : names) {
    if (!IsDocument(name)) continue;
    std::string content;
    KAISO_RETURN_IF_ERROR(ReadDocument(system_, JoinPath(device().path, name), &content));
    KAISO_RETURN_IF_ERROR(WriteDocument(system_, JoinPath(target.path, name), content));
  }
  KAISO_RETURN_IF_ERROR(commit());
  return ClearFormer(*device_.exchange(&target));
}

Status Home::ClearFormer(const Device& former) const {
  std::vector<std::string> names;
  KAISO_RETURN_IF_ERROR(ListDirectory(system_, former.path, &names));
  for (const std::string& name : names) {
    if (IsBesideDocument(name)) KAISO_RETURN_IF_ERROR(RemoveFile(system_, JoinPath(former.path, name)));
  }
  return Status::OK();
}

}  // namespace kaiso::storage
