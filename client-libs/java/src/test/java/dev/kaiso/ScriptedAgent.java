package dev.kaiso;

import com.google.protobuf.Any;
import com.google.protobuf.ByteString;
import dev.kaiso.proto.v1.Call;
import dev.kaiso.proto.v1.Error;
import dev.kaiso.proto.v1.GetRoutesRequest;
import dev.kaiso.proto.v1.GetRoutesResponse;
import dev.kaiso.proto.v1.PackRequest;
import dev.kaiso.proto.v1.PackResponse;
import dev.kaiso.proto.v1.Reply;
import dev.kaiso.proto.v1.ShardRoute;
import io.grpc.Metadata;
import io.grpc.Server;
import io.grpc.ServerCall;
import io.grpc.ServerServiceDefinition;
import io.grpc.Status;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.protobuf.ProtoUtils;
import io.grpc.protobuf.StatusProto;
import io.grpc.stub.ServerCalls;
import io.grpc.stub.StreamObserver;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Function;

/** A server on loopback that gives the answers which a healthy agent cannot be made to give. */
final class ScriptedAgent {
  private final Server server;
  private final List<Call> calls = new CopyOnWriteArrayList<>();
  /** Returns null to leave a call unanswered. */
  private final Function<Call, Reply.Builder> script;
  /** Is null while it knows no keyspace. */
  private volatile GetRoutesResponse routes;
  private volatile boolean frozen;
  private volatile Metadata headers;

  ScriptedAgent(Function<Call, Reply.Builder> script) {
    this.script = script;
    var pack = Wire.PACK
        .toBuilder(ProtoUtils.marshaller(PackRequest.getDefaultInstance()), Wire.PACK.getResponseMarshaller()).build();
    server = NettyServerBuilder.forAddress(new InetSocketAddress("127.0.0.1", 0))
        .addService(ServerServiceDefinition.builder(pack.getServiceName()).addMethod(pack, this::servePack).build())
        .addService(ServerServiceDefinition.builder(Wire.GET_ROUTES.getServiceName())
            .addMethod(Wire.GET_ROUTES, ServerCalls.asyncUnaryCall(this::serveRoutes)).build())
        .build();
    try {
      server.start();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    routeTo(this);
  }

  String endpoint() {
    return "127.0.0.1:" + server.getPort();
  }

  List<Call> calls() {
    return calls;
  }

  /** Returns those of the latest stream. */
  Metadata headers() {
    return headers;
  }

  /** Makes it note calls, but answer nothing. */
  void freeze() {
    frozen = true;
  }

  void kill() {
    server.shutdownNow();
  }

  void forgetKeyspace() {
    routes = null;
  }

  /** Gives each owner a shard. The second shard begins at "m". */
  void routeTo(ScriptedAgent... owners) {
    GetRoutesResponse.Builder answer = routesOf(owners);
    for (int i = 0; i < owners.length; i++) {
      answer.getKeyspaceBuilder().addShardsBuilder().setShardId(i + 1).setEpoch(owners.length)
          .setStart(ByteString.copyFromUtf8(i == 0 ? "" : "m"))
          .setEnd(ByteString.copyFromUtf8(i == owners.length - 1 ? "" : "m")).addReplicaNodeIds(owners[i].endpoint());
    }
    routes = answer.build();
  }

  /** Names one shard, and its leader. */
  void replicate(ScriptedAgent leader, ScriptedAgent... replicas) {
    GetRoutesResponse.Builder answer = routesOf(replicas);
    ShardRoute.Builder shard =
        answer.getKeyspaceBuilder().addShardsBuilder().setShardId(1).setEpoch(1).setLeaderNodeId(leader.endpoint());
    List.of(replicas).forEach(replica -> shard.addReplicaNodeIds(replica.endpoint()));
    routes = answer.build();
  }

  private static GetRoutesResponse.Builder routesOf(ScriptedAgent[] agents) {
    GetRoutesResponse.Builder answer = GetRoutesResponse.newBuilder();
    answer.getKeyspaceBuilder().setName("default").setId(1);
    for (ScriptedAgent agent : agents) {
      answer.addNodesBuilder().setNodeId(agent.endpoint()).setEndpoint(agent.endpoint());
    }
    return answer;
  }

  private void serveRoutes(GetRoutesRequest request, StreamObserver<GetRoutesResponse> out) {
    GetRoutesResponse known = routes;
    if (known == null) {
      Error unknown = Replies.refusal("UNKNOWN_KEYSPACE", "NEVER").getError();
      out.onError(StatusProto.toStatusException(com.google.rpc.Status.newBuilder()
          .setCode(Status.Code.NOT_FOUND.value()).addDetails(Any.pack(unknown)).build()));
    } else if (!frozen) {
      out.onNext(known);
      out.onCompleted();
    }
  }

  private ServerCall.Listener<PackRequest> servePack(ServerCall<PackRequest, PackResponse> stream, Metadata given) {
    headers = given;
    stream.sendHeaders(new Metadata());
    stream.request(Integer.MAX_VALUE);
    return new ServerCall.Listener<>() {
      @Override
      public void onMessage(PackRequest pack) {
        for (Call call : pack.getCallsList()) {
          calls.add(call);
          Reply.Builder reply = frozen ? null : script.apply(call);
          if (reply != null) {
            stream.sendMessage(PackResponse.newBuilder().addReplies(reply.setId(call.getId())).build());
          }
        }
      }
    };
  }
}
