package dev.kaiso.ycsb;

import dev.kaiso.KaisoClient;
import dev.kaiso.KaisoException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Properties;
import site.ycsb.DBException;

/** The one client of all of YCSB's threads, whose calls can then travel together. */
final class SharedClient {
  private static final List<String> PROPERTIES = List.of("kaiso.endpoints", "kaiso.keyspace", "kaiso.timeoutms",
      "kaiso.tls", "kaiso.ca", "kaiso.cert", "kaiso.keyfile", "kaiso.servername", "kaiso.tokenfile");

  private static KaisoClient client;
  private static int users;

  private SharedClient() {}

  static synchronized KaisoClient acquire(Properties properties) throws DBException {
    if (users == 0) {
      try {
        client = configure(properties).build();
      } catch (KaisoException | IOException e) {
        throw new DBException("kaiso: " + e);
      }
    }
    users++;
    return client;
  }

  static synchronized void release() {
    if (--users == 0) {
      client.close();
    }
  }

  private static KaisoClient.Builder configure(Properties properties) throws DBException, IOException {
    String endpoints = properties.getProperty("kaiso.endpoints", "127.0.0.1:7400");
    KaisoClient.Builder builder = KaisoClient.builder().endpoints(endpoints.strip().split("[,\\s]+"));
    if (properties.containsKey("kaiso.cert") != properties.containsKey("kaiso.keyfile")) {
      throw new DBException("kaiso.cert and kaiso.keyfile go together: set both");
    }
    for (String name : properties.stringPropertyNames()) {
      if (name.startsWith("kaiso.") && !PROPERTIES.contains(name)) {
        throw new DBException("unknown property " + name + ": choose from " + String.join(", ", PROPERTIES));
      }
      String value = properties.getProperty(name).strip();
      switch (name) {
        case "kaiso.timeoutms" -> builder.timeout(
            Duration.ofMillis(Long.parseLong(checked(name, value, "\\d{1,12}", "a number of milliseconds"))));
        case "kaiso.tls" -> {
          if (Boolean.parseBoolean(checked(name, value, "(?i)true|false", "true or false"))) {
            builder.tls();
          }
        }
        case "kaiso.ca" -> builder.caFile(Path.of(value));
        case "kaiso.cert" ->
            builder.certificate(Path.of(value), Path.of(properties.getProperty("kaiso.keyfile").strip()));
        case "kaiso.servername" -> builder.serverName(value);
        // YCSB prints its command line, so the token itself is no property.
        case "kaiso.tokenfile" -> builder.token(Files.readString(Path.of(value)));
        default -> {
          // It is read elsewhere.
        }
      }
    }
    return builder;
  }

  private static String checked(String name, String value, String pattern, String wanted) throws DBException {
    if (!value.matches(pattern)) {
      throw new DBException(name + " is \"" + value + "\": give " + wanted);
    }
    return value;
  }
}
