#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <vector>

namespace kaiso::storage {

// Members that background threads visit, and that come and go meanwhile. Threading: any thread.
template <typename Member>
class Roster {
 public:
  void Join(Member& member) {
    auto seat = std::make_shared<Seat>(&member);
    std::scoped_lock lock(mutex_);
    seats_.push_back(std::move(seat));
  }

  // Waits for the visits under way. One who never joined may call it too.
  void Leave(const Member& member) {
    std::unique_lock lock(mutex_);
    const auto found = std::ranges::find(seats_, &member, &Seat::member);
    if (found == seats_.end()) return;
    const std::shared_ptr<Seat> seat = std::move(*found);
    seats_.erase(found);
    lock.unlock();
    std::scoped_lock visits_have_ended(seat->mutex);
    seat->taken = false;
  }

  size_t size() const {
    std::scoped_lock lock(mutex_);
    return seats_.size();
  }

  void ForEach(const std::function<void(Member&)>& visit) const {
    std::unique_lock lock(mutex_);
    const std::vector<std::shared_ptr<Seat>> seats = seats_;
    lock.unlock();
    for (const auto& seat : seats) {
      const std::shared_lock seated(seat->mutex);
      if (seat->taken) visit(*seat->member);
    }
  }

 private:
  struct Seat {
    explicit Seat(Member* its_member) : member(its_member) {}

    Member* const member;
    std::shared_mutex mutex;
    bool taken = true;
  };

  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Seat>> seats_;
};

}  // namespace kaiso::storage
