#pragma once

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

// What a program needs in order to play a script of loadgen/replay.
namespace kaiso::load {

using Clock = std::chrono::steady_clock;

inline constexpr std::uint64_t kPutBit = 1ULL << 63;
inline constexpr std::uint64_t kKeyBits = (1ULL << 60) - 1;

[[noreturn]] void Die(const auto&... message) {
  (std::cerr << ... << message) << '\n';
  std::_Exit(1);
}

inline std::string KeyText(std::uint64_t key) {
  std::string text(16, 'k');
  for (std::size_t i = 15; i > 0; --i, key >>= 4) text[i] = "0123456789abcdef"[key & 15];
  return text;
}

// A value is a nonce and then a SplitMix64 stream, as in loadgen/workload/values.go.
class ValueStream {
 public:
  ValueStream(std::uint64_t key, std::uint64_t nonce, std::size_t bytes)
      : state_(Scramble(Scramble(key ^ nonce) + bytes)) {}
  std::uint64_t Next() { return Scramble(std::exchange(state_, state_ + 0x9e3779b97f4a7c15)); }

 private:
  static std::uint64_t Scramble(std::uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  }

  std::uint64_t state_;
};

inline std::uint64_t WordAt(const std::string& value, std::size_t offset) {
  std::uint64_t word = 0;
  std::memcpy(&word, &value[offset], sizeof word);
  return word;
}

inline void FillValue(std::uint64_t key, std::string& value) {
  std::uint64_t word = Clock::now().time_since_epoch().count();
  ValueStream stream(key, word, value.size());
  for (std::size_t at = 0; at < value.size(); at += 8, word = stream.Next()) std::memcpy(&value[at], &word, 8);
}

inline void CheckValue(std::uint64_t key, const std::string& value, std::size_t bytes) {
  if (value.size() != bytes) Die("the value of ", KeyText(key), " has ", value.size(), " bytes");
  ValueStream stream(key, WordAt(value, 0), value.size());
  for (std::size_t at = 8; at < value.size(); at += 8) {
    if (WordAt(value, at) != stream.Next()) Die("the value of ", KeyText(key), " is wrong near byte ", at);
  }
}

inline std::vector<std::uint64_t> ReadScript(const char* path, std::size_t callers) {
  std::vector<std::uint64_t> operations;
  std::ifstream file(path, std::ios::binary);
  for (std::uint64_t word = 0; file.read(reinterpret_cast<char*>(&word), sizeof word);) operations.push_back(word);
  if (callers == 0 || operations.size() < callers) Die(path, " must hold an operation for each of 1 or more callers");
  return operations;
}

// Answers each order of standard input. `play` gets its mode and length, and returns the operations made.
void Obey(auto play) {
  for (std::string mode; std::cin >> mode;) {
    std::int64_t milliseconds = 0;
    if (!(std::cin >> milliseconds)) Die("unknown order: ", mode);
    const auto began = Clock::now();
    const std::uint64_t made = play(mode, std::chrono::milliseconds(milliseconds));
    std::cout << made << ' ' << std::chrono::nanoseconds(Clock::now() - began).count() << '\n' << std::flush;
  }
}

}  // namespace kaiso::load
