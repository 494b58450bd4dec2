#include "kaiso/client.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>

#include "core.h"

namespace kaiso {
namespace {

using internal::Invalid;

bool IsVisibleAscii(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; });
}

bool IsEndpoint(std::string_view endpoint) {
  const std::size_t colon = endpoint.rfind(':');
  if (colon == std::string_view::npos || colon == 0 || !IsVisibleAscii(endpoint)) return false;
  const std::string_view host = endpoint.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (host.find_first_of(bracketed ? "/,?#" : "/,?#:[]") != std::string_view::npos) return false;
  const char* const end = endpoint.data() + endpoint.size();
  std::uint16_t port = 0;
  return std::from_chars(endpoint.data() + colon + 1, end, port) == std::from_chars_result{end, {}};
}

Status Check(const Config& config) {
  if (config.endpoints.empty()) return Invalid("no endpoint is given: name an agent as HOST:PORT");
  for (const std::string& endpoint : config.endpoints) {
    if (!IsEndpoint(endpoint)) {
      return Invalid("endpoint \"" + endpoint + "\" is not of the form HOST:PORT, such as 127.0.0.1:7400");
    }
  }
  if (config.timeout.count() <= 0 || config.max_in_flight == 0)
    return Invalid("timeout and max_in_flight must be positive");
  if (std::isnan(config.root_trace_ratio) || config.root_trace_ratio < 0 || config.root_trace_ratio > 1)
    return Invalid("root_trace_ratio must be from 0 to 1");
  if (!config.token.empty() && !internal::UsesTls(config.tls)) {
    return Invalid("a token needs TLS, or anyone on the network could read it: set tls.ca_file or tls.enabled");
  }
  if (!IsVisibleAscii(config.token))
    return Invalid("the token holds a space, a line break or a character beyond ASCII");
  return {};
}

}  // namespace

Result<Client> Client::Create(const Config& config) {
  if (Status status = Check(config); !status.ok()) return status;
  Result<internal::Certificates> certificates = internal::ReadCertificates(config.tls);
  if (!certificates.ok()) return certificates.status();
  return Client(internal::Core::Start(config, *std::move(certificates)));
}

Client& Client::operator=(Client&& other) noexcept {
  const Client replaced(std::exchange(core_, std::exchange(other.core_, nullptr)));
  return *this;
}

Keyspace Client::keyspace(std::string_view name) const {
  return {core_, core_->RoutesOf(std::string(name.empty() ? "default" : name))};
}

void Client::Close() noexcept {
  if (core_) core_->Close();
}

}  // namespace kaiso
