package dev.kaiso;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.grpc.ChannelCredentials;
import io.grpc.TlsChannelCredentials;
import io.grpc.util.AdvancedTlsX509KeyManager;
import io.grpc.util.CertificateUtils;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.PrivateKey;
import java.security.Signature;
import java.security.cert.X509Certificate;
import java.util.Optional;
import java.util.stream.Collectors;
import javax.net.ssl.KeyManager;
import javax.net.ssl.TrustManager;
import javax.net.ssl.TrustManagerFactory;

/** The TLS settings, any of which may be null. The files are read for each connection, so that they can be rotated. */
final class Tls {
  private static final int MAX_FILE_BYTES = 1 << 20;

  private final Path caFile;
  private final Path certFile;
  private final Path keyFile;
  private final String serverName;
  private ChannelCredentials lastGood;

  Tls(Path caFile, Path certFile, Path keyFile, String serverName) {
    this.caFile = caFile;
    this.certFile = certFile;
    this.keyFile = keyFile;
    this.serverName = serverName;
    lastGood = load();
  }

  ChannelCredentials credentials() {
    try {
      lastGood = load();
      return lastGood;
    } catch (KaisoException e) {
      return lastGood; // In the middle of a rotation a file is missing or cut short, or the two do not match.
    }
  }

  Optional<String> authority() {
    return Optional.ofNullable(serverName).map(name -> name.contains(":") ? "[" + name + "]" : name);
  }

  private ChannelCredentials load() {
    TlsChannelCredentials.Builder builder = TlsChannelCredentials.newBuilder();
    try {
      if (caFile != null) {
        builder.trustManager(trustManagers());
      }
      if (certFile != null) {
        builder.keyManager(keyManager());
      }
    } catch (GeneralSecurityException | IOException e) {
      throw KaisoException.invalid("cannot set up TLS: " + e);
    }
    return builder.build();
  }

  private TrustManager[] trustManagers() throws GeneralSecurityException, IOException {
    KeyStore roots = KeyStore.getInstance(KeyStore.getDefaultType());
    roots.load(null, null);
    for (X509Certificate root : certificates(caFile)) {
      roots.setCertificateEntry("ca-" + roots.size(), root);
    }
    TrustManagerFactory factory = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
    factory.init(roots);
    return factory.getTrustManagers();
  }

  /** Unlike the JDK's, it offers a certificate of any CA, so that an agent can say what is wrong with it. */
  private KeyManager keyManager() throws GeneralSecurityException {
    X509Certificate[] chain = certificates(certFile);
    PrivateKey key = privateKey();
    if (!belongTogether(key, chain[0])) {
      throw KaisoException.invalid("the key in " + keyFile + " does not match the certificate in " + certFile);
    }
    AdvancedTlsX509KeyManager manager = new AdvancedTlsX509KeyManager();
    manager.updateIdentityCredentials(chain, key);
    return manager;
  }

  private static boolean belongTogether(PrivateKey key, X509Certificate certificate) throws GeneralSecurityException {
    if (!key.getAlgorithm().equals(certificate.getPublicKey().getAlgorithm())) {
      return false;
    }
    Signature signature = Signature.getInstance(key.getAlgorithm().equals("EC") ? "SHA256withECDSA" : "SHA256withRSA");
    signature.initSign(key);
    byte[] signed = signature.sign();
    signature.initVerify(certificate.getPublicKey());
    return signature.verify(signed);
  }

  private PrivateKey privateKey() {
    InputStream pem = read(keyFile);
    try {
      return CertificateUtils.getPrivateKey(pem);
    } catch (GeneralSecurityException | IOException | IllegalArgumentException e) {
      // The parser's own message could quote the key.
      throw KaisoException.invalid(keyFile + " holds no unencrypted PKCS #8 key for ECDSA or RSA: "
          + "convert it with `openssl pkcs8 -topk8 -nocrypt`");
    }
  }

  private static X509Certificate[] certificates(Path file) {
    X509Certificate[] certificates;
    try {
      certificates = CertificateUtils.getX509Certificates(read(file));
    } catch (GeneralSecurityException e) {
      certificates = new X509Certificate[0];
    }
    if (certificates.length == 0) {
      throw KaisoException.invalid(file + " holds no certificate in PEM form");
    }
    return certificates;
  }

  private static InputStream read(Path file) {
    if (file.toString().matches("(?s).*-----BEGIN.*|LS0tLS1CRUdJTi.*|kaiso_[^./]*")) {
      // The messages below would print a key, plain or in Base64, or a token.
      throw KaisoException.invalid("a TLS setting holds PEM text: give the path of a file");
    }
    try (InputStream in = Files.newInputStream(file)) {
      byte[] bytes = in.readNBytes(MAX_FILE_BYTES + 1);
      if (bytes.length > MAX_FILE_BYTES) {
        throw KaisoException.invalid(file + " has over 1 MiB, which is too much for certificates or a key");
      }
      // gRPC finds a key's first line only if nothing else is on it.
      String pem = new String(bytes, UTF_8).lines().map(String::strip).collect(Collectors.joining("\n"));
      return new ByteArrayInputStream(pem.getBytes(UTF_8));
    } catch (IOException e) {
      throw KaisoException.invalid("cannot read " + file + ": " + e);
    }
  }
}
