package example;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.kaiso.Entry;
import dev.kaiso.KaisoClient;
import dev.kaiso.Keyspace;
import dev.kaiso.Range;
import dev.kaiso.Scan;
import dev.kaiso.WriteOption;
import dev.kaiso.WriteResult;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;

/** Leaves a greeting, counts its visits, and prints the greetings that others have left. */
public final class Greetings {
  private Greetings() {}

  public static void main(String[] args) {
    try (KaisoClient client = KaisoClient.builder().endpoints(args.length > 0 ? args[0] : "127.0.0.1:7400").build()) {
      Keyspace keyspace = client.keyspace("default");

      // This call runs while the next one blocks.
      CompletableFuture<WriteResult> visits = keyspace.async().increment(bytes("visits"), 1);
      keyspace.put(bytes("greetings/java"), bytes("hello from Java"), WriteOption.ttl(Duration.ofHours(1)));
      System.out.println("visit " + visits.join().counter());

      try (Scan greetings = keyspace.scan(Range.prefix(bytes("greetings/")))) {
        for (Entry entry : greetings) {
          System.out.println(new String(entry.key(), UTF_8) + ": " + new String(entry.value(), UTF_8));
        }
      }
    }
  }

  private static byte[] bytes(String text) {
    return text.getBytes(UTF_8);
  }
}
