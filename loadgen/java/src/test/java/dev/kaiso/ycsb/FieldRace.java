package dev.kaiso.ycsb;

import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.Vector;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import site.ycsb.ByteIterator;
import site.ycsb.DB;
import site.ycsb.DBException;
import site.ycsb.Status;
import site.ycsb.StringByteIterator;

/** Checks what YCSB's own verification cannot: it always writes the same value to a field, and verifies no scan. */
public final class FieldRace {
  private static final String TABLE = "race";
  private static final int THREADS = 8;
  private static final int UPDATES = 25;

  private FieldRace() {}

  /** Takes an endpoint. */
  public static void main(String[] args) throws DBException {
    Properties properties = new Properties();
    properties.putAll(Map.of("kaiso.endpoints", args[0], "kaiso.timeoutms", "120000"));
    DB db = new KaisoBinding();
    db.setProperties(properties);
    db.init();

    expect(Status.NOT_FOUND, db.update(TABLE, "b", field("first", "0")));
    for (String key : new String[] {"a", "b", "c"}) {
      expect(Status.OK, db.insert(TABLE, key, field("key", key)));
    }
    expect(Status.OK, db.insert(TABLE + "2", "a", field("key", "of the next table")));
    IntStream.range(0, THREADS)
        .mapToObj(i -> CompletableFuture.runAsync(() -> count(db, "field" + i), task -> new Thread(task).start()))
        .toList().forEach(CompletableFuture::join);

    Vector<HashMap<String, ByteIterator>> records = new Vector<>();
    expect(Status.OK, db.scan(TABLE, "b", 10, null, records));
    expect(2, records.size());
    expect(THREADS + 1, records.get(0).size());
    expect(Map.of("key", "c"), StringByteIterator.getStringMap(records.get(1)));
    expect(Status.OK, db.delete(TABLE, "b"));
    expect(Status.NOT_FOUND, db.read(TABLE, "b", null, new HashMap<>()));
    db.cleanup();
  }

  private static void count(DB db, String name) {
    for (int i = 0; i < UPDATES; i++) {
      expect(Status.OK, db.update(TABLE, "b", field(name, Integer.toString(i))));
      Map<String, ByteIterator> read = new HashMap<>();
      expect(Status.OK, db.read(TABLE, "b", Set.of(name), read));
      expect(Map.of(name, Integer.toString(i)), StringByteIterator.getStringMap(read));
    }
  }

  private static Map<String, ByteIterator> field(String name, String value) {
    return Map.of(name, new StringByteIterator(value));
  }

  private static void expect(Object want, Object got) {
    if (!want.equals(got)) {
      throw new AssertionError("got " + got + ", want " + want);
    }
  }
}
