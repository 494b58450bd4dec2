// The client's certificate files, and the faults of an agent's certificate.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "kaiso/config.h"
#include "kaiso/status.h"

namespace kaiso::internal {

// PEM text. What is not configured is empty.
struct Certificates {
  std::string authorities;
  std::string chain;
  std::string key;
};

bool UsesTls(const TlsConfig& config);

// Checks the files as well, since gRPC would only log what is wrong with them.
Result<Certificates> ReadCertificates(const TlsConfig& config);

// Explains gRPC's message about a failed connection, if the agent's certificate is the cause.
std::optional<Status> CertificateFault(const std::string& endpoint, std::string_view message);

}  // namespace kaiso::internal
