package dev.kaiso.ycsb;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.kaiso.Entry;
import dev.kaiso.ErrorCode;
import dev.kaiso.KaisoException;
import dev.kaiso.Keyspace;
import dev.kaiso.Range;
import dev.kaiso.Scan;
import dev.kaiso.ScanOptions;
import dev.kaiso.WriteOption;
import java.io.IOException;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.Vector;
import site.ycsb.ByteArrayByteIterator;
import site.ycsb.ByteIterator;
import site.ycsb.DB;
import site.ycsb.DBException;
import site.ycsb.Status;

/** Kaiso as a YCSB database. A record is the key {@code TABLE/KEY}, whose value holds all of its fields. */
public final class KaisoBinding extends DB {
  private Keyspace keyspace;

  @Override
  public void init() throws DBException {
    String name = getProperties().getProperty("kaiso.keyspace", "").strip();
    keyspace = SharedClient.acquire(getProperties()).keyspace(name);
  }

  @Override
  public void cleanup() {
    SharedClient.release();
  }

  @Override
  public Status read(String table, String key, Set<String> fields, Map<String, ByteIterator> result) {
    return statusOf(key, () -> {
      Optional<Entry> entry = keyspace.get(keyOf(table, key));
      if (entry.isEmpty()) {
        return Status.NOT_FOUND;
      }
      result.putAll(select(entry.get(), fields));
      return Status.OK;
    });
  }

  @Override
  public Status scan(
      String table, String start, int count, Set<String> fields, Vector<HashMap<String, ByteIterator>> result) {
    return statusOf(start, () -> {
      if (count > 0) { // To Kaiso, a limit of 0 is none.
        Range range = Range.prefix(keyOf(table, "")).withStart(keyOf(table, start));
        try (Scan scan = keyspace.scan(range, ScanOptions.defaults().withLimit(count))) {
          for (Entry entry : scan) {
            result.add(select(entry, fields));
          }
        }
      }
      return Status.OK;
    });
  }

  /** Writes the record back only if it is as it was read, so that no concurrent update of another field is lost. */
  @Override
  public Status update(String table, String key, Map<String, ByteIterator> values) {
    Map<String, byte[]> changes = bytesOf(values);
    byte[] stored = keyOf(table, key);
    return statusOf(key, () -> {
      for (Optional<Entry> entry = keyspace.get(stored); entry.isPresent(); entry = keyspace.get(stored)) {
        Map<String, byte[]> record = Records.decode(entry.get().value());
        record.putAll(changes);
        if (replace(stored, entry.get().version(), Records.encode(record))) {
          return Status.OK;
        }
      }
      return Status.NOT_FOUND;
    });
  }

  @Override
  public Status insert(String table, String key, Map<String, ByteIterator> values) {
    return statusOf(key, () -> {
      keyspace.put(keyOf(table, key), Records.encode(bytesOf(values)));
      return Status.OK;
    });
  }

  @Override
  public Status delete(String table, String key) {
    return statusOf(key, () -> {
      keyspace.delete(keyOf(table, key));
      return Status.OK;
    });
  }

  /** Returns false only when another write has succeeded, so some update always gets on. */
  private boolean replace(byte[] key, long version, byte[] value) {
    try {
      keyspace.put(key, value, WriteOption.ifVersion(version));
      return true;
    } catch (KaisoException e) {
      if (e.code() != ErrorCode.CONDITION_FAILED) {
        throw e;
      }
      return false;
    }
  }

  private static byte[] keyOf(String table, String key) {
    return (table + "/" + key).getBytes(UTF_8);
  }

  private static Map<String, byte[]> bytesOf(Map<String, ByteIterator> values) {
    Map<String, byte[]> fields = new HashMap<>();
    values.forEach((name, value) -> fields.put(name, value.toArray()));
    return fields;
  }

  /** Null names select every field. */
  private static HashMap<String, ByteIterator> select(Entry entry, Set<String> names) throws IOException {
    HashMap<String, ByteIterator> selected = new HashMap<>();
    Records.decode(entry.value()).forEach((name, value) -> {
      if (names == null || names.contains(name)) {
        selected.put(name, new ByteArrayByteIterator(value));
      }
    });
    return selected;
  }

  private static Status statusOf(String key, Step step) {
    try {
      return step.run();
    } catch (KaisoException | IOException e) {
      System.err.println("kaiso: " + key + ": " + e.getMessage());
      return Status.ERROR;
    }
  }

  private interface Step {
    Status run() throws IOException;
  }
}
