package dev.kaiso;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;

import dev.kaiso.proto.v1.Call;
import dev.kaiso.proto.v1.Reply;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.function.BooleanSupplier;
import java.util.function.Function;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.function.Executable;

/** Gives a test scripted agents and clients, and ends them. */
@Timeout(120)
abstract class ScriptedTest {
  static final byte[] KEY = bytes("a");
  /** For calls that must time out, on a client that is connected already. */
  static final Duration BRIEF = Duration.ofSeconds(1);

  private final Deque<Runnable> cleanUps = new ArrayDeque<>();

  @AfterEach
  void cleanUp() {
    cleanUps.forEach(Runnable::run);
  }

  ScriptedAgent start(Function<Call, Reply.Builder> script) {
    ScriptedAgent agent = new ScriptedAgent(script);
    cleanUps.push(agent::kill);
    return agent;
  }

  KaisoClient open(KaisoClient.Builder builder) {
    KaisoClient client = builder.timeout(Duration.ofMinutes(1)).build();
    cleanUps.push(client::close);
    return client;
  }

  Keyspace connect(ScriptedAgent agent) {
    return open(builderFor(agent)).keyspace("");
  }

  static KaisoClient.Builder builderFor(ScriptedAgent agent) {
    return KaisoClient.builder().endpoints(agent.endpoint());
  }

  /** A script that answers gets, and leaves the other calls to another. */
  static Function<Call, Reply.Builder> getsOr(Function<Call, Reply.Builder> other) {
    return call -> call.hasGet() ? Replies.success(call) : other.apply(call);
  }

  static byte[] bytes(String text) {
    return text.getBytes(UTF_8);
  }

  static void await(BooleanSupplier condition) throws InterruptedException {
    while (!condition.getAsBoolean()) {
      Thread.sleep(5);
    }
  }

  static KaisoException assertFails(ErrorCode code, boolean mayHaveApplied, Executable call) {
    KaisoException e = assertThrows(KaisoException.class, call);
    assertEquals(code + " " + mayHaveApplied, e.code() + " " + e.mayHaveApplied(), e::getMessage);
    return e;
  }

  static KaisoException assertFails(ErrorCode code, boolean mayHaveApplied, CompletableFuture<?> future) {
    return assertFails(code, mayHaveApplied, () -> {
      throw assertInstanceOf(KaisoException.class, assertThrows(ExecutionException.class, future::get).getCause());
    });
  }
}
