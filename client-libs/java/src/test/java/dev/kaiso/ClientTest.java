package dev.kaiso;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.grpc.Metadata;
import java.io.IOException;
import java.lang.reflect.Executable;
import java.lang.reflect.Member;
import java.lang.reflect.Modifier;
import java.net.URISyntaxException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Iterator;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ClientTest extends ScriptedTest {
  @Test
  void callsInFlightAreBoundedAndBulkOnesDoNotHoldUpSmallOnes() throws InterruptedException {
    ScriptedAgent agent = start(getsOr(Replies::silence));
    KaisoClient client = open(builderFor(agent).maxInFlight(1));
    Keyspace keyspace = client.keyspace("");
    byte[] large = new byte[1 << 20];
    CompletableFuture<Long> stuck = keyspace.async().put(KEY, large);
    await(() -> agent.calls().size() == 1);
    keyspace.get(KEY);
    assertFails(ErrorCode.TIMEOUT, false, () -> keyspace.withTimeout(Duration.ofMillis(50)).put(KEY, large));

    client.close();
    assertFails(ErrorCode.CLOSED, true, stuck);
    assertFails(ErrorCode.CLOSED, false, () -> keyspace.put(KEY, KEY));
    assertFails(ErrorCode.CLOSED, false, keyspace.async().put(KEY, KEY));
  }

  @Test
  void unfinishedFuturesAreBounded() {
    AsyncKeyspace keyspace = open(builderFor(start(getsOr(Replies::silence))).maxPendingBytes(1)).keyspace("").async();
    keyspace.get(KEY).join();
    keyspace.put(KEY, KEY);
    assertEquals("client_queue", assertFails(ErrorCode.OVERLOADED, false, keyspace.get(KEY)).limit().orElse(""));
  }

  @Test
  void anUnansweredWriteHoldsLowestUnansweredBackUntilItIsCancelled() throws InterruptedException {
    ScriptedAgent agent = start(call -> call.getPut().getValue().isEmpty() ? null : Replies.success(call));
    Keyspace keyspace = connect(agent);
    CompletableFuture<Long> stuck = keyspace.async().put(KEY, new byte[0]);
    await(() -> agent.calls().size() == 1);
    keyspace.put(KEY, KEY);
    stuck.cancel(false);
    keyspace.put(KEY, KEY);
    assertEquals(List.of(1L, 1L, 3L),
        agent.calls().stream().map(call -> call.getPut().getWriteId().getLowestUnanswered()).toList());
  }

  @Test
  void anInterruptEndsACallAndStaysSet() {
    Thread caller = Thread.currentThread();
    Keyspace keyspace = connect(start(call -> {
      caller.interrupt();
      return null;
    }));
    assertFails(ErrorCode.CANCELLED, true, () -> keyspace.put(KEY, KEY));
    assertFails(ErrorCode.CANCELLED, false, () -> keyspace.put(KEY, KEY));
    assertTrue(Thread.interrupted());
  }

  @Test
  void closingAScanEndsItsFetch() throws InterruptedException {
    ScriptedAgent agent = start(Replies::silence);
    Scan scan = connect(agent).scan(Range.all());
    Iterator<Entry> entries = scan.iterator();
    assertThrows(IllegalStateException.class, scan::iterator);
    CompletableFuture<Boolean> reading = CompletableFuture.supplyAsync(entries::hasNext);
    await(() -> agent.calls().size() == 1);
    scan.close();
    assertFails(ErrorCode.CANCELLED, false, reading);
    assertFails(ErrorCode.CANCELLED, false, entries::hasNext);
  }

  @Test
  void aStageMayBlockUnlessItRunsOnTheIoThread() {
    assertArrayEquals(KEY, blockInStage(KaisoClient.builder()).join());
    CompletableFuture<byte[]> direct = blockInStage(KaisoClient.builder().callbackExecutor(Runnable::run));
    assertInstanceOf(IllegalStateException.class, assertThrows(CompletionException.class, direct::join).getCause());
  }

  @Test
  void aCallKeepsNoneOfItsArguments() {
    ScriptedAgent agent = start(Replies::success);
    byte[] reused = bytes("a");
    CompletableFuture<Long> put = connect(agent).async().put(reused, reused);
    reused[0] = 'z';
    put.join();
    assertEquals("a", agent.calls().get(0).getPut().getKey().toStringUtf8());
    assertEquals("a", agent.calls().get(0).getPut().getValue().toStringUtf8());
  }

  @Test
  void threadsAreDaemonsAndEndWithTheirClient() throws InterruptedException {
    KaisoClient client = open(builderFor(start(Replies::success)));
    client.keyspace("").async().get(KEY).join();
    assertTrue(ownThreads().size() >= 2 && ownThreads().stream().allMatch(Thread::isDaemon));
    client.close();
    await(() -> ownThreads().isEmpty());
  }

  @Test
  void lowPriorityIsSent() {
    ScriptedAgent agent = start(Replies::success);
    open(builderFor(agent).lowPriority()).keyspace("").get(KEY);
    assertEquals("low", agent.headers().get(Metadata.Key.of("kaiso-priority", Metadata.ASCII_STRING_MARSHALLER)));
  }

  @Test
  void badSettingsAreRefusedWithTheirCause(@TempDir Path folder) throws IOException {
    Path junk = Files.writeString(folder.resolve("junk.pem"), "s3cret");
    assertRefused("no endpoint", KaisoClient.builder());
    for (String endpoint : List.of("localhost", "http://localhost:1", "localhost:65536", "localhost:1,localhost:2")) {
      assertRefused("HOST:PORT", KaisoClient.builder().endpoints(endpoint));
    }
    assertRefused("needs TLS", local().token("s3cret"));
    assertRefused("a character", local().tls().token("s3cret\nmore"));
    assertRefused("cannot read", local().caFile(folder.resolve("absent")));
    assertRefused("no certificate", local().caFile(junk));
    assertFails(ErrorCode.INVALID, false, () -> local().timeout(Duration.ZERO));
    assertFails(ErrorCode.INVALID, false, () -> local().maxInFlight(0));
  }

  @Test
  void thePublicApiHasNoTypeOfGrpcOrProtobuf() throws IOException, URISyntaxException, ClassNotFoundException {
    List<String> files;
    try (Stream<Path> all = Files.list(Path.of(Keyspace.class.getResource("Keyspace.class").toURI()).getParent())) {
      files = all.map(file -> file.getFileName().toString()).filter(name -> name.endsWith(".class")).toList();
    }
    for (String file : files) {
      Class<?> type = Class.forName("dev.kaiso." + file.replace(".class", ""));
      if (Modifier.isPublic(type.getModifiers())) {
        Stream.<Member[]>of(type.getConstructors(), type.getMethods(), type.getFields()).flatMap(Stream::of)
            .map(member -> member instanceof Executable code ? code.toGenericString() : member.toString())
            .forEach(text -> assertFalse(text.matches(".*(io\\.grpc|com\\.google|dev\\.kaiso\\.proto).*"), text));
      }
    }
  }

  private CompletableFuture<byte[]> blockInStage(KaisoClient.Builder builder) {
    CompletableFuture<Void> chained = new CompletableFuture<>();
    ScriptedAgent agent = start(call -> chained.thenApply(done -> Replies.success(call)).join());
    Keyspace keyspace = open(builder.endpoints(agent.endpoint())).keyspace("");
    CompletableFuture<byte[]> stage =
        keyspace.async().put(KEY, KEY).thenApply(version -> keyspace.get(KEY).orElseThrow().value());
    chained.complete(null);
    return stage;
  }

  private static List<Thread> ownThreads() {
    return Thread.getAllStackTraces().keySet().stream().filter(thread -> thread.getName().startsWith("kaiso")).toList();
  }

  private static KaisoClient.Builder local() {
    return KaisoClient.builder().endpoints("127.0.0.1:7400");
  }

  private static void assertRefused(String words, KaisoClient.Builder builder) {
    String message = assertFails(ErrorCode.INVALID, false, builder::build).getMessage();
    assertTrue(message.contains(words) && !message.contains("s3cret"), message);
  }
}
