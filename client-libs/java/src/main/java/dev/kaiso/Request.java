package dev.kaiso;

import com.google.protobuf.MessageLite;
import dev.kaiso.proto.v1.Call.RequestCase;
import dev.kaiso.proto.v1.IngestRequest;

/**
 * What a call sends, and where.
 *
 * @param body the request, encoded once, without its keyspace, route and write ID
 * @param anyReplica set for a read that need not go to the leader
 */
record Request(RequestCase kind, byte[] body, Position position, boolean isWrite, boolean anyReplica) {
  private static final int BULK_BYTES = 32 << 10;

  static Request read(RequestCase kind, MessageLite message, Position position, boolean anyReplica) {
    return new Request(kind, message.toByteArray(), position, false, anyReplica);
  }

  static Request write(RequestCase kind, MessageLite message, Position position) {
    return new Request(kind, message.toByteArray(), position, true, false);
  }

  /** A chunk takes no write ID, since shards know it again by its load. */
  static Request chunk(IngestRequest message) {
    Position first = Position.ofRoutingKey(Chunk.cut(message.getRecords()).routingKey(), false);
    return new Request(RequestCase.INGEST, message.toByteArray(), first, false, false);
  }

  boolean isBulk() {
    return body.length > BULK_BYTES || kind == RequestCase.SCAN || kind == RequestCase.MULTI_GET
        || kind == RequestCase.BATCH || kind == RequestCase.DELETE_RANGE || kind == RequestCase.INGEST;
  }
}
