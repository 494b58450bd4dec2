package dev.kaiso;

import com.google.protobuf.ByteString;
import java.util.List;

/**
 * What a keyspace's name stands for, and how to scan a range of it in parallel.
 *
 * @param clusterId the node's ID, for an agent that serves alone
 * @param keyspaceId new for a keyspace that is swapped, or deleted and made again
 * @param parts in the order of a scan, about one for each shard; each key of the range lies in exactly one, whatever
 *     splits and moves follow
 */
public record Layout(String clusterId, long keyspaceId, List<Layout.Part> parts) {
  /**
   * A share of a keyspace, for {@link ScanOptions#withPart}. Its bounds are routing keys, which in a hash keyspace are
   * not keys. They may be stored, and used in any language. Immutable.
   */
  public static final class Part {
    private final RoutingKeys.Span span;

    Part(ByteString start, ByteString end) {
      span = new RoutingKeys.Span(start, end);
    }

    /**
     * {@return the part that had these bounds}
     *
     * @param start from {@link #start()}
     * @param end from {@link #end()}
     */
    public static Part of(byte[] start, byte[] end) {
      return new Part(ByteString.copyFrom(start), ByteString.copyFrom(end));
    }

    /** {@return the inclusive bound, which is empty in the first part} */
    public byte[] start() {
      return span.start().toByteArray();
    }

    /** {@return the exclusive bound, which is empty in the last part} */
    public byte[] end() {
      return span.end().toByteArray();
    }

    @Override
    public boolean equals(Object other) {
      return other instanceof Part part && span.equals(part.span);
    }

    @Override
    public int hashCode() {
      return span.hashCode();
    }

    RoutingKeys.Span span() {
      return span;
    }
  }
}
