#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

// What lies on disk. A database's tables, blob files and logs are in "data" on each of its tiers, and all
// of its other files stay in its own folder. The last tier is the folder "kaiso" within that one.
namespace kaiso::storage::library {

inline constexpr std::string_view kOwnFolder = "kaiso";
inline constexpr std::string_view kDataFolder = "data";
inline constexpr std::string_view kLayoutName = "layout";
inline constexpr std::string_view kTierMarkerName = "KAISO.tier";
inline constexpr std::string_view kEventLogName = "LOG";

// An engine that saw only some of the files would lose writes. So a notice that no engine can read takes the
// place of CURRENT, and the engine's own has another name.
inline constexpr std::string_view kCurrentName = "CURRENT";
inline constexpr std::string_view kHiddenCurrentName = "CURRENT.kaiso";
inline constexpr std::string_view kNotice = "This database lies on Kaiso's tiers. To leave them, run kaiso gather.\n";

// Whether RocksDB or LevelDB gives this name to a table, a blob file or a log.
bool IsTiered(std::string_view name);

enum class Stage : uint8_t {
  kAdopting,  // No other tier has data yet.
  kTiered,
  kGathering,  // No other tier has the only copy of anything.
};

struct FasterTier {
  std::string name;
  std::string path;
  bool is_cache = false;

  bool operator==(const FasterTier&) const = default;
};

struct Layout {
  std::string id;
  // Changes when the database is destroyed or replaced, since its file numbers then repeat.
  std::string era;
  Stage stage = Stage::kAdopting;
  std::vector<FasterTier> tiers;
  // These must exist: the logs, whose loss no engine notices, and after a clean close the tables too.
  std::set<std::string> files;

  bool operator==(const Layout&) const = default;
};

// On each faster tier.
struct TierMarker {
  std::string id;
  std::string database;
  std::string tier;

  bool operator==(const TierMarker&) const = default;
};

// Reads are PathNotFound when there is none, and writes are durable on OK.
Status ReadLayout(System& system, const std::string& database, Layout* layout);
Status WriteLayout(System& system, const std::string& database, const Layout& layout);
Status ReadTierMarker(System& system, const std::string& folder, TierMarker* marker);
Status WriteTierMarker(System& system, const std::string& folder, const TierMarker& marker);

// The start of a file such as CURRENT. Empty if there is no such file.
Status ReadShortFile(System& system, const std::string& path, std::string* text);
Status HasNotice(System& system, const std::string& database, bool* has);

Status ListTieredFiles(System& system, const std::string& folder, std::vector<std::string>* names);
// Moves the tables, blob files and logs between two folders of one file system. Durability: on OK, synced.
// A crash leaves each in one folder or both, and another call finishes the work.
Status MoveTieredFiles(System& system, const std::string& from, const std::string& to);
Status SumTieredFiles(System& system, const std::string& folder, uint64_t* bytes);

}  // namespace kaiso::storage::library
