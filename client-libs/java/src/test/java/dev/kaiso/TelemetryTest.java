package dev.kaiso;

import io.opentelemetry.sdk.OpenTelemetrySdk;
import io.opentelemetry.sdk.metrics.SdkMeterProvider;
import io.opentelemetry.sdk.testing.exporter.InMemoryMetricReader;
import org.junit.jupiter.api.Test;

/** The conformance tests compare what is exported through the global providers, once a client is closed. */
class TelemetryTest extends ScriptedTest {
  @Test
  void openClientsAddUpInTheProvidersThatTheyAreGiven() throws InterruptedException {
    InMemoryMetricReader reader = InMemoryMetricReader.create();
    SdkMeterProvider meters = SdkMeterProvider.builder().registerMetricReader(reader).build();
    try (OpenTelemetrySdk providers = OpenTelemetrySdk.builder().setMeterProvider(meters).build()) {
      ScriptedAgent agent = start(Replies::success);
      open(builderFor(agent).openTelemetry(providers)).keyspace("").put(KEY, KEY);
      open(builderFor(agent).openTelemetry(providers)).keyspace("").put(KEY, KEY);
      await(() -> reader.collectAllMetrics().stream().filter(metric -> metric.getName().equals("kaiso.client.calls"))
          .flatMap(metric -> metric.getLongSumData().getPoints().stream()).anyMatch(point -> point.getValue() == 2));
    }
  }
}
