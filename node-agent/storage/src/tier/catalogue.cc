#include "tier/catalogue.h"

#include <charconv>

#include "base/file.h"
#include "base/json.h"

namespace kaiso::storage {

void to_json(Json& json, const Listing& listing) {
  json = {{"serial", listing.serial}, {"family", listing.family}, {"devices", listing.devices}};
  if (listing.vlog) json["vlog"] = true;
}

void from_json(const Json& json, Listing& listing) {
  listing = {json.at("serial"), json.at("family"), json.at("devices"), json.value("vlog", false)};
}

namespace {

struct Contents {
  uint64_t next_serial = 0;
  std::map<std::string, Listing> instances;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Contents, next_serial, instances)

}  // namespace

std::string DirectoryName(const std::string& label, uint64_t serial) { return label + "." + std::to_string(serial); }

std::optional<uint64_t> SerialOfDirectory(const std::string& name) {
  const size_t dot = name.find('.');
  if (dot == std::string::npos) return std::nullopt;
  uint64_t serial = 0;
  const char* end = name.data() + name.size();
  const auto parsed = std::from_chars(name.data() + dot + 1, end, serial);
  return parsed.ec == std::errc() && parsed.ptr == end ? std::optional(serial) : std::nullopt;
}

Status Catalogue::Load(bool may_create) {
  const std::string path = JoinPath(home_.device().path, kCatalogueName);
  Contents contents;
  const Status read = ReadJsonDocument(system_, path, &contents);
  if (read.IsPathNotFound()) {
    return may_create ? Commit({}) : Status::Corruption(path + " is missing, so the node cannot tell what it holds");
  }
  KAISO_RETURN_IF_ERROR(read);
  next_serial_ = contents.next_serial;
  instances_ = std::move(contents.instances);
  // A killed process may have left its last change unsynced, and files are about to be removed by it.
  return SyncDirectory(system_, DirectoryOf(path));
}

Status Catalogue::IssueSerial(uint64_t* serial) {
  *serial = next_serial_++;
  return Commit(instances_);
}

Status Catalogue::List(std::map<std::string, Listing> listings) {
  listings.insert(instances_.begin(), instances_.end());
  return Commit(std::move(listings));
}

Status Catalogue::Unlist(const std::string& label) {
  auto changed = instances_;
  changed.erase(label);
  return Commit(std::move(changed));
}

Status Catalogue::Commit(std::map<std::string, Listing> instances) {
  KAISO_RETURN_IF_ERROR(home_.Write(kCatalogueName, Dump(Contents{next_serial_, instances})));
  instances_ = std::move(instances);
  return Status::OK();
}

}  // namespace kaiso::storage
