package dev.kaiso.programs;

import com.google.gson.Gson;
import dev.kaiso.Entry;
import dev.kaiso.ErrorCode;
import dev.kaiso.KaisoException;
import dev.kaiso.KeyResult;
import dev.kaiso.Layout;
import dev.kaiso.LoadTotals;
import dev.kaiso.Page;
import dev.kaiso.WriteResult;
import java.util.Arrays;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.regex.Pattern;

/** The SDK's results, in the conformance harness's terms. */
final class Answers {
  private static final Gson GSON = new Gson();
  private static final Pattern WORD_START = Pattern.compile("_(.)");
  private static final int PLAIN_BYTES = 1024;
  private static final Map<String, Object> NOT_FOUND = Map.of("error", Map.of("cause", "notFound"));

  private Answers() {}

  static String toJson(Map<String, Object> answer) {
    return GSON.toJson(answer);
  }

  static Map<String, Object> of(Optional<Entry> entry) {
    return entry.map(Answers::fieldsOf).orElse(NOT_FOUND);
  }

  static Map<String, Object> of(OptionalLong version) {
    return version.isPresent() ? ofVersion(version.getAsLong()) : NOT_FOUND;
  }

  static Map<String, Object> of(WriteResult result) {
    return Map.of("version", Long.toUnsignedString(result.version()), "counter", Long.toString(result.counter()));
  }

  static Map<String, Object> of(Page page) {
    Map<String, Object> answer = new HashMap<>(ofEntries(page.entries()));
    page.cursor().ifPresent(cursor -> answer.put("cursor", encode(cursor)));
    return answer;
  }

  static Map<String, Object> of(Layout layout) {
    return Map.of("clusterId", layout.clusterId(), "keyspaceId", Long.toUnsignedString(layout.keyspaceId()), "parts",
        layout.parts().stream().map(part -> Map.of("start", encode(part.start()), "end", encode(part.end()))).toList());
  }

  static Map<String, Object> of(LoadTotals totals) {
    return Map.of("stored", totals.stored(), "storedBytes", totals.storedBytes(), "present", totals.present(),
        "leading", totals.leading());
  }

  static Map<String, Object> ofSortKey(byte[] sortKey, byte[] key) {
    return Map.of("sortKey", encode(sortKey), "key", encode(key));
  }

  static Map<String, Object> ofVersion(long version) {
    return Map.of("version", Long.toUnsignedString(version));
  }

  static Map<String, Object> ofKeys(List<KeyResult> results) {
    return Map.of("results", results.stream()
        .map(result -> result.error().map(Answers::error).orElseGet(() -> of(result.entry()))).toList());
  }

  static Map<String, Object> ofWrites(List<WriteResult> results) {
    return Map.of("results", results.stream().map(Answers::of).toList());
  }

  static Map<String, Object> ofEntries(List<Entry> entries) {
    return Map.of("entries", entries.stream().map(entry -> {
      Map<String, Object> fields = fieldsOf(entry);
      fields.put("key", encode(entry.key()));
      return fields;
    }).toList());
  }

  static Map<String, Object> error(KaisoException e) {
    String cause = e.code() == ErrorCode.NOT_A_COUNTER ? "notCounter" : WORD_START
        .matcher(e.code().name().toLowerCase(Locale.ROOT)).replaceAll(start -> start.group(1).toUpperCase(Locale.ROOT));
    Map<String, Object> fields = new HashMap<>(Map.of(
        "cause", cause, "timedOut", e.timedOut(), "mayHaveApplied", e.mayHaveApplied(), "limit", e.limit().orElse(""),
        "currentVersion", Long.toUnsignedString(e.currentVersion()), "message", e.getMessage()));
    e.batchIndex().ifPresent(index -> fields.put("batchIndex", index));
    return Map.of("error", fields);
  }

  private static Map<String, Object> fieldsOf(Entry entry) {
    Map<String, Object> fields = new HashMap<>(ofVersion(entry.version()));
    fields.put("value", encode(entry.value()));
    entry.expiresAt().ifPresent(at -> fields.put("expiresAtMs", at.toEpochMilli()));
    return fields;
  }

  private static String encode(byte[] bytes) {
    if (bytes.length > PLAIN_BYTES && Arrays.equals(bytes, 1, bytes.length, bytes, 0, bytes.length - 1)) {
      return bytes.length + "*" + Byte.toUnsignedInt(bytes[0]);
    }
    return Base64.getEncoder().encodeToString(bytes);
  }
}
