// The C++ side of the benchmark suite "sdk", which starts it and tells it what to do.
//
// usage: kaiso-sdk-load ENDPOINT OPERATIONS_FILE CALLERS VALUE_BYTES
//
// The file holds little-endian 64-bit operations: bit 63 means put, and the low 60 bits are the key. Each line of
// standard input is "async MILLISECONDS" or "threads MILLISECONDS", and is answered with "OPERATIONS NANOSECONDS".
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <latch>
#include <span>
#include <thread>
#include <vector>

#include "kaiso/client.h"

namespace {

using Clock = std::chrono::steady_clock;

constexpr std::uint64_t kPutBit = 1ULL << 63;
constexpr std::uint64_t kKeyBits = (1ULL << 60) - 1;

[[noreturn]] void Die(const auto&... message) {
  (std::cerr << ... << message) << '\n';
  std::_Exit(1);
}

std::string KeyText(std::uint64_t key) {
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

std::uint64_t WordAt(const std::string& value, std::size_t offset) {
  std::uint64_t word = 0;
  std::memcpy(&word, &value[offset], sizeof word);
  return word;
}

// Goes round its slice of the operations, with one call under way.
class Caller {
 public:
  Caller(kaiso::Keyspace keyspace, std::span<const std::uint64_t> operations, std::size_t value_bytes)
      : keyspace_(std::move(keyspace)), operations_(operations), value_(value_bytes, '\0') {}

  std::uint64_t made() const { return made_; }

  void RunBlocking(const std::atomic<bool>& stop) {
    while (!stop) Call([this](auto future) { Check(future.Get()); });
  }

  void RunChain(const std::atomic<bool>& stop, std::latch& stopped) {
    if (stop) return stopped.count_down();
    Call([&](auto future) {
      future.Then([this, &stop, &stopped](const auto& result) { Check(result), RunChain(stop, stopped); });
    });
  }

 private:
  void Call(auto await) {
    const std::uint64_t operation = operations_[made_++ % operations_.size()];
    key_ = operation & kKeyBits;
    if ((operation & kPutBit) == 0) return await(keyspace_.GetAsync(KeyText(key_)));
    std::uint64_t word = Clock::now().time_since_epoch().count();
    ValueStream stream(key_, word, value_.size());
    for (std::size_t at = 0; at < value_.size(); at += 8, word = stream.Next()) std::memcpy(&value_[at], &word, 8);
    await(keyspace_.PutAsync(KeyText(key_), value_));
  }

  void Check(const kaiso::Result<std::uint64_t>& version) const {
    if (!version.ok()) Die("put ", KeyText(key_), ": ", version.status());
  }

  void Check(const kaiso::Result<kaiso::Entry>& entry) const {
    if (!entry.ok()) Die("get ", KeyText(key_), ": ", entry.status());
    const std::string& value = entry->value;
    if (value.size() != value_.size()) Die("the value of ", KeyText(key_), " has ", value.size(), " bytes");
    ValueStream stream(key_, WordAt(value, 0), value.size());
    for (std::size_t at = 8; at < value.size(); at += 8) {
      if (WordAt(value, at) != stream.Next()) Die("the value of ", KeyText(key_), " is wrong near byte ", at);
    }
  }

  kaiso::Keyspace keyspace_;
  std::span<const std::uint64_t> operations_;
  std::string value_;
  std::uint64_t key_ = 0;
  std::uint64_t made_ = 0;
};

void RunRound(std::vector<Caller>& callers, bool async, std::chrono::milliseconds length) {
  std::atomic<bool> stop = false;
  std::latch stopped(async ? std::ssize(callers) : 0);
  std::vector<std::jthread> threads;
  for (Caller& caller : callers) {
    if (async) {
      caller.RunChain(stop, stopped);
    } else {
      threads.emplace_back([&] { caller.RunBlocking(stop); });
    }
  }
  std::this_thread::sleep_for(length);
  stop = true;
  stopped.wait();
}

std::uint64_t Made(const std::vector<Caller>& callers) {
  std::uint64_t made = 0;
  for (const Caller& caller : callers) made += caller.made();
  return made;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) Die("usage: kaiso-sdk-load ENDPOINT OPERATIONS_FILE CALLERS VALUE_BYTES");
  const std::size_t caller_count = std::strtoul(argv[3], nullptr, 10);
  const std::size_t value_bytes = std::strtoul(argv[4], nullptr, 10);
  std::vector<std::uint64_t> operations;
  std::ifstream file(argv[2], std::ios::binary);
  for (std::uint64_t word = 0; file.read(reinterpret_cast<char*>(&word), sizeof word);) operations.push_back(word);
  if (caller_count == 0 || operations.size() < caller_count)
    Die(argv[2], " must hold an operation for each of 1 or more callers");
  if (value_bytes < 16 || value_bytes % 8 != 0) Die("VALUE_BYTES must be a multiple of 8, and at least 16");

  const auto client = kaiso::Client::Create({.endpoints = {argv[1]}, .timeout = std::chrono::minutes(1)});
  if (!client.ok()) Die(client.status());
  std::vector<Caller> callers;
  const std::size_t share = operations.size() / caller_count;
  for (std::size_t i = 0; i < caller_count; ++i) {
    callers.emplace_back(client->keyspace(), std::span(operations).subspan(i * share, share), value_bytes);
  }

  for (std::string mode; std::cin >> mode;) {
    std::int64_t milliseconds = 0;
    if (!(std::cin >> milliseconds) || (mode != "async" && mode != "threads")) Die("unknown order: ", mode);
    const std::uint64_t before = Made(callers);
    const auto began = Clock::now();
    RunRound(callers, mode == "async", std::chrono::milliseconds(milliseconds));
    std::cout << Made(callers) - before << ' ' << std::chrono::nanoseconds(Clock::now() - began).count() << '\n'
              << std::flush;
  }
}
