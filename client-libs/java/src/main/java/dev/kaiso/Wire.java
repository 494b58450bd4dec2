package dev.kaiso;

import com.google.protobuf.CodedOutputStream;
import com.google.protobuf.WireFormat;
import dev.kaiso.proto.v1.Call;
import dev.kaiso.proto.v1.GetRequest;
import dev.kaiso.proto.v1.GetRoutesRequest;
import dev.kaiso.proto.v1.GetRoutesResponse;
import dev.kaiso.proto.v1.PackRequest;
import dev.kaiso.proto.v1.PackResponse;
import dev.kaiso.proto.v1.PutRequest;
import dev.kaiso.proto.v1.Reply;
import dev.kaiso.proto.v1.Route;
import dev.kaiso.proto.v1.WriteId;
import io.grpc.KnownLength;
import io.grpc.MethodDescriptor;
import io.grpc.MethodDescriptor.MethodType;
import io.grpc.protobuf.ProtoUtils;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.TimeUnit;

/**
 * The two RPCs that the client makes. A request is encoded once, on its caller's thread. Every kind has its keyspace,
 * route and write ID under the same field numbers, and Protobuf merges what is appended, so an attempt just adds them.
 */
final class Wire {
  static final MethodDescriptor<GetRoutesRequest, GetRoutesResponse> GET_ROUTES = MethodDescriptor
      .newBuilder(ProtoUtils.marshaller(GetRoutesRequest.getDefaultInstance()),
          ProtoUtils.marshaller(GetRoutesResponse.getDefaultInstance()))
      .setType(MethodType.UNARY).setFullMethodName("kaiso.v1.RouteService/GetRoutes").build();

  /** Sends what {@link #pack} returns. */
  static final MethodDescriptor<byte[], PackResponse> PACK = MethodDescriptor
      .newBuilder(new Encoded(), ProtoUtils.marshaller(PackResponse.getDefaultInstance()))
      .setType(MethodType.BIDI_STREAMING).setFullMethodName("kaiso.v1.KeyValueService/Pack").build();

  private Wire() {}

  static com.google.protobuf.Duration duration(Duration duration) {
    // In Protobuf the nanoseconds take the sign of the seconds.
    Duration size = duration.abs();
    int sign = duration.isNegative() ? -1 : 1;
    return com.google.protobuf.Duration.newBuilder()
        .setSeconds(sign * size.getSeconds()).setNanos(sign * size.getNano()).build();
  }

  static byte[] requestSuffix(String keyspace, Route route) {
    return GetRequest.newBuilder().setKeyspace(keyspace).setRoute(route).build().toByteArray();
  }

  /** A response has the field number of its request. */
  static Call.RequestCase kindOf(Reply reply) {
    return Call.RequestCase.forNumber(reply.getResponseCase().getNumber());
  }

  /** Encodes a PackRequest. */
  static byte[] pack(List<Envelope> calls, int packedBytes) {
    byte[] pack = new byte[packedBytes];
    CodedOutputStream out = CodedOutputStream.newInstance(pack);
    try {
      for (Envelope call : calls) {
        call.writeTo(out);
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return pack;
  }

  /** One call of a pack. Its write ID is null in a read, and its trace parent unless it is sampled. */
  record Envelope(long id, int timeoutMillis, byte[] traceParent, Request request, byte[] suffix, WriteId writeId) {
    static Envelope of(long id, long nanosLeft, byte[] traceParent, Request request, byte[] suffix, WriteId writeId) {
      // Rounded up, so that the agent does not give up before the caller.
      long millis = Math.min(TimeUnit.NANOSECONDS.toMillis(Math.max(nanosLeft, 0)) + 1, Integer.MAX_VALUE);
      return new Envelope(id, (int) millis, traceParent, request, suffix, writeId);
    }

    int packedBytes() {
      return fieldBytes(PackRequest.CALLS_FIELD_NUMBER, callBytes());
    }

    private int callBytes() {
      return CodedOutputStream.computeUInt64Size(Call.ID_FIELD_NUMBER, id)
          + CodedOutputStream.computeUInt32Size(Call.TIMEOUT_MS_FIELD_NUMBER, timeoutMillis)
          + (traceParent == null ? 0 : fieldBytes(Call.TRACE_PARENT_FIELD_NUMBER, traceParent.length))
          + fieldBytes(request.kind().getNumber(), requestBytes());
    }

    private int requestBytes() {
      return request.body().length + suffix.length
          + (writeId == null ? 0 : CodedOutputStream.computeMessageSize(PutRequest.WRITE_ID_FIELD_NUMBER, writeId));
    }

    private void writeTo(CodedOutputStream out) throws IOException {
      out.writeTag(PackRequest.CALLS_FIELD_NUMBER, WireFormat.WIRETYPE_LENGTH_DELIMITED);
      out.writeUInt32NoTag(callBytes());
      out.writeUInt64(Call.ID_FIELD_NUMBER, id);
      out.writeUInt32(Call.TIMEOUT_MS_FIELD_NUMBER, timeoutMillis);
      if (traceParent != null) {
        out.writeByteArray(Call.TRACE_PARENT_FIELD_NUMBER, traceParent);
      }
      out.writeTag(request.kind().getNumber(), WireFormat.WIRETYPE_LENGTH_DELIMITED);
      out.writeUInt32NoTag(requestBytes());
      out.writeRawBytes(request.body());
      out.writeRawBytes(suffix);
      if (writeId != null) {
        out.writeMessage(PutRequest.WRITE_ID_FIELD_NUMBER, writeId);
      }
    }

    private static int fieldBytes(int field, int contentBytes) {
      return CodedOutputStream.computeUInt32Size(field, contentBytes) + contentBytes;
    }
  }

  /** Passes encoded messages through gRPC. */
  private static final class Encoded implements MethodDescriptor.Marshaller<byte[]> {
    @Override
    public InputStream stream(byte[] message) {
      return new SizedStream(message);
    }

    @Override
    public byte[] parse(InputStream stream) {
      try {
        return stream.readAllBytes();
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }
  }

  /** Spares gRPC a copy, which it makes to learn a message's length. */
  private static final class SizedStream extends ByteArrayInputStream implements KnownLength {
    SizedStream(byte[] bytes) {
      super(bytes);
    }
  }
}
