package dev.kaiso;

import com.google.protobuf.ByteString;
import dev.kaiso.proto.v1.Call.RequestCase;
import dev.kaiso.proto.v1.IngestRequest;
import dev.kaiso.proto.v1.IngestResponse;

/** Stores a chunk. That takes further steps if its shard has split, or a quota lets only a part through. */
final class Ingest extends Operation<LoadTotals> {
  private final IngestRequest whole;
  private final Request first;
  private final int hashBytes;
  private LoadTotals totals = LoadTotals.NONE;

  Ingest(IngestRequest whole, int hashBytes) {
    super(RequestCase.INGEST);
    this.whole = whole;
    this.hashBytes = hashBytes;
    first = Request.chunk(whole);
  }

  @Override
  long bytes() {
    return first.body().length;
  }

  @Override
  void begin() {
    step(first, whole.getRecords());
  }

  private void step(Request request, ByteString records) {
    launch(Call.of(this, request, reply -> stepDone(reply.getIngest(), records), this::fail));
  }

  private void stepDone(IngestResponse response, ByteString records) {
    Chunk.Cut last = new Chunk.Cut(ByteString.EMPTY, 0, records);
    int taken = 0;
    long bytes = 0;
    for (; taken < response.getTaken() && !last.rest().isEmpty(); taken++) {
      last = Chunk.cut(last.rest());
      bytes += last.bytes();
    }
    if (taken == 0 || taken != response.getTaken()) {
      fail(Failure.MALFORMED_REPLY);
      return;
    }
    long stored = taken - response.getPresent();
    bytes -= response.getPresentBytes() + stored * hashBytes;
    totals = totals.plus(new LoadTotals(stored, bytes, response.getPresent()));
    if (last.rest().isEmpty()) {
      succeed(totals);
      return;
    }
    renewDeadline();
    IngestRequest next =
        whole.toBuilder().setStart(RoutingKeys.after(last.routingKey())).setRecords(last.rest()).build();
    step(Request.chunk(next), last.rest());
  }
}
