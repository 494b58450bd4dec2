package dev.kaiso;

import com.google.protobuf.ByteString;
import com.google.protobuf.Duration;
import dev.kaiso.proto.v1.Call.RequestCase;
import dev.kaiso.proto.v1.MultiGetRequest;
import dev.kaiso.proto.v1.Reply;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/** Reads keys from all of their shards at once. */
final class MultiGet extends Operation<List<KeyResult>> {
  private final List<ByteString> keys;
  private final Duration maxStaleness;
  private final long keyBytes;
  private final KeyResult[] results;
  private int unsettled;
  /** Says that routes were found, after which a failure concerns single keys. */
  private boolean routed;
  private Failure firstOfKeys;

  MultiGet(List<byte[]> keys, Duration maxStaleness) {
    super(RequestCase.MULTI_GET);
    this.keys = keys.stream().map(ByteString::copyFrom).toList();
    this.maxStaleness = maxStaleness;
    for (int i = 0; i < this.keys.size(); i++) {
      try {
        Limits.checkKey(this.keys.get(i));
      } catch (KaisoException e) {
        throw e.at(i);
      }
    }
    keyBytes = this.keys.stream().mapToLong(ByteString::size).sum();
    Limits.checkBatch(this.keys.size(), keyBytes);
    results = new KeyResult[this.keys.size()];
    unsettled = results.length;
  }

  @Override
  long bytes() {
    return keyBytes;
  }

  @Override
  void begin() {
    if (keys.isEmpty()) {
      succeed(List.of());
    } else {
      launch(new Part(IntStream.range(0, keys.size()).boxed().toList()));
    }
  }

  @Override
  Failure reportedFailure() {
    return failure() == null ? firstOfKeys : failure();
  }

  private void settle(int index, Entry entry, Failure failure) {
    if (firstOfKeys == null) {
      firstOfKeys = failure;
    }
    results[index] = new KeyResult(entry, failure);
    if (--unsettled == 0) {
      succeed(List.of(results));
    }
  }

  /** The call for some of the keys. It groups them anew for each attempt, since their shard may have split. */
  private final class Part extends Call {
    private List<Integer> indexes;

    Part(List<Integer> indexes) {
      super(MultiGet.this);
      this.indexes = indexes;
    }

    @Override
    Request prepare(RouteTable table) {
      routed = true;
      Map<Shard, List<Integer>> byShard = new HashMap<>();
      for (int index : indexes) {
        byShard.computeIfAbsent(table.shardAt(Position.ofKey(keys.get(index))), shard -> new ArrayList<>()).add(index);
      }
      Position first = Position.ofKey(keys.get(indexes.get(0)));
      indexes = byShard.remove(table.shardAt(first));
      byShard.values().forEach(others -> launch(new Part(others)));

      MultiGetRequest.Builder request = MultiGetRequest.newBuilder();
      indexes.forEach(index -> request.addKeys(keys.get(index)));
      if (maxStaleness != null) {
        request.setMaxStaleness(maxStaleness);
      }
      return Request.read(RequestCase.MULTI_GET, request.build(), first, maxStaleness != null);
    }

    @Override
    void replied(Reply reply) {
      if (reply.getMultiGet().getResultsCount() != indexes.size()) {
        retry(Failure.MALFORMED_REPLY);
        return;
      }
      List<Integer> unfinished = new ArrayList<>();
      Failure toRetry = null;
      for (int n = 0; n < indexes.size(); n++) {
        int index = indexes.get(n);
        var result = reply.getMultiGet().getResults(n);
        Failure failure = result.hasError() ? Failure.of(result.getError()).withOutcome(false) : null;
        if (failure != null && failure.retryable()) {
          unfinished.add(index);
          toRetry = failure;
        } else {
          Entry entry = result.hasEntry() ? new Entry(keys.get(index).toByteArray(), result.getEntry()) : null;
          settle(index, entry, failure);
        }
      }
      indexes = unfinished;
      if (toRetry == null) {
        end();
      } else {
        retry(toRetry);
      }
    }

    @Override
    void failed(Failure failure) {
      if (routed && failure.code() != ErrorCode.CANCELLED) {
        indexes.forEach(index -> settle(index, null, failure));
      } else {
        fail(failure);
      }
    }
  }
}
