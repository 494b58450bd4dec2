#include "layout.h"

#include <fcntl.h>

#include <cerrno>
#include <format>

#include "base/document.h"
#include "base/json.h"

namespace kaiso::storage::library {

void from_json(const Json& json, Stage& stage) { stage = EnumOf(json, Stage::kGathering); }

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FasterTier, name, path, is_cache)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Layout, id, era, stage, tiers, files)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TierMarker, id, database, tier)

namespace {

std::string LayoutPath(const std::string& database) { return JoinPath(JoinPath(database, kOwnFolder), kLayoutName); }

Status LinkOnce(System& system, const std::string& from, const std::string& to) {
  const int error = system.Link(from, to);
  PathInfo source;
  PathInfo target;
  const bool was_linked = error == EEXIST && system.Stat(from, &source) == 0 && system.Stat(to, &target) == 0 &&
                          source.inode == target.inode;
  return was_linked ? Status::OK() : FromErrno(error, "link", to);
}

}  // namespace

bool IsTiered(std::string_view name) {
  const size_t dot = name.find_first_not_of("0123456789");
  if (dot == 0 || dot == std::string_view::npos) return false;
  const std::string_view suffix = name.substr(dot);
  return suffix == ".sst" || suffix == ".ldb" || suffix == ".blob" || suffix == ".log";
}

Status ReadLayout(System& system, const std::string& database, Layout* layout) {
  return ReadJsonDocument(system, LayoutPath(database), layout);
}

Status WriteLayout(System& system, const std::string& database, const Layout& layout) {
  return WriteDocument(system, LayoutPath(database), Dump(layout));
}

Status ReadTierMarker(System& system, const std::string& folder, TierMarker* marker) {
  return ReadJsonDocument(system, JoinPath(folder, kTierMarkerName), marker);
}

Status WriteTierMarker(System& system, const std::string& folder, const TierMarker& marker) {
  return WriteDocument(system, JoinPath(folder, kTierMarkerName), Dump(marker));
}

Status ReadShortFile(System& system, const std::string& path, std::string* text) {
  text->clear();
  File file;
  if (Status opened = File::Open(system, path, O_RDONLY, &file); !opened.ok()) {
    return opened.IsPathNotFound() ? Status::OK() : opened;
  }
  text->resize(256);
  size_t got = 0;
  const int error = system.Read(file.fd(), 0, *text, &got);
  text->resize(got);
  return FromErrno(error, "read", path);
}

Status HasNotice(System& system, const std::string& database, bool* has) {
  std::string text;
  KAISO_RETURN_IF_ERROR(ReadShortFile(system, JoinPath(database, kCurrentName), &text));
  *has = text == kNotice;
  return Status::OK();
}

Status ListTieredFiles(System& system, const std::string& folder, std::vector<std::string>* names) {
  KAISO_RETURN_IF_ERROR(ListDirectory(system, folder, names));
  std::erase_if(*names, [](const std::string& name) { return !IsTiered(name); });
  return Status::OK();
}

// Not by renaming, since a power cut may keep one folder's half of that alone.
Status MoveTieredFiles(System& system, const std::string& from, const std::string& to) {
  std::vector<std::string> names;
  KAISO_RETURN_IF_ERROR(ListTieredFiles(system, from, &names));
  for (const std::string& name : names)
    KAISO_RETURN_IF_ERROR(LinkOnce(system, JoinPath(from, name), JoinPath(to, name)));
  KAISO_RETURN_IF_ERROR(SyncDirectory(system, to));
  for (const std::string& name : names) KAISO_RETURN_IF_ERROR(RemoveFile(system, JoinPath(from, name)));
  return SyncDirectory(system, from);
}

Status SumTieredFiles(System& system, const std::string& folder, uint64_t* bytes) {
  std::vector<std::string> names;
  KAISO_RETURN_IF_ERROR(ListTieredFiles(system, folder, &names));
  for (const std::string& name : names) {
    const std::string path = JoinPath(folder, name);
    PathInfo info;
    KAISO_RETURN_IF_ERROR(FromErrno(system.Stat(path, &info), "read", path));
    *bytes += info.size;
  }
  return Status::OK();
}

}  // namespace kaiso::storage::library
