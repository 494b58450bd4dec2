#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/random.h"
#include "vlog/value_file.h"

namespace kaiso::storage {

// An instance's buffers and chunks, by number.
//
// A reader looks in the index first and here next, and a file may be retired in between. So it enters an epoch before
// both, and a retired file is forgotten only once all who entered until then have left. Threading: any thread.
class ValueFiles {
 public:
  using Map = std::map<uint32_t, std::shared_ptr<ValueFile>>;
  using Epoch = std::shared_ptr<const void>;

  Epoch Enter() const {
    std::scoped_lock lock(mutex_);
    return epoch_;
  }

  // Retired ones too. Null if there is none.
  std::shared_ptr<ValueFile> Find(uint32_t number) const {
    std::scoped_lock lock(mutex_);
    const auto found = findable_.find(number);
    return found == findable_.end() ? nullptr : found->second;
  }

  Map Findable() const {
    std::scoped_lock lock(mutex_);
    return findable_;
  }

  Map InUse() const {
    std::scoped_lock lock(mutex_);
    Map files = findable_;
    for (const Ended& ended : ended_) files.erase(ended.number);
    return files;
  }

  ValueFileName NewName(bool is_chunk) {
    const uint64_t id = RandomWord();
    std::scoped_lock lock(mutex_);
    return {++last_number_, id, is_chunk};
  }

  void Add(const std::shared_ptr<ValueFile>& file) {
    std::scoped_lock lock(mutex_);
    findable_[file->name.number] = file;
    last_number_ = std::max(last_number_, file->name.number);
  }

  // The index must no longer refer to it.
  void Retire(uint32_t number) {
    std::scoped_lock lock(mutex_);
    ended_.push_back({std::exchange(epoch_, std::make_shared<bool>()), number});
  }

  void ForgetUnread() {
    std::vector<Map::node_type> closed_after_the_lock;
    std::scoped_lock lock(mutex_);
    for (; !ended_.empty() && ended_.front().epoch.expired(); ended_.pop_front()) {
      closed_after_the_lock.push_back(findable_.extract(ended_.front().number));
    }
  }

 private:
  struct Ended {
    std::weak_ptr<const void> epoch;
    uint32_t number;
  };

  mutable std::mutex mutex_;
  Map findable_;
  uint32_t last_number_ = 0;
  Epoch epoch_ = std::make_shared<bool>();
  std::deque<Ended> ended_;
};

}  // namespace kaiso::storage
