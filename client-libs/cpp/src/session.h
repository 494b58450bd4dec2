// Numbers a client's writes, so that shards can tell a resend from a new write.
#pragma once

#include <cstdint>
#include <random>
#include <set>
#include <string>

namespace kaiso::internal {

class Session {
 public:
  Session() {
    std::random_device random;
    for (char& byte : client_id_) byte = static_cast<char>(random());
  }

  const std::string& client_id() const { return client_id_; }
  std::uint64_t Begin() { return *open_.insert(open_.end(), ++last_); }
  // For a write between its Begin and its End.
  std::uint64_t lowest_open() const { return *open_.begin(); }
  void End(std::uint64_t sequence) { open_.erase(sequence); }

 private:
  std::string client_id_ = std::string(16, '\0');
  std::uint64_t last_ = 0;
  // The numbers that may still be sent.
  std::set<std::uint64_t> open_;
};

}  // namespace kaiso::internal
