// Leaves a greeting, counts its visits, and prints the greetings that others have left.
#include <kaiso/client.h>

#include <chrono>
#include <iostream>

using namespace std::chrono_literals;

namespace {

kaiso::Status Visit(const char* endpoint) {
  const kaiso::Result<kaiso::Client> client = kaiso::Client::Create({.endpoints = {endpoint}});
  if (!client.ok()) return client.status();
  const kaiso::Keyspace keyspace = client->keyspace("default");

  // This call runs while the next one blocks.
  kaiso::Future<kaiso::Result<kaiso::WriteResult>> counting = keyspace.IncrementAsync("visits", 1);
  const auto version = keyspace.Put("greetings/cpp", "hello from C++", {.expiry = kaiso::Expiry::After(1h)});
  if (!version.ok()) return version.status();
  const auto visits = counting.Get();
  if (!visits.ok()) return visits.status();
  std::cout << "visit " << visits->counter << '\n';

  for (const kaiso::Result<kaiso::Entry>& entry : keyspace.Scan({.prefix = "greetings/"})) {
    if (!entry.ok()) return entry.status();
    std::cout << entry->key << ": " << entry->value << '\n';
  }
  return {};
}

}  // namespace

int main(int argc, char** argv) {
  const kaiso::Status status = Visit(argc > 1 ? argv[1] : "127.0.0.1:7400");
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
