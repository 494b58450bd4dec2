package dev.kaiso;

import dev.kaiso.proto.v1.Call.RequestCase;
import io.opentelemetry.api.OpenTelemetry;
import io.opentelemetry.api.common.Attributes;
import io.opentelemetry.api.metrics.DoubleHistogram;
import io.opentelemetry.api.metrics.LongCounter;
import io.opentelemetry.api.metrics.Meter;
import io.opentelemetry.api.trace.Span;
import io.opentelemetry.api.trace.SpanContext;
import io.opentelemetry.api.trace.SpanKind;
import io.opentelemetry.api.trace.StatusCode;
import io.opentelemetry.api.trace.Tracer;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;

/** A client's spans and metrics. It belongs to the I/O thread, except where a method says otherwise. */
final class Telemetry {
  private static final String SCOPE = "dev.kaiso";
  private static final int CALLS_PER_TIMED = 32;
  private static final List<Double> BOUNDS_SECONDS =
      List.of(.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1.0, 2.5, 5.0, 10.0);
  /** A counter costs a look-up of its attributes, so successes reach it in batches. */
  private static final long REPORT_AFTER_NANOS = TimeUnit.SECONDS.toNanos(1);

  private final Engine engine;
  private final double rootTraceRatio;
  private final Tracer tracer;
  private final LongCounter calls;
  private final LongCounter retries;
  private final DoubleHistogram durations;
  private final List<Series> unreported = new ArrayList<>();

  Telemetry(Engine engine, OpenTelemetry providers, double rootTraceRatio) {
    this.engine = engine;
    this.rootTraceRatio = rootTraceRatio;
    tracer = providers.getTracer(SCOPE);
    Meter meter = providers.getMeter(SCOPE);
    calls = meter.counterBuilder("kaiso.client.calls").setUnit("{call}")
        .setDescription("Calls that have ended.").build();
    retries = meter.counterBuilder("kaiso.client.retries").setUnit("{attempt}")
        .setDescription("Attempts after a call's first.").build();
    durations = meter.histogramBuilder("kaiso.client.call.duration").setUnit("s")
        .setDescription("The duration of one call in 32.").setExplicitBucketBoundariesAdvice(BOUNDS_SECONDS).build();
  }

  /** For any thread. */
  Map<RequestCase, Series> seriesOf(String keyspace) {
    Map<RequestCase, Series> all = new EnumMap<>(RequestCase.class);
    for (RequestCase kind : RequestCase.values()) {
      all.put(kind, new Series(kind.name().toLowerCase(Locale.ROOT), keyspace));
    }
    return all;
  }

  /** Reports the counts that are held back. */
  void flush() {
    for (Series series : unreported) {
      calls.add(series.successes, series.attributes);
      series.successes = 0;
    }
    unreported.clear();
  }

  /** The operations of one kind on one keyspace. */
  final class Series {
    private final String spanName;
    private final Attributes attributes;
    private long successes;

    private Series(String operation, String keyspace) {
      spanName = operation + " " + keyspace;
      attributes = Attributes.builder()
          .put("db.system.name", "kaiso").put("db.operation.name", operation).put("db.namespace", keyspace).build();
    }

    /** For any thread, whose current span becomes the parent. */
    Watch begin() {
      ThreadLocalRandom random = ThreadLocalRandom.current();
      SpanContext parent = Span.current().getSpanContext();
      // The tracer is not asked about other calls, since a span costs much even if it is dropped.
      boolean traced = parent.isValid() ? parent.isSampled() : random.nextDouble() < rootTraceRatio;
      Span span = traced
          ? tracer.spanBuilder(spanName).setSpanKind(SpanKind.CLIENT).setAllAttributes(attributes).startSpan()
          : null;
      return new Watch(this, span, random.nextInt(CALLS_PER_TIMED) == 0);
    }

    private void countSuccess() {
      if (unreported.isEmpty()) {
        engine.after(REPORT_AFTER_NANOS, Telemetry.this::flush);
      }
      if (successes++ == 0) {
        unreported.add(this);
      }
    }
  }

  /** One operation, from its beginning to its end. */
  final class Watch {
    private final Series series;
    /** May be null. */
    private final Span span;
    private final byte[] traceParent;
    private final boolean timed;
    private final long began;
    private Agent latest;

    private Watch(Series series, Span span, boolean timed) {
      this.series = series;
      this.span = span;
      this.timed = timed;
      began = timed ? System.nanoTime() : 0;
      SpanContext context = span == null ? SpanContext.getInvalid() : span.getSpanContext();
      traceParent = context.isSampled() ? HexFormat.of().parseHex(context.getTraceId() + context.getSpanId()) : null;
    }

    /** Is null unless the span is sampled. */
    byte[] traceParent() {
      return traceParent;
    }

    void attempt(Agent agent, boolean isRetry) {
      latest = agent;
      if (isRetry) {
        retries.add(1, series.attributes);
      }
    }

    /** Takes null for a success. Any thread may end an operation that failed before it started. */
    void end(Failure failure) {
      String errorType = null;
      if (failure == null) {
        series.countSuccess();
      } else {
        errorType = failure.code().name().toLowerCase(Locale.ROOT);
        calls.add(1, series.attributes.toBuilder().put("error.type", errorType).build());
      }
      if (timed) {
        durations.record((System.nanoTime() - began) / 1e9, series.attributes);
      }
      if (span != null) {
        endSpan(errorType);
      }
    }

    private void endSpan(String errorType) {
      if (latest != null) {
        Dialer.parse(latest.endpoint()).ifPresent(server ->
            span.setAttribute("server.address", server.getHostString()).setAttribute("server.port", server.getPort()));
      }
      if (errorType != null) {
        // The message is left out, since it may quote a key.
        span.setAttribute("error.type", errorType).setStatus(StatusCode.ERROR);
      }
      span.end();
    }
  }
}
