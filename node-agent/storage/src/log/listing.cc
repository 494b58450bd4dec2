#include "log/listing.h"

#include <algorithm>
#include <map>

#include "base/json.h"
#include "log/frame.h"

namespace kaiso::storage {
namespace {

constexpr int kLogFormat = 1;  // Of the listing, the tally and the frames.

using SegmentFiles = std::map<std::string, uint64_t>;  // Their numbers, by path.

Status FindSegmentFiles(TierSet& tiers, SegmentFiles* files) {
  for (const auto& device : tiers.devices()) {
    if (device->tier.role != TierRole::kData || device->gone()) continue;
    std::vector<std::string> names;
    const Status listed = ListDirectory(tiers.system(), SegmentDirectory(*device), &names);
    if (!listed.IsPathNotFound()) KAISO_RETURN_IF_ERROR(listed);
    for (const std::string& name : names) {
      if (const auto number = NumberOfSegment(name)) (*files)[JoinPath(SegmentDirectory(*device), name)] = *number;
    }
  }
  return Status::OK();
}

Status OpenSegment(TierSet& tiers, const Json& json, Segment* segment) {
  segment->number = json.at("number");
  segment->bytes = json.at("bytes");
  segment->salt = json.at("salt");
  const std::string device_id = json.at("device");
  Device* device = tiers.FindDevice(device_id);
  if (device == nullptr) {
    return Status::Corruption(std::format("segment {} of the commit log is on device {}, which is not among the tiers",
                                          segment->number, device_id));
  }
  // Not Corruption, on which the log would be given up: the device may work again.
  if (device->gone())
    return Status::IOError(std::format("the commit log needs {}: {}", device->path, device->problem()));
  segment->copy = std::make_shared<Copy>(*device, Use::kLog);
  PathInfo info;
  const Status found = FromErrno(tiers.system().Stat(segment->path(), &info), "open", segment->path());
  if (found.IsPathNotFound()) return Status::Corruption(segment->path() + " of the commit log is missing");
  KAISO_RETURN_IF_ERROR(found);
  if (info.size < segment->bytes) return ShortRead(segment->path());
  segment->copy->charge.Set(segment->bytes);
  return segment->OpenReader(&segment->reader);
}

Status Parse(TierSet& tiers, const std::string& path, const Json& json, LogListing* listing) {
  if (const uint64_t format = json.at("format"); format > kLogFormat) {
    return Status::NotSupported(std::format(
        "{} has format {}, and this version of Kaiso reads up to {}: run a newer one", path, format, kLogFormat));
  }
  listing->next_number = json.at("nextNumber");
  listing->first_sequence = json.at("firstSequence");
  listing->synced_sequence = json.at("syncedSequence");
  const Status contradictory = Status::Corruption(path + " is damaged: its numbers contradict each other");
  uint64_t least_number = 0;
  for (const Json& entry : json.at("segments")) {
    Segment& segment = *listing->segments.emplace_back(new Segment);
    KAISO_RETURN_IF_ERROR(OpenSegment(tiers, entry, &segment));
    if (segment.number < least_number || segment.bytes % kFrameAlignment != 0) return contradictory;
    least_number = segment.number + 1;
  }
  const bool ordered = least_number <= listing->next_number && listing->first_sequence <= listing->synced_sequence;
  return ordered ? Status::OK() : contradictory;
}

}  // namespace

Status WriteLogListing(TierSet& tiers, const std::string& path, const LogListing& listing) {
  Json segments = Json::array();
  for (const auto& segment : listing.segments) {
    segments.push_back({{"number", segment->number},
                        {"device", segment->device().id},
                        {"bytes", segment->bytes},
                        {"salt", segment->salt}});
  }
  return WriteDocument(tiers.system(), path,
                       Dump({{"format", kLogFormat},
                             {"nextNumber", listing.next_number},
                             {"firstSequence", listing.first_sequence},
                             {"syncedSequence", listing.synced_sequence},
                             {"segments", segments}}));
}

Status ReadLogListing(TierSet& tiers, const std::string& path, LogListing* listing,
                      std::vector<std::string>* leftovers) {
  SegmentFiles files;
  KAISO_RETURN_IF_ERROR(FindSegmentFiles(tiers, &files));
  std::string content;
  if (Status read = ReadDocument(tiers.system(), path, &content); !read.ok()) {
    if (!read.IsPathNotFound()) return read;
    if (files.empty()) return Status::OK();
    return Status::Corruption(std::format("{} is missing, though {} exists", path, files.begin()->first));
  }
  // A killed process may have left it unsynced, and it is about to be acted on.
  KAISO_RETURN_IF_ERROR(SyncDirectory(tiers.system(), DirectoryOf(path)));
  KAISO_RETURN_IF_ERROR(ParseJson(content, path, [&](const Json& json) { return Parse(tiers, path, json, listing); }));
  for (const auto& segment : listing->segments) files.erase(segment->path());
  for (const auto& [file, number] : files) {
    if (number > listing->next_number) {
      return Status::Corruption(
          std::format("{} is newer than {}; the devices are not all from the same moment", file, path));
    }
    leftovers->push_back(file);
  }
  return Status::OK();
}

Status ListsSegmentOn(System& system, const std::string& path, const Device& device, bool* listed) {
  *listed = false;
  std::string content;
  if (Status read = ReadDocument(system, path, &content); !read.ok())
    return read.IsPathNotFound() ? Status::OK() : read;
  return ParseJson(content, path, [&](const Json& json) {
    for (const Json& segment : json.at("segments")) *listed |= segment.at("device") == device.id;
    return Status::OK();
  });
}

Status ClearLogListing(TierSet& tiers, const std::string& path) {
  SegmentFiles files;
  KAISO_RETURN_IF_ERROR(FindSegmentFiles(tiers, &files));
  LogListing empty;
  for (const auto& [file, number] : files) empty.next_number = std::max(empty.next_number, number + 1);
  KAISO_RETURN_IF_ERROR(WriteLogListing(tiers, path, empty));
  for (const auto& [file, number] : files) KAISO_RETURN_IF_ERROR(RemoveFile(tiers.system(), file));
  return Status::OK();
}

}  // namespace kaiso::storage
