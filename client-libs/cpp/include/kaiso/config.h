// How to reach a cluster.
#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <vector>

namespace kaiso {

// TLS is on once any field is set. The files are PEM, and are read again for each new connection, so they
// can be rotated.
struct TlsConfig {
  // Turns TLS on with nothing else set.
  bool enabled = false;
  // The CAs to trust. Without it, the system's are.
  std::string ca_file{};
  // The client's own certificate and its key.
  std::string cert_file{};
  std::string key_file{};
  // The name that agents' certificates must have, in place of each endpoint's host.
  std::string server_name{};
};

struct Config {
  // Agents, as HOST:PORT. Any one of them leads to the rest.
  std::vector<std::string> endpoints{};
  // Bounds a call that is given no timeout of its own.
  std::chrono::milliseconds timeout = std::chrono::seconds(10);
  // Bounds the small calls under way to each agent, and a sixteenth of it bounds the bulk ones.
  // Further calls wait, within their deadline.
  std::size_t max_in_flight = 1024;
  TlsConfig tls{};
  // An access token. It needs TLS.
  std::string token{};
  // Asks agents to serve other clients first, as a bulk job should.
  bool low_priority = false;
  // The share of the calls outside any OpenTelemetry span that begin a trace, from 0 to 1.
  double root_trace_ratio = 0;
};

}  // namespace kaiso
