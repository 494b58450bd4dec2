package dev.kaiso;

import com.google.protobuf.Any;
import com.google.protobuf.InvalidProtocolBufferException;
import dev.kaiso.proto.v1.Error;
import io.grpc.CallOptions;
import io.grpc.ClientCall;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import io.grpc.protobuf.StatusProto;
import java.net.ConnectException;
import java.net.UnknownHostException;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Stream;

/** The connection of one RPC, and the meaning of that RPC's end. */
final class Connection {
  private static final int MAX_CAUSES = 16;

  private final String endpoint;
  private final ManagedChannel channel;
  private final Metadata headers = new Metadata();

  Connection(String endpoint, ManagedChannel channel, Metadata headers) {
    this.endpoint = endpoint;
    this.channel = channel;
    this.headers.merge(headers);
  }

  /** The listener runs on the I/O thread, in tasks of its own. */
  <Q, R> ClientCall<Q, R> start(MethodDescriptor<Q, R> method, ClientCall.Listener<R> listener) {
    ClientCall<Q, R> rpc = channel.newCall(method, CallOptions.DEFAULT);
    rpc.start(listener, headers);
    rpc.request(Integer.MAX_VALUE); // The calls in flight bound the replies.
    return rpc;
  }

  void close() {
    channel.shutdownNow();
  }

  /** Returns what the agent itself said, if it ended the RPC. */
  static Optional<Error> errorIn(Status status, Metadata trailers) {
    try {
      for (Any detail : StatusProto.fromStatusAndTrailers(status, trailers).getDetailsList()) {
        if (detail.is(Error.class)) {
          return Optional.of(detail.unpack(Error.class));
        }
      }
      return Optional.empty();
    } catch (InvalidProtocolBufferException | IllegalArgumentException e) {
      return Optional.empty(); // The status alone must do.
    }
  }

  /** What was sent may have been applied, unless the agent says otherwise, as it does at shutdown. */
  Failure explain(Status status, Metadata trailers) {
    Optional<Error> error = errorIn(status, trailers);
    if (error.isPresent()) {
      return Failure.of(error.get());
    }
    String refusal = endpoint + " refused the client: " + status.getDescription();
    Failure failure = switch (status.getCode()) {
      case UNAUTHENTICATED -> Failure.of(ErrorCode.UNAUTHENTICATED, refusal);
      case PERMISSION_DENIED -> Failure.of(ErrorCode.PERMISSION_DENIED, refusal);
      case INVALID_ARGUMENT -> Failure.of(ErrorCode.INVALID, refusal);
      case UNIMPLEMENTED ->
          Failure.of(ErrorCode.UNSUPPORTED, endpoint + " is not a Kaiso agent: " + status.getDescription());
      default -> explainTransport(status);
    };
    return failure.withOutcome(true);
  }

  private Failure explainTransport(Status status) {
    List<Throwable> causes =
        Stream.iterate(status.getCause(), Objects::nonNull, Throwable::getCause).limit(MAX_CAUSES).toList();
    Optional<String> fault = CertificateFaults.describe(endpoint, causes);
    if (fault.isPresent()) {
      return Failure.of(ErrorCode.CERTIFICATE, fault.get());
    }
    Throwable root = causes.isEmpty() ? null : causes.get(causes.size() - 1);
    String reason = root == null || root.getMessage() == null
        ? Objects.requireNonNullElse(status.getDescription(), "it ended the stream")
        : root.getMessage();
    if (root instanceof ConnectException || root instanceof UnknownHostException) {
      return Failure.unreachable("cannot connect to " + endpoint + ": " + reason.toLowerCase(Locale.ROOT));
    }
    return Failure.unreachable("no answer from " + endpoint + ": " + reason);
  }
}
