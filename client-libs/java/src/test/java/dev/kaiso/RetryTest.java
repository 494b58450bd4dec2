package dev.kaiso;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.protobuf.ByteString;
import dev.kaiso.proto.v1.Outcome;
import dev.kaiso.proto.v1.Reply;
import dev.kaiso.proto.v1.WriteId;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class RetryTest extends ScriptedTest {
  @Test
  void followsARedirectAndRemembersIt() {
    ScriptedAgent leader = start(Replies::success);
    ScriptedAgent follower = start(call -> {
      Reply.Builder reply = Replies.refusal("NOT_LEADER", "AFTER_NEW_ROUTES");
      reply.getErrorBuilder().setLeaderEndpoint(leader.endpoint());
      return reply;
    });
    Keyspace keyspace = connect(follower);
    keyspace.put(KEY, KEY);
    keyspace.put(KEY, KEY);
    assertEquals(List.of(1, 2), List.of(follower.calls().size(), leader.calls().size()));
    assertFalse(leader.calls().get(0).getPut().getWriteId().hasResentAfter());
  }

  @Test
  void doubtOutlastsALaterRefusal() {
    AtomicInteger attempts = new AtomicInteger();
    ScriptedAgent agent = start(call -> {
      if (attempts.incrementAndGet() > 1) {
        return Replies.refusal("CONDITION_FAILED", "NEVER");
      }
      Reply.Builder reply = Replies.refusal("UNAVAILABLE", "AFTER_BACKOFF");
      reply.getErrorBuilder().setOutcome(Outcome.OUTCOME_MAY_HAVE_APPLIED);
      return reply;
    });
    assertFails(ErrorCode.CONDITION_FAILED, true, () -> connect(agent).put(KEY, KEY));
    assertResent(agent.calls().get(0).getPut().getWriteId(), agent.calls().get(1).getPut().getWriteId());
  }

  @Test
  void aWriteLeavesAFrozenLeaderWithItsId() throws InterruptedException {
    ScriptedAgent frozen = start(Replies::success);
    ScriptedAgent successor = start(Replies::success);
    Stream.of(frozen, successor).forEach(agent -> agent.replicate(frozen, frozen, successor));
    Keyspace keyspace = connect(frozen);
    keyspace.get(KEY);
    frozen.freeze();
    CompletableFuture<Long> put = keyspace.async().put(KEY, KEY);
    await(() -> frozen.calls().size() == 2);
    successor.replicate(successor, frozen, successor);
    put.join();
    assertResent(frozen.calls().get(1).getPut().getWriteId(), successor.calls().get(0).getPut().getWriteId());
  }

  @Test
  void staleReadsSpreadAndLeaveAFrozenReplica() {
    ScriptedAgent leader = start(Replies::success);
    ScriptedAgent follower = start(Replies::success);
    Stream.of(leader, follower).forEach(agent -> agent.replicate(leader, leader, follower));
    Keyspace stale = connect(leader).withMaxStaleness(Duration.ofSeconds(1));
    while (leader.calls().isEmpty() || follower.calls().isEmpty()) {
      stale.get(KEY);
    }
    leader.freeze();
    for (int i = 0; i < 50; i++) {
      assertArrayEquals(KEY, stale.get(KEY).orElseThrow().value());
    }
  }

  @Test
  void aTimeoutKeepsTheCauseThatWasRetried() {
    ScriptedAgent agent = start(getsOr(call -> Replies.refusal("NO_SPACE", "AFTER_BACKOFF")));
    Keyspace keyspace = connect(agent);
    keyspace.get(KEY);
    ScanOptions all = ScanOptions.defaults();
    KaisoException e =
        assertFails(ErrorCode.NO_SPACE, false, () -> keyspace.withTimeout(BRIEF).scanPage(Range.all(), all));
    assertTrue(e.timedOut());
    assertTrue(agent.calls().size() < 20, "it must back off");
  }

  @Test
  void anOverloadedShardGetsFewCallsUntilItRecovers() throws InterruptedException {
    AtomicBoolean overloaded = new AtomicBoolean(true);
    ScriptedAgent agent = start(getsOr(call -> {
      Reply.Builder reply = Replies.refusal("OVERLOADED", "AFTER_BACKOFF");
      reply.getErrorBuilder().getRetryAfterBuilder().setNanos(50_000_000);
      return overloaded.get() ? reply : Replies.success(call);
    }));
    AsyncKeyspace keyspace = connect(agent).async();
    keyspace.put(KEY, KEY);
    await(() -> agent.calls().size() >= 2);
    int before = agent.calls().size();
    long start = System.nanoTime();
    List<CompletableFuture<Long>> flood = Stream.generate(() -> keyspace.put(KEY, KEY)).limit(1000).toList();
    keyspace.get(KEY).join(); // Reads are not held back.
    await(() -> agent.calls().size() >= before + 4);
    int sent = agent.calls().size() - before;
    assertTrue(sent <= 4 + (System.nanoTime() - start) / 50_000_000, sent + " calls were sent");
    overloaded.set(false);
    flood.forEach(CompletableFuture::join);
  }

  @Test
  void multiGetRegroupsAfterASplitAndOutlivesAFailedShard() {
    ScriptedAgent low = start(Replies::success);
    ScriptedAgent high = start(call -> Replies.refusal("CORRUPT", "NEVER"));
    AtomicReference<ScriptedAgent> parent = new AtomicReference<>();
    parent.set(start(call -> {
      parent.get().routeTo(low, high);
      return Replies.refusal("WRONG_SHARD", "AFTER_NEW_ROUTES");
    }));
    List<KeyResult> results = connect(parent.get()).multiGet(List.of(bytes("b"), bytes("z"), KEY));
    assertArrayEquals(bytes("b"), results.get(0).entry().orElseThrow().value());
    assertFails(ErrorCode.CORRUPT, false, results.get(1)::entry);
    assertArrayEquals(KEY, results.get(2).entry().orElseThrow().value());
  }

  @Test
  void aRangeDeleteThatFailsPartWayMayHaveApplied() {
    ScriptedAgent low = start(call -> {
      Reply.Builder reply = Reply.newBuilder();
      reply.getDeleteRangeBuilder().getResumeBuilder().setRoutingKey(ByteString.copyFromUtf8("m"));
      return reply;
    });
    low.routeTo(low, start(call -> Replies.refusal("CORRUPT", "NEVER")));
    assertFails(ErrorCode.CORRUPT, true, connect(low)::deleteAll);
  }

  @Test
  void aKeyspaceIsDeletedAndComesBack() {
    AtomicBoolean deleted = new AtomicBoolean();
    ScriptedAgent agent =
        start(call -> deleted.get() ? Replies.refusal("WRONG_SHARD", "AFTER_NEW_ROUTES") : Replies.success(call));
    Keyspace keyspace = connect(agent);
    keyspace.get(KEY);
    deleted.set(true);
    agent.forgetKeyspace();
    assertFalse(assertFails(ErrorCode.UNKNOWN_KEYSPACE, false, () -> keyspace.put(KEY, KEY)).timedOut());
    deleted.set(false);
    agent.routeTo(agent);
    keyspace.get(KEY);
  }

  @Test
  void aSilentEndpointDoesNotHideALiveOne() throws IOException {
    try (ServerSocket silent = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) {
      String live = start(Replies::success).endpoint();
      open(KaisoClient.builder().endpoints("127.0.0.1:" + silent.getLocalPort(), live)).keyspace("").get(KEY);
    }
  }

  private static void assertResent(WriteId first, WriteId second) {
    assertTrue(!first.hasResentAfter() && second.hasResentAfter());
    assertEquals(first, second.toBuilder().clearResentAfter().build());
  }
}
