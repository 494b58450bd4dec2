#include "fault/inspect.h"

#include <sys/stat.h>

#include <filesystem>
#include <format>
#include <fstream>
#include <set>
#include <sstream>
#include <thread>

namespace kaiso::storage {
namespace {

namespace fs = std::filesystem;
using Names = std::set<std::string>;

// Takes a directory's files off the ledger, unless another link already has.
void Subtract(const fs::path& directory, std::set<uint64_t>& inodes, int64_t& bytes) {
  for (const auto& entry : fs::directory_iterator(directory)) {
    PathInfo info;
    System::Real().Stat(entry.path(), &info);
    if (inodes.insert(info.inode).second) bytes -= static_cast<int64_t>(RoundUp(info.size, kPageBytes));
  }
}

std::string FindLeakInInstance(Node& node, const std::string& label, Names& directories) {
  std::unique_ptr<Engine> lsm;
  Status status = node.instances().Open(label, Instances::IfAbsent::kFail, &lsm);
  if (status.ok()) status = lsm->WaitForCompactions();
  if (!status.ok()) return status.ToString();
  const std::string directory = lsm->db().GetName().substr(1);
  directories.insert(directory);
  std::vector<std::string> live;
  uint64_t ignored = 0;
  uint64_t first_log = 0;
  EXPECT_OK(lsm->db().GetLiveFiles(live, &ignored, /*flush_memtable=*/false));
  lsm->db().GetIntProperty(rocksdb::DB::Properties::kMinLogNumberToKeep, &first_log);
  for (const CheckpointFile& file : lsm->Tables()) live.push_back("/" + file.name);
  lsm.reset();

  Names seen;
  for (const auto& device : node.tiers().devices()) {
    if (device->tier.role != TierRole::kData) continue;
    std::error_code not_its_device;
    for (const auto& entry : fs::directory_iterator(JoinPath(device->path, directory), not_its_device)) {
      const std::string name = entry.path().filename();
      if (!seen.insert(name).second) return "a second " + entry.path().string();
      const bool is_options = name.starts_with("OPTIONS-") && name.find('.') == std::string::npos;
      const bool is_live_log = name.ends_with(".log") && std::stoull(name) >= first_log;
      const bool is_permanent = name == "IDENTITY" || name == kVlogMarker || name.starts_with("wrote-");
      if (!is_options && !is_live_log && !is_permanent && std::ranges::count(live, "/" + name) == 0) {
        return "the dead file " + entry.path().string();
      }
    }
  }
  return "";
}

std::string FindLeakOnDevice(Node& node, const Device& device, const Names& directories) {
  Names copies;
  for (const auto& table : node.tiers().tables().All()) {
    if (table->cached() != nullptr) copies.insert(node.tiers().tables().CachePath(table, table->cached()->device));
  }
  for (const auto& entry : fs::directory_iterator(JoinPath(device.path, "cache"))) {
    if (!copies.contains(entry.path()) && entry.path().extension() != ".blocks")
      return "the unused copy " + entry.path().string();
  }
  std::set<uint64_t> inodes;
  auto unexplained = static_cast<int64_t>(device.space.Used());
  for (const auto& entry : fs::directory_iterator(device.path)) {
    const std::string name = entry.path().filename();
    if (name == "cache" || directories.contains(name)) {
      Subtract(entry.path(), inodes, unexplained);
    } else if (!Names{"KAISO", "KAISO.probe", "catalogue", "scheme", "heat"}.contains(name)) {
      return "the unlisted " + entry.path().string();
    }
  }
  return unexplained == 0 ? "" : std::format("{} more bytes in the ledger than on {}", unexplained, device.path);
}

}  // namespace

std::string FindLeak(Rig& rig) {
  rig.db.reset();
  Names directories;
  std::string leak;
  for (const std::string& label : rig.node->instances().Labels())
    leak += FindLeakInInstance(*rig.node, label, directories);
  for (const auto& device : rig.node->tiers().devices()) {
    if (leak.empty()) leak = FindLeakOnDevice(*rig.node, *device, directories);
  }
  return leak;
}

uint64_t AllocatedBytes(const std::string& folder) {
  std::set<uint64_t> inodes;
  uint64_t bytes = 0;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    struct stat status{};
    if (::stat(entry.path().c_str(), &status) == 0 && inodes.insert(status.st_ino).second)
      bytes += status.st_blocks * 512;
  }
  return bytes;
}

Contents TreeOf(const std::string& folder) {
  Contents tree;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    tree[entry.path()] = entry.is_directory() ? "" : ReadFile(entry.path());
  }
  return tree;
}

std::string ReadFile(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

void WriteFile(const std::string& path, const std::string& bytes) { std::ofstream(path, std::ios::binary) << bytes; }

void FlipBit(const std::string& path, uint64_t offset, int bit) {
  const char flipped = static_cast<char>(ReadFile(path).at(offset) ^ (1 << bit));
  std::fstream(path, std::ios::binary | std::ios::in | std::ios::out)
      .seekp(static_cast<std::streamoff>(offset))
      .put(flipped);
}

std::string LastFile(const Rig& rig, const std::string& tier, const std::string& part) {
  std::string last;
  for (const auto& [path, size] : rig.FilesOn(tier)) {
    if (path.find(part) != std::string::npos) last = path;
  }
  EXPECT_NE(last, "") << tier << " has no " << part;
  return JoinPath(rig.PathOf(tier), last);
}

bool Eventually(const std::function<bool()>& condition) {
  for (const auto deadline = Clock::now() + std::chrono::minutes(1); Clock::now() < deadline;) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return false;
}

}  // namespace kaiso::storage
