package dev.kaiso;

import com.google.protobuf.ByteString;
import dev.kaiso.proto.v1.IngestRequest;
import java.nio.ByteBuffer;
import java.util.UUID;

/** How a {@link Load} stores its records. Immutable. */
public final class LoadOptions {
  private static final int MOST_PARALLEL = 16;
  private static final LoadOptions DEFAULTS = new LoadOptions(IngestRequest.newBuilder(), 4);

  private final IngestRequest wire;
  private final int parallel;

  private LoadOptions(IngestRequest.Builder wire, int parallel) {
    this.wire = wire.build();
    this.parallel = parallel;
  }

  /** {@return the options of a new load that overwrites keys} */
  public static LoadOptions defaults() {
    return DEFAULTS;
  }

  /**
   * {@return these options, for the load of this name} Give the same to go on after a crash: for 30 days, shards pass
   * over the keys that it has covered, so a record that comes again overwrites no later write.
   *
   * @param id a random one
   */
  public LoadOptions withId(UUID id) {
    ByteBuffer bytes = ByteBuffer.allocate(2 * Long.BYTES)
        .putLong(id.getMostSignificantBits()).putLong(id.getLeastSignificantBits());
    return new LoadOptions(wire.toBuilder().setLoadId(ByteString.copyFrom(bytes.array())), parallel);
  }

  /** {@return these options, passing over the keys that exist} */
  public LoadOptions ifAbsent() {
    return new LoadOptions(wire.toBuilder().setIfAbsent(true), parallel);
  }

  /**
   * {@return these options, storing each record's version} This implies {@link #ifAbsent()}, and the keyspace must have
   * taken no other write.
   */
  public LoadOptions keepVersions() {
    return new LoadOptions(wire.toBuilder().setKeepVersions(true), parallel);
  }

  /**
   * {@return these options with another bound on the chunks in flight, each of about 4 MiB}
   *
   * @param chunks 1 to 16; 4 by default
   */
  public LoadOptions withParallel(int chunks) {
    if (chunks < 1 || chunks > MOST_PARALLEL) {
      throw KaisoException.invalid("a load's parallel is " + chunks + ": give 1 to " + MOST_PARALLEL);
    }
    return new LoadOptions(wire.toBuilder(), chunks);
  }

  int parallel() {
    return parallel;
  }

  /** Returns what all chunks of one load have in common. */
  IngestRequest newRequest() {
    return wire.getLoadId().isEmpty() ? withId(UUID.randomUUID()).wire : wire;
  }
}
