package dev.kaiso.programs;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import dev.kaiso.KaisoClient;
import dev.kaiso.Keyspace;
import dev.kaiso.Layout;
import dev.kaiso.LoadOptions;
import dev.kaiso.Range;
import dev.kaiso.ScanOptions;
import dev.kaiso.Write;
import dev.kaiso.WriteOption;
import io.opentelemetry.api.trace.Span;
import io.opentelemetry.api.trace.SpanContext;
import io.opentelemetry.api.trace.TraceFlags;
import io.opentelemetry.api.trace.TraceState;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.UUID;
import java.util.function.Consumer;
import java.util.stream.Stream;

/** A request of the conformance harness, in the SDK's terms. Gson comes with gRPC. */
record Question(JsonObject fields) {
  static Question parse(String line) {
    return new Question(JsonParser.parseString(line).getAsJsonObject());
  }

  String text(String name) {
    return fields.has(name) ? fields.get(name).getAsString() : "";
  }

  boolean flag(String name) {
    return text(name).equals("true");
  }

  long number(String name) {
    return fields.has(name) ? fields.get(name).getAsBigInteger().longValue() : 0;
  }

  byte[] bytes(String name) {
    return decode(text(name));
  }

  List<byte[]> keys() {
    return list("keys").map(key -> decode(key.getAsString())).toList();
  }

  KaisoClient.Builder builder() {
    var builder = KaisoClient.builder().endpoints(list("endpoints").map(JsonElement::getAsString).toList());
    ifSet("timeoutMs", text -> builder.timeout(millis("timeoutMs")));
    ifSet("maxInFlight", text -> builder.maxInFlight(Integer.parseInt(text)));
    ifSet("lowPriority", text -> builder.lowPriority());
    ifSet("tls", text -> builder.tls());
    ifSet("caFile", text -> builder.caFile(Path.of(text)));
    if (!(text("certFile") + text("keyFile")).isEmpty()) {
      builder.certificate(Path.of(text("certFile")), Path.of(text("keyFile")));
    }
    ifSet("serverName", builder::serverName);
    ifSet("token", builder::token);
    return builder.rootTraceRatio(fields.has("rootTraceRatio") ? fields.get("rootTraceRatio").getAsDouble() : 1);
  }

  /** Returns the span of a W3C traceparent, or the invalid one. */
  Span span() {
    String[] words = text("traceparent").split("-");
    return words.length == 1 ? Span.getInvalid() : Span.wrap(SpanContext.createFromRemoteParent(
        words[1], words[2], TraceFlags.fromHex(words[3], 0), TraceState.getDefault()));
  }

  Keyspace keyspaceOf(KaisoClient client) {
    Keyspace keyspace = client.keyspace(text("keyspace")).withMaxStaleness(millis("maxStalenessMs"));
    return number("timeoutMs") == 0 ? keyspace : keyspace.withTimeout(millis("timeoutMs"));
  }

  WriteOption[] writeOptions() {
    List<WriteOption> options = new ArrayList<>();
    ifSet("ifAbsent", text -> options.add(WriteOption.ifAbsent()));
    ifSet("ifPresent", text -> options.add(WriteOption.ifPresent()));
    ifSet("keepExpiry", text -> options.add(WriteOption.keepExpiry()));
    ifSet("neverExpire", text -> options.add(WriteOption.neverExpire()));
    if (fields.has("ifVersion")) {
      options.add(WriteOption.ifVersion(number("ifVersion")));
    }
    if (fields.has("ttlMs")) {
      options.add(WriteOption.ttl(millis("ttlMs")));
    }
    if (fields.has("expireAtMs")) {
      options.add(WriteOption.expireAt(Instant.ofEpochMilli(number("expireAtMs"))));
    }
    return options.toArray(WriteOption[]::new);
  }

  List<Write> writes() {
    return objects("writes").map(Question::write).toList();
  }

  Stream<Question> objects(String name) {
    return list(name).map(item -> new Question(item.getAsJsonObject()));
  }

  LoadOptions loadOptions() {
    LoadOptions options = LoadOptions.defaults();
    if (fields.has("loadId")) {
      ByteBuffer id = ByteBuffer.wrap(bytes("loadId"));
      options = options.withId(new UUID(id.getLong(), id.getLong()));
    }
    options = number("parallel") == 0 ? options : options.withParallel((int) number("parallel"));
    options = flag("ifAbsent") ? options.ifAbsent() : options;
    return flag("keepVersions") ? options.keepVersions() : options;
  }

  Range range() {
    return Range.prefix(bytes("prefix")).withStart(bytes("start")).withEnd(bytes("end"));
  }

  ScanOptions scanOptions() {
    ScanOptions options = ScanOptions.defaults()
        .withLimit((int) number("limit")).withPageBytes((int) number("pageBytes")).withCursor(bytes("cursor"));
    if (fields.has("part")) {
      Question part = new Question(fields.getAsJsonObject("part"));
      options = options.withPart(Layout.Part.of(part.bytes("start"), part.bytes("end")));
    }
    options = flag("reverse") ? options.reversed() : options;
    return flag("keysOnly") ? options.keysOnly() : options;
  }

  private Write write() {
    return switch (text("op")) {
      case "put" -> Write.put(bytes("key"), bytes("value"), writeOptions());
      case "delete" -> Write.delete(bytes("key"), writeOptions());
      case "increment" -> Write.increment(bytes("key"), number("delta"), writeOptions());
      case "touch" -> Write.touch(bytes("key"), writeOptions());
      default -> throw new IllegalArgumentException("unknown write " + text("op"));
    };
  }

  private Duration millis(String name) {
    return Duration.ofMillis(number(name));
  }

  private void ifSet(String name, Consumer<String> use) {
    if (!List.of("", "0", "false").contains(text(name))) {
      use.accept(text(name));
    }
  }

  private Stream<JsonElement> list(String name) {
    return fields.has(name) ? fields.getAsJsonArray(name).asList().stream() : Stream.empty();
  }

  private static byte[] decode(String text) {
    int star = text.indexOf('*');
    if (star < 0) {
      return Base64.getDecoder().decode(text);
    }
    byte[] bytes = new byte[Integer.parseInt(text.substring(0, star))];
    Arrays.fill(bytes, (byte) Integer.parseInt(text.substring(star + 1)));
    return bytes;
  }
}
