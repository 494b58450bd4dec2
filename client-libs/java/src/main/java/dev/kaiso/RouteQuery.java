package dev.kaiso;

import dev.kaiso.proto.v1.GetRoutesRequest;
import dev.kaiso.proto.v1.GetRoutesResponse;
import io.grpc.ClientCall;
import io.grpc.Metadata;
import io.grpc.Status;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.function.BiConsumer;

/** One request for routes, on a connection of its own. */
final class RouteQuery extends ClientCall.Listener<GetRoutesResponse> {
  // The three seconds that an agent has are counted in ticks of the I/O thread. A JVM that has just started keeps that
  // thread loading classes, and this time must not count as the agent's silence.
  private static final int PATIENCE_TICKS = 30;
  private static final long TICK_NANOS = TimeUnit.MILLISECONDS.toNanos(100);

  private final Engine engine;
  private final Agent agent;
  private final Connection connection;
  private final BiConsumer<GetRoutesResponse, Failure> onEnd;
  private final ClientCall<GetRoutesRequest, GetRoutesResponse> rpc;
  private Future<?> timer;
  private GetRoutesResponse routes;

  private RouteQuery(Engine engine, Agent agent, String keyspace, BiConsumer<GetRoutesResponse, Failure> onEnd) {
    this.engine = engine;
    this.agent = agent;
    this.onEnd = onEnd;
    connection = engine.connect(agent.endpoint());
    rpc = connection.start(Wire.GET_ROUTES, this);
    rpc.sendMessage(GetRoutesRequest.newBuilder().setKeyspace(keyspace).build());
    rpc.halfClose();
  }

  /** Gives {@code onEnd} either the routes or a failure, after it has returned. */
  static void ask(Engine engine, Agent agent, String keyspace, BiConsumer<GetRoutesResponse, Failure> onEnd) {
    try {
      new RouteQuery(engine, agent, keyspace, onEnd).countDown(PATIENCE_TICKS);
    } catch (KaisoException e) {
      engine.post(() -> onEnd.accept(null, e.failure()));
    }
  }

  @Override
  public void onMessage(GetRoutesResponse message) {
    routes = message;
  }

  @Override
  public void onClose(Status status, Metadata trailers) {
    timer.cancel(false);
    connection.close();
    if (routes != null || Connection.errorIn(status, trailers).isPresent()) {
      agent.trust();
    } else {
      agent.suspect();
    }
    onEnd.accept(routes, routes == null ? connection.explain(status, trailers) : null);
  }

  private void countDown(int ticksLeft) {
    if (ticksLeft == 0) {
      rpc.cancel("it was silent for 3 seconds", null);
    } else {
      timer = engine.after(TICK_NANOS, () -> countDown(ticksLeft - 1));
    }
  }
}
