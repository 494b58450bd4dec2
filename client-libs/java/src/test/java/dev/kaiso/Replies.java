package dev.kaiso;

import com.google.protobuf.ByteString;
import dev.kaiso.proto.v1.Call;
import dev.kaiso.proto.v1.Outcome;
import dev.kaiso.proto.v1.Reply;
import dev.kaiso.proto.v1.Retry;

/** Scripts for a {@link ScriptedAgent}. */
final class Replies {
  private Replies() {}

  static Reply.Builder silence(Call call) {
    return null;
  }

  /** Accepts a put, and gives each key of a read as its value. */
  static Reply.Builder success(Call call) {
    Reply.Builder reply = Reply.newBuilder();
    if (call.hasPut()) {
      reply.getPutBuilder().setVersion(1);
    } else if (call.hasGet()) {
      reply.getGetBuilder().getEntryBuilder().setValue(call.getGet().getKey());
    }
    for (ByteString key : call.getMultiGet().getKeysList()) {
      reply.getMultiGetBuilder().addResultsBuilder().getEntryBuilder().setValue(key);
    }
    return reply;
  }

  /** Takes the names of a code and of a kind of retry, without their prefixes. */
  static Reply.Builder refusal(String code, String retry) {
    Reply.Builder reply = Reply.newBuilder();
    reply.getErrorBuilder().setCode(dev.kaiso.proto.v1.ErrorCode.valueOf("ERROR_CODE_" + code))
        .setRetry(Retry.valueOf("RETRY_" + retry)).setOutcome(Outcome.OUTCOME_NOT_APPLIED).setMessage("scripted");
    return reply;
  }
}
