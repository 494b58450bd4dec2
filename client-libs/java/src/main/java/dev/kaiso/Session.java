package dev.kaiso;

import com.google.protobuf.ByteString;
import dev.kaiso.proto.v1.WriteId;
import java.security.SecureRandom;
import java.time.Duration;
import java.util.LinkedHashSet;
import java.util.Set;

/** Numbers a client's writes, so that shards can tell a resend from a new write. */
final class Session {
  private static final int CLIENT_ID_BYTES = 16;

  private final ByteString clientId;
  /** The numbers that may still be sent, in order. */
  private final Set<Long> open = new LinkedHashSet<>();
  private long last;

  Session() {
    byte[] id = new byte[CLIENT_ID_BYTES];
    new SecureRandom().nextBytes(id);
    clientId = ByteString.copyFrom(id);
  }

  long begin() {
    open.add(++last);
    return last;
  }

  WriteId send(long sequence) {
    return WriteId.newBuilder()
        .setClientId(clientId).setSequence(sequence).setLowestUnanswered(open.iterator().next()).build();
  }

  WriteId resend(long sequence, long nanosSinceFirst) {
    return send(sequence).toBuilder().setResentAfter(Wire.duration(Duration.ofNanos(nanosSinceFirst))).build();
  }

  void end(long sequence) {
    open.remove(sequence);
  }
}
