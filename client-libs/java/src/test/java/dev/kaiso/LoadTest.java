package dev.kaiso;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import org.junit.jupiter.api.Test;

/** What is particular to loads in Java. The conformance cases test the rest. */
class LoadTest extends ScriptedTest {
  @Test
  void aRecordTakesNoConditionAndNoRelativeExpiry() {
    try (Load load = connect(start(getsOr(Replies::silence))).newLoad(LoadOptions.defaults())) {
      assertFails(ErrorCode.INVALID, false, () -> load.add(KEY, KEY, WriteOption.ifAbsent()));
      assertFails(ErrorCode.INVALID, false, () -> load.add(KEY, KEY, WriteOption.ttl(Duration.ofHours(1))));
      assertEquals(LoadTotals.NONE, load.finish());
    }
  }

  @Test
  void aClosedLoadNeverLooksFinished() {
    Load load = connect(start(getsOr(Replies::silence))).newLoad(LoadOptions.defaults());
    load.add(KEY, KEY);
    load.close();
    assertFails(ErrorCode.CANCELLED, true, load::finish);
  }

  @Test
  void anInterruptEndsTheLoad() {
    try (Load load = connect(start(getsOr(Replies::silence))).newLoad(LoadOptions.defaults())) {
      load.add(KEY, KEY);
      Thread.currentThread().interrupt();
      assertFails(ErrorCode.CANCELLED, true, load::finish);
      assertTrue(Thread.interrupted());
      assertFails(ErrorCode.CANCELLED, true, () -> load.add(bytes("b"), KEY));
    }
  }
}
