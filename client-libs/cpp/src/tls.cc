#include "tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "failure.h"

namespace kaiso::internal {
namespace {

constexpr std::size_t kMostFileBytes = 1 << 20;

template <auto kFree>
struct FreeWith {
  void operator()(auto* object) const { kFree(object); }
};

template <typename T, auto kFree>
using Owned = std::unique_ptr<T, FreeWith<kFree>>;

Status ReadFile(const std::string& setting, const std::string& path, std::string& text) {
  if (path.empty()) return {};
  // The messages below would show a key, plain or in Base64, or a token that was given in place of a path.
  if (path.find("-----BEGIN") != std::string::npos || path.starts_with("LS0tLS1CRUdJTi") ||
      (path.starts_with("kaiso_") && path.find_first_of("./") == std::string::npos)) {
    return Invalid(setting + " was given as text: give the path of a file");
  }
  const Owned<std::FILE, std::fclose> file(std::fopen(path.c_str(), "re"));
  for (char block[4096]; file && !std::feof(file.get()) && !std::ferror(file.get());) {
    text.append(block, std::fread(block, 1, sizeof block, file.get()));
    if (text.size() > kMostFileBytes)
      return Invalid(setting + " " + path + " is over the limit of 1 MiB: give a PEM file");
  }
  if (file && !std::ferror(file.get())) return {};
  const std::string cause = std::generic_category().message(errno);
  return Invalid("cannot read " + setting + " " + path + ": " + cause);
}

template <typename T, auto kRead, auto kFree>
Owned<T, kFree> ParsePem(const std::string& text) {
  const Owned<BIO, BIO_free> source(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
  // OpenSSL's own callback would ask at the terminal.
  const auto no_password = [](char*, int, int, void*) { return -1; };
  return Owned<T, kFree>(kRead(source.get(), nullptr, no_password, nullptr));
}

Status Check(const TlsConfig& config, const Certificates& pem) {
  constexpr auto kParseCertificate = ParsePem<X509, PEM_read_bio_X509, X509_free>;
  if (!config.ca_file.empty() && !kParseCertificate(pem.authorities)) {
    return Invalid("the CA file " + config.ca_file + " holds no PEM certificate");
  }
  if (config.cert_file.empty()) return {};
  const auto certificate = kParseCertificate(pem.chain);
  if (!certificate) return Invalid("the certificate file " + config.cert_file + " holds no PEM certificate");
  const auto key = ParsePem<EVP_PKEY, PEM_read_bio_PrivateKey, EVP_PKEY_free>(pem.key);
  if (!key) return Invalid("the key file " + config.key_file + " holds no PEM key, or one with a password");
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    return Invalid("the key in " + config.key_file + " does not match the certificate in " + config.cert_file);
  }
  return {};
}

}  // namespace

bool UsesTls(const TlsConfig& config) {
  return config.enabled || !(config.ca_file + config.cert_file + config.key_file + config.server_name).empty();
}

Result<Certificates> ReadCertificates(const TlsConfig& config) {
  if (config.cert_file.empty() != config.key_file.empty()) {
    return Invalid("a certificate and its key go together: set both tls.cert_file and tls.key_file");
  }
  Certificates pem;
  Status status = ReadFile("the CA file", config.ca_file, pem.authorities);
  if (status.ok()) status = ReadFile("the certificate file", config.cert_file, pem.chain);
  if (status.ok()) status = ReadFile("the key file", config.key_file, pem.key);
  if (status.ok()) status = Check(config, pem);
  ERR_clear_error();
  if (!status.ok()) return status;
  return pem;
}

std::optional<Status> CertificateFault(const std::string& endpoint, std::string_view message) {
  constexpr const char* kWrongName =
      "has a certificate for the wrong name: use a host that it lists, or tls.server_name";
  // gRPC tells these apart only in words, which are OpenSSL's and its own.
  constexpr std::pair<std::string_view, const char*> kFaults[] = {
      {"certificate has expired", "has an expired certificate: renew it, or check the clocks"},
      {"certificate is not yet valid", "has a certificate that is not yet valid: check the clocks"},
      {"is not in peer certificate", kWrongName},
      {"Hostname Verification Check failed", kWrongName},
      {"certificate verify failed", "has a certificate from an unknown CA: set tls.ca_file to the cluster's CA"},
      {"CERTIFICATE_VERIFY_FAILED", "has a certificate from an unknown CA: set tls.ca_file to the cluster's CA"},
      {"wrong version number", "does not use TLS"},
      {"WRONG_VERSION_NUMBER", "does not use TLS"},
  };
  for (const auto& [sign, fault] : kFaults) {
    if (message.find(sign) != std::string_view::npos) return Status{Code::kCertificate, endpoint + " " + fault};
  }
  return std::nullopt;
}

}  // namespace kaiso::internal
