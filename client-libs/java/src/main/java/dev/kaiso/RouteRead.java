package dev.kaiso;

import dev.kaiso.proto.v1.Reply;
import java.util.function.Function;

/** Waits for routes, if there are none yet, and reads its value from them on the I/O thread. */
final class RouteRead<T> extends Operation<T> {
  private final Function<RouteTable, T> read;

  RouteRead(Function<RouteTable, T> read) {
    super(null);
    this.read = read;
  }

  @Override
  long bytes() {
    return 0;
  }

  @Override
  void begin() {
    launch(new Call(this) {
      @Override
      Request prepare(RouteTable table) {
        end();
        succeed(read.apply(table));
        return null;
      }

      @Override
      void replied(Reply reply) {
        throw new AssertionError("nothing was sent");
      }

      @Override
      void failed(Failure failure) {
        fail(failure);
      }
    });
  }
}
