package dev.kaiso;

import java.security.cert.CertificateException;
import java.security.cert.CertificateExpiredException;
import java.security.cert.CertificateNotYetValidException;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.stream.Collectors;

/**
 * Tells the failed handshakes that no retry can cure from other broken connections. They are all about the agent's
 * certificate: an agent judges the client's after the handshake, and explains itself.
 */
final class CertificateFaults {
  private CertificateFaults() {}

  /** Takes an exception and its causes. Some faults have no public type of their own, so it reads messages too. */
  static Optional<String> describe(String endpoint, List<Throwable> causes) {
    String text = causes.stream().map(Throwable::toString).collect(Collectors.joining(" ")).toLowerCase(Locale.ROOT);
    if (has(causes, CertificateException.class)) {
      String detail = causes.get(causes.size() - 1).getMessage();
      return Optional.of("the certificate of " + endpoint + " " + fault(causes, text) + " (" + detail + ")");
    }
    if (text.contains("not an ssl/tls record") || text.contains("wrong_version_number")) {
      return Optional.of(endpoint + " does not speak TLS: turn it on there, or off here");
    }
    return Optional.empty();
  }

  private static String fault(List<Throwable> causes, String text) {
    if (has(causes, CertificateExpiredException.class)) {
      return "has expired: renew it";
    }
    if (has(causes, CertificateNotYetValidException.class)) {
      return "is not valid yet: check both clocks";
    }
    if (text.contains("no subject alternative") || text.contains("no name matching")) {
      return "has the wrong name: use an address that it lists, or set serverName";
    }
    if (text.contains("pkix path")) {
      return "comes from an unknown CA: set caFile to the cluster's";
    }
    return "is not acceptable";
  }

  private static boolean has(List<Throwable> causes, Class<? extends Throwable> type) {
    return causes.stream().anyMatch(type::isInstance);
  }
}
