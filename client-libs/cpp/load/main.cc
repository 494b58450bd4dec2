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
#include <latch>
#include <span>
#include <thread>
#include <vector>

#include "kaiso/client.h"
#include "script.h"

namespace {

using namespace kaiso::load;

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
    FillValue(key_, value_);
    await(keyspace_.PutAsync(KeyText(key_), value_));
  }

  void Check(const kaiso::Result<std::uint64_t>& version) const {
    if (!version.ok()) Die("put ", KeyText(key_), ": ", version.status());
  }

  void Check(const kaiso::Result<kaiso::Entry>& entry) const {
    if (!entry.ok()) Die("get ", KeyText(key_), ": ", entry.status());
    CheckValue(key_, entry->value, value_.size());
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
  const std::vector<std::uint64_t> operations = ReadScript(argv[2], caller_count);
  if (value_bytes < 16 || value_bytes % 8 != 0) Die("VALUE_BYTES must be a multiple of 8, and at least 16");

  const auto client = kaiso::Client::Create({.endpoints = {argv[1]}, .timeout = std::chrono::minutes(1)});
  if (!client.ok()) Die(client.status());
  std::vector<Caller> callers;
  const std::size_t share = operations.size() / caller_count;
  for (std::size_t i = 0; i < caller_count; ++i) {
    callers.emplace_back(client->keyspace(), std::span(operations).subspan(i * share, share), value_bytes);
  }

  Obey([&](const std::string& mode, std::chrono::milliseconds length) {
    if (mode != "async" && mode != "threads") Die("unknown order: ", mode);
    const std::uint64_t before = Made(callers);
    RunRound(callers, mode == "async", length);
    return Made(callers) - before;
  });
}
