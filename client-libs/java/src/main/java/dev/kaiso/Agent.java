package dev.kaiso;

import java.util.concurrent.TimeUnit;

/** The way to one endpoint. Bulk calls have a connection of their own, so that small ones never queue behind them. */
final class Agent {
  private static final int SMALL_CALLS_PER_BULK = 16;
  /** The least time between two looks at a suspect agent. */
  private static final long PROBE_GAP_NANOS = TimeUnit.MILLISECONDS.toNanos(250);

  private final Engine engine;
  private final String endpoint;
  private final Lane small;
  private final Lane bulk;
  private long heard;
  /** Is set once it is silent or out of reach, and until it answers again. */
  private boolean suspect;
  private boolean probing;

  Agent(Engine engine, String endpoint, int maxInFlight) {
    this.engine = engine;
    this.endpoint = endpoint;
    small = new Lane(engine, this, maxInFlight);
    bulk = new Lane(engine, this, Math.max(1, maxInFlight / SMALL_CALLS_PER_BULK));
  }

  String endpoint() {
    return endpoint;
  }

  Lane laneFor(Request request) {
    return request.isBulk() ? bulk : small;
  }

  /** Counts the messages from it, on both lanes. */
  long heard() {
    return heard;
  }

  void hear() {
    heard++;
    trust();
  }

  void trust() {
    suspect = false;
  }

  void suspect() {
    suspect = true;
  }

  boolean isSuspect() {
    return suspect;
  }

  /**
   * Says whether the agent is worth a call that another could take. If not, it looks in the background whether the
   * agent is back, so that no call has to.
   */
  boolean isResponsive() {
    if (suspect && !probing) {
      probing = true;
      RouteQuery.ask(engine, this, "", (routes, failure) -> engine.after(PROBE_GAP_NANOS, () -> probing = false));
    }
    return !suspect;
  }

  @Override
  public String toString() {
    return endpoint;
  }
}
