package dev.kaiso;

import dev.kaiso.proto.v1.PackResponse;
import dev.kaiso.proto.v1.Reply;
import io.grpc.ClientCall;
import io.grpc.Metadata;
import io.grpc.Status;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.Iterator;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;

/** Queues calls for one packed stream to an agent, and matches replies to them. */
final class Lane {
  /** The size at which a message takes no further call. */
  private static final int PACK_BYTES = 256 << 10;
  private static final long CONNECT_TIMEOUT_NANOS = TimeUnit.SECONDS.toNanos(20);
  /** Spaces out connections to an agent that is down, however many calls want it. */
  private static final long REDIAL_PAUSE_NANOS = TimeUnit.MILLISECONDS.toNanos(20);

  // A frozen or cut-off agent sends no redirect, so a lane looks at its calls once a tick.
  private static final long TICK_NANOS = TimeUnit.MILLISECONDS.toNanos(100);
  // How long an agent may be silent before it is suspect, and a call waits before it may leave. The latter doubles
  // each time that a call leaves, so that one which takes long everywhere still ends.
  private static final long PATIENCE_TICKS = 3;
  // After so long a silence, the routes are asked for less often.
  private static final int ELECTION_TICKS = 50;
  private static final int SLOW_POLL_TICKS = 10;

  private final Engine engine;
  private final Agent agent;
  private final int maxInFlight;
  private final Set<Ticket> unsent = new LinkedHashSet<>();
  private final Map<Long, Ticket> inFlight = new HashMap<>();
  private long lastId;
  /** Is null until a call needs one, and again once it has broken. */
  private PackStream stream;
  private boolean flushPosted;

  private boolean ticking;
  private long ticks;
  private int silentTicks;
  private long heardAtLastTick;

  Lane(Engine engine, Agent agent, int maxInFlight) {
    this.engine = engine;
    this.agent = agent;
    this.maxInFlight = maxInFlight;
  }

  /** Queues an attempt, which ends with the call's {@code answer} or {@code refuse} unless it is withdrawn. */
  Ticket add(Call call) {
    Ticket ticket = new Ticket(call);
    unsent.add(ticket);
    flushSoon();
    if (!ticking) {
      ticking = true;
      silentTicks = 0;
      heardAtLastTick = agent.heard();
      engine.after(TICK_NANOS, this::tick);
    }
    return ticket;
  }

  /** Flushes behind the tasks that wait for the I/O thread, so that their calls join the message. */
  private void flushSoon() {
    if (!flushPosted && !unsent.isEmpty()) {
      flushPosted = engine.post(this::flush);
    }
  }

  private void flush() {
    flushPosted = false;
    if (stream == null && !unsent.isEmpty()) {
      try {
        stream = new PackStream(engine.connect(agent.endpoint()));
      } catch (KaisoException e) {
        failAll(e.failure());
      }
    }
    while (!unsent.isEmpty() && inFlight.size() < maxInFlight && stream != null && stream.rpc.isReady()) {
      stream.rpc.sendMessage(takePack());
    }
  }

  private byte[] takePack() {
    List<Wire.Envelope> calls = new ArrayList<>();
    int room = Math.min(maxInFlight - inFlight.size(), Limits.PACK_CALLS);
    int bytes = 0;
    long now = System.nanoTime();
    for (Iterator<Ticket> queue = unsent.iterator(); queue.hasNext() && calls.size() < room && bytes < PACK_BYTES;) {
      Ticket ticket = queue.next();
      queue.remove();
      inFlight.put(ticket.id, ticket);
      Wire.Envelope envelope = ticket.call.seal(ticket.id, now);
      calls.add(envelope);
      bytes += envelope.packedBytes();
    }
    return Wire.pack(calls, bytes);
  }

  private void failAll(Failure failure) {
    stream = null;
    if (failure.code() != ErrorCode.OVERLOADED) {
      agent.suspect();
    }
    List<Ticket> tickets = new ArrayList<>(inFlight.values());
    tickets.addAll(unsent);
    for (Ticket ticket : tickets) {
      ticket.call.refuse(failure.withOutcome(ticket.withdraw() && failure.mayHaveApplied()));
    }
  }

  private void tick() {
    ticking = !inFlight.isEmpty() || !unsent.isEmpty();
    if (!ticking) {
      return;
    }
    engine.after(TICK_NANOS, this::tick);
    ticks++;
    silentTicks = agent.heard() == heardAtLastTick ? silentTicks + 1 : 0;
    heardAtLastTick = agent.heard();
    boolean silent = silentTicks >= PATIENCE_TICKS;
    List<Ticket> watched = new ArrayList<>(inFlight.values());
    if (silent) {
      agent.suspect();
      watched.addAll(unsent); // While the agent answers, this long queue moves by itself.
    }
    boolean askForRoutes = silent && (silentTicks < ELECTION_TICKS || silentTicks % SLOW_POLL_TICKS == 0);
    for (Ticket ticket : watched) {
      if (ticks - ticket.queuedAtTick >= PATIENCE_TICKS << ticket.call.departures()) {
        ticket.call.reconsider(askForRoutes);
      }
    }
  }

  /** An attempt's place in the lane. */
  final class Ticket {
    private final Call call;
    private final long id = ++lastId;
    private final long queuedAtTick = ticks;

    private Ticket(Call call) {
      this.call = call;
    }

    /** Gives up the attempt, and says whether it had been sent. */
    boolean withdraw() {
      unsent.remove(this);
      flushSoon();
      return inFlight.remove(id) != null;
    }

    boolean isHeldBack() {
      return inFlight.size() >= maxInFlight && unsent.contains(this);
    }
  }

  private final class PackStream extends ClientCall.Listener<PackResponse> {
    private final Connection connection;
    private final ClientCall<byte[], PackResponse> rpc;
    private final Future<?> connectTimeout;
    private boolean connected;

    PackStream(Connection connection) {
      this.connection = connection;
      rpc = connection.start(Wire.PACK, this);
      connectTimeout = engine.after(CONNECT_TIMEOUT_NANOS, () -> rpc.cancel("it was silent for 20 seconds", null));
    }

    @Override
    public void onReady() {
      connected = true;
      connectTimeout.cancel(false);
      flushSoon();
    }

    @Override
    public void onMessage(PackResponse pack) {
      agent.hear();
      for (Reply reply : pack.getRepliesList()) {
        Ticket ticket = inFlight.remove(reply.getId());
        if (ticket != null) {
          ticket.call.answer(reply);
        }
      }
      flushSoon();
    }

    @Override
    public void onClose(Status status, Metadata trailers) {
      connectTimeout.cancel(false);
      connection.close();
      Failure failure = connection.explain(status, trailers);
      if (connected) {
        failAll(failure);
      } else {
        engine.after(REDIAL_PAUSE_NANOS, () -> failAll(failure));
      }
    }
  }
}
