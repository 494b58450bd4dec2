package dev.kaiso.loadgen;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.kaiso.KaisoClient;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.LongBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/** The Java side of the benchmark suite sdk. The Go package loadgen/replay describes its input and output. */
public final class SdkLoad {
  private SdkLoad() {}

  /** Takes {@code ENDPOINT OPERATIONS_FILE CALLERS VALUE_BYTES}. */
  public static void main(String[] args) throws IOException {
    LongBuffer operations =
        ByteBuffer.wrap(Files.readAllBytes(Path.of(args[1]))).order(ByteOrder.LITTLE_ENDIAN).asLongBuffer();
    int count = Integer.parseInt(args[2]);
    try (KaisoClient client = KaisoClient.builder().endpoints(args[0]).timeout(Duration.ofMinutes(1)).build()) {
      List<Caller> callers = new ArrayList<>();
      for (int i = 0; i < count; i++) {
        long[] own = new long[operations.capacity() / count];
        operations.get(own);
        callers.add(new Caller(client.keyspace("default"), own, Integer.parseInt(args[3])));
      }
      BufferedReader in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
      for (String line = in.readLine(); line != null; line = in.readLine()) {
        String[] words = line.split(" ");
        round(callers, words[0].equals("async"), TimeUnit.MILLISECONDS.toNanos(Long.parseLong(words[1])));
      }
    }
  }

  private static void round(List<Caller> callers, boolean async, long nanos) {
    long start = System.nanoTime();
    List<CompletableFuture<Long>> counts =
        callers.stream().map(caller -> async ? caller.chain(start + nanos) : caller.thread(start + nanos)).toList();
    long total = counts.stream().mapToLong(CompletableFuture::join).sum();
    System.out.println(total + " " + (System.nanoTime() - start));
  }
}
