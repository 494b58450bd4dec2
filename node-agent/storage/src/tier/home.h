#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <string_view>

#include "tier/device.h"

namespace kaiso::storage {

inline constexpr std::string_view kCatalogueName = "catalogue";
inline constexpr std::string_view kSchemeName = "scheme";
inline constexpr std::string_view kLogListingName = "commit-log";
inline constexpr std::string_view kRecordPrefix = "record-";
// It stays behind when the home moves, and is soon written anew.
inline constexpr std::string_view kHeatName = "heat";

// The device with the node's own documents, which have the names above. Threading: any thread.
class Home {
 public:
  explicit Home(System& system) : system_(system) {}

  Device& device() const { return *device_; }
  // For start-up.
  void Set(Device& device) { device_ = &device; }

  // Runs `use` on a document's path. The home stays where it is meanwhile.
  Status Use(std::string_view name, const std::function<Status(const std::string& path)>& use) const;
  // The same, while no other document is in use.
  Status UseAlone(std::string_view name, const std::function<Status(const std::string& path)>& use);
  Status Write(std::string_view name, std::string_view content) const;
  Status Read(std::string_view name, std::string* content) const;

  // Copies the documents, and has `commit` make the target the home durably. Before that, a crash finds the old one.
  Status MoveTo(Device& target, const std::function<Status()>& commit);
  // While a restart might find either of two homes, no document can be used.
  void SetInDoubt(bool in_doubt) { in_doubt_ = in_doubt; }
  // Removes the documents that a move has left on another device.
  Status ClearFormer(const Device& former) const;

 private:
  Status CheckDoubt() const;

  System& system_;
  mutable std::shared_mutex mutex_;
  std::atomic<Device*> device_ = nullptr;
  std::atomic<bool> in_doubt_ = false;
};

}  // namespace kaiso::storage
