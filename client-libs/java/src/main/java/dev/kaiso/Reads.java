package dev.kaiso;

import com.google.protobuf.ByteString;
import com.google.protobuf.Duration;
import com.google.protobuf.InvalidProtocolBufferException;
import dev.kaiso.proto.v1.Call.RequestCase;
import dev.kaiso.proto.v1.GetRequest;
import dev.kaiso.proto.v1.KeyRange;
import dev.kaiso.proto.v1.Resume;
import dev.kaiso.proto.v1.ScanRequest;
import dev.kaiso.proto.v1.ScanResponse;
import java.util.List;
import java.util.Optional;

/** Checks reads, and makes their operations. A null staleness makes a read linearizable. */
final class Reads {
  /** The first byte of a cursor, in every SDK. An encoded Resume follows. */
  private static final ByteString CURSOR_FORMAT = ByteString.copyFrom(new byte[] {1});

  private Reads() {}

  static Operation<Optional<Entry>> get(byte[] key, Duration maxStaleness) {
    ByteString copy = ByteString.copyFrom(key);
    Limits.checkKey(copy);
    GetRequest.Builder get = GetRequest.newBuilder().setKey(copy);
    if (maxStaleness != null) {
      get.setMaxStaleness(maxStaleness);
    }
    Request request = Request.read(RequestCase.GET, get.build(), Position.ofKey(copy), maxStaleness != null);
    return Operation.of(request, reply -> reply.getGet().hasEntry()
        ? Optional.of(new Entry(copy.toByteArray(), reply.getGet().getEntry()))
        : Optional.empty());
  }

  static Operation<Page> page(Range range, ScanOptions options, Duration maxStaleness) {
    ScanRequest.Builder scan = options.checked().setRange(range.checked());
    if (maxStaleness != null) {
      scan.setMaxStaleness(maxStaleness);
    }
    Position position = Position.ofScan(scan.build());
    if (!options.cursor().isEmpty()) {
      Resume resume = parseCursor(options.cursor());
      scan.setResumeToken(resume.getToken());
      position = Position.ofRoutingKey(resume.getRoutingKey(), scan.getReverse());
    }
    Request request = Request.read(RequestCase.SCAN, scan.build(), position, maxStaleness != null);
    return Operation.of(request, reply -> pageOf(reply.getScan()));
  }

  static Operation<Layout> layout(Range range) {
    KeyRange keys = range.checked();
    return new RouteRead<>(routes -> routes.layout(keys));
  }

  private static Page pageOf(ScanResponse response) {
    List<Entry> entries =
        response.getEntriesList().stream().map(entry -> new Entry(entry.getKey().toByteArray(), entry)).toList();
    return new Page(
        entries, response.hasResume() ? CURSOR_FORMAT.concat(response.getResume().toByteString()).toByteArray() : null);
  }

  private static Resume parseCursor(ByteString cursor) {
    Resume resume;
    try {
      resume = Resume.parseFrom(cursor.substring(1));
    } catch (InvalidProtocolBufferException e) {
      resume = Resume.getDefaultInstance();
    }
    if (!cursor.startsWith(CURSOR_FORMAT) || resume.getToken().isEmpty()) {
      throw KaisoException.invalid("the cursor is damaged, or comes from a newer client");
    }
    return resume;
  }
}
