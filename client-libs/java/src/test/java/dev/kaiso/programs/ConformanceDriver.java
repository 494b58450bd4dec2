package dev.kaiso.programs;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.kaiso.AsyncKeyspace;
import dev.kaiso.Entry;
import dev.kaiso.KaisoClient;
import dev.kaiso.KaisoException;
import dev.kaiso.Keyspace;
import dev.kaiso.Load;
import dev.kaiso.Scan;
import dev.kaiso.WriteResult;
import io.opentelemetry.context.Scope;
import io.opentelemetry.sdk.OpenTelemetrySdk;
import io.opentelemetry.sdk.autoconfigure.AutoConfiguredOpenTelemetrySdk;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/** Turns each line of JSON into a call of the SDK, as e2e/conformance/README.md describes. */
public final class ConformanceDriver {
  private final Map<String, KaisoClient> clients = new HashMap<>();
  private Load load;
  private Scan scan;
  private Iterator<Entry> entries;

  private ConformanceDriver() {}

  public static void main(String[] args) throws IOException {
    OpenTelemetrySdk exporters = System.getenv("OTEL_EXPORTER_OTLP_ENDPOINT") == null
        ? null
        : AutoConfiguredOpenTelemetrySdk.builder().setResultAsGlobal().disableShutdownHook()
            .addPropertiesSupplier(() -> Map.of("otel.exporter.otlp.timeout", "60s")).build().getOpenTelemetrySdk();
    ConformanceDriver driver = new ConformanceDriver();
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    PrintStream out = new PrintStream(System.out, true, UTF_8);
    for (String line = in.readLine(); line != null; line = in.readLine()) {
      out.println(Answers.toJson(driver.answer(Question.parse(line))));
    }
    driver.clients.values().forEach(KaisoClient::close);
    if (exporters != null) {
      // A shutdown alone waits for only a few seconds, which a cold JVM on a busy machine may need.
      exporters.getSdkMeterProvider().forceFlush().join(1, TimeUnit.MINUTES);
      exporters.shutdown().join(1, TimeUnit.MINUTES);
    }
  }

  private Map<String, Object> answer(Question question) {
    Scope inSpan = question.span().makeCurrent();
    try (inSpan) {
      return perform(question);
    } catch (KaisoException e) {
      return Answers.error(e);
    } catch (CompletionException e) {
      return Answers.error((KaisoException) e.getCause());
    }
  }

  private Map<String, Object> perform(Question q) {
    String name = q.text("client");
    switch (q.text("op")) {
      case "connect" -> {
        KaisoClient replaced = clients.put(name, q.builder().build());
        if (replaced != null) {
          replaced.close();
        }
      }
      case "close" -> clients.get(name).close();
      case "next" -> {
        return next(q);
      }
      case "add" -> add(q);
      case "finish" -> {
        return Answers.of(load.finish());
      }
      case "totals" -> {
        return Answers.of(load.totals());
      }
      case "sortKey" -> {
        byte[] sortKey = load.sortKey(q.bytes("key"));
        return Answers.ofSortKey(sortKey, load.keyOf(sortKey));
      }
      default -> {
        return call(q, q.keyspaceOf(clients.get(name)));
      }
    }
    return Map.of();
  }

  private Map<String, Object> call(Question q, Keyspace blocking) {
    AsyncKeyspace async = blocking.async();
    boolean later = q.flag("async");
    byte[] key = q.bytes("key");
    return switch (q.text("op")) {
      case "get" -> Answers.of(later ? async.get(key).join() : blocking.get(key));
      case "multiGet" -> Answers.ofKeys(later ? async.multiGet(q.keys()).join() : blocking.multiGet(q.keys()));
      case "put" -> Answers.ofVersion(later
          ? async.put(key, q.bytes("value"), q.writeOptions()).join()
          : blocking.put(key, q.bytes("value"), q.writeOptions()));
      case "increment" -> Answers.of(later
          ? async.increment(key, q.number("delta"), q.writeOptions()).join()
          : blocking.increment(key, q.number("delta"), q.writeOptions()));
      case "touch" ->
          Answers.of(later ? async.touch(key, q.writeOptions()).join() : blocking.touch(key, q.writeOptions()));
      case "batch" -> Answers.ofWrites(later ? async.batch(q.writes()).join() : blocking.batch(q.writes()));
      case "scanPage" -> Answers.of(
          later ? async.scanPage(q.range(), q.scanOptions()).join() : blocking.scanPage(q.range(), q.scanOptions()));
      case "delete" -> run(q, () -> async.delete(key, q.writeOptions()), () -> blocking.delete(key, q.writeOptions()));
      case "deleteRange" -> run(q, () -> async.deleteRange(q.range()), () -> blocking.deleteRange(q.range()));
      case "deleteAll" -> run(q, async::deleteAll, blocking::deleteAll);
      case "scan" -> open(q, blocking);
      case "layout" -> Answers.of(later ? async.layout(q.range()).join() : blocking.layout(q.range()));
      case "newLoad" -> {
        load = blocking.newLoad(q.loadOptions());
        load.expect(q.number("expectedBytes"));
        yield Map.of();
      }
      case "hammer" -> hammer(q, blocking, key);
      default -> throw new IllegalArgumentException("unknown op " + q.text("op"));
    };
  }

  private static Map<String, Object> run(Question q, Supplier<CompletableFuture<Void>> async, Runnable blocking) {
    if (q.flag("async")) {
      async.get().join();
    } else {
      blocking.run();
    }
    return Map.of();
  }

  private Map<String, Object> open(Question q, Keyspace keyspace) {
    if (scan != null) {
      scan.close();
    }
    scan = keyspace.scan(q.range(), q.scanOptions());
    entries = scan.iterator();
    return next(q);
  }

  private Map<String, Object> next(Question q) {
    long take = q.number("take");
    List<Entry> taken = new ArrayList<>();
    while ((take == 0 || taken.size() < take) && entries.hasNext()) {
      taken.add(entries.next());
    }
    return Answers.ofEntries(taken);
  }

  private void add(Question q) {
    LongStream.range(0, q.number("times"))
        .forEach(i -> load.add(Long.toString(1_000_000 + i).getBytes(UTF_8), new byte[0]));
    q.objects("records")
        .forEach(r -> load.add(r.bytes("key"), r.bytes("value"), r.number("version"), r.writeOptions()));
  }

  private static Map<String, Object> hammer(Question q, Keyspace keyspace, byte[] key) {
    Supplier<CompletableFuture<WriteResult>> increment = q.flag("async")
        ? () -> keyspace.async().increment(key, 1)
        : () -> CompletableFuture.completedFuture(keyspace.increment(key, 1));
    Supplier<List<CompletableFuture<WriteResult>>> work =
        () -> Stream.generate(increment).limit(q.number("times")).toList();
    var threads = Stream.generate(() -> CompletableFuture.supplyAsync(work, task -> new Thread(task).start()))
        .limit(q.number("threads")).toList();
    return Map.of("counters", threads.stream().flatMap(thread -> thread.join().stream())
        .map(call -> Long.toString(call.join().counter())).toList());
  }
}
