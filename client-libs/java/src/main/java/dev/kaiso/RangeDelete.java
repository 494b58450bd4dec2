package dev.kaiso;

import dev.kaiso.proto.v1.Call.RequestCase;
import dev.kaiso.proto.v1.DeleteRangeRequest;
import dev.kaiso.proto.v1.KeyRange;
import dev.kaiso.proto.v1.Reply;
import dev.kaiso.proto.v1.Resume;

/** Deletes a range, one step after another. */
final class RangeDelete extends Operation<Void> {
  private final DeleteRangeRequest first;

  private RangeDelete(DeleteRangeRequest.Builder first) {
    super(RequestCase.DELETE_RANGE);
    this.first = first.build();
  }

  static RangeDelete of(Range range) {
    KeyRange keys = range.checked();
    if (keys.equals(KeyRange.getDefaultInstance())) {
      throw KaisoException.invalid("the range has no bound: use deleteAll to delete every key");
    }
    return new RangeDelete(DeleteRangeRequest.newBuilder().setRange(keys));
  }

  static RangeDelete all() {
    return new RangeDelete(DeleteRangeRequest.newBuilder().setAllKeys(true));
  }

  @Override
  long bytes() {
    return first.getSerializedSize();
  }

  @Override
  void begin() {
    Request request = Request.write(RequestCase.DELETE_RANGE, first, Position.ofRange(first.getRange()));
    launch(Call.of(this, request, this::stepDone, this::fail));
  }

  private void stepDone(Reply reply) {
    if (!reply.getDeleteRange().hasResume()) {
      succeed(null);
      return;
    }
    Resume resume = reply.getDeleteRange().getResume();
    DeleteRangeRequest next = first.toBuilder().setResumeToken(resume.getToken()).build();
    Position position = Position.ofRoutingKey(resume.getRoutingKey(), false);
    Request request = Request.write(RequestCase.DELETE_RANGE, next, position);
    renewDeadline();
    launch(Call.of(this, request, this::stepDone, failure -> fail(failure.withOutcome(true))));
  }
}
