package dev.jitney;

import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** Stops the calls that were or will be given it, from any thread. */
public final class Cancellation extends NativeObject {
  /** Those of futures, each of which can also be cancelled alone. */
  private final Set<Cancellation> followers = ConcurrentHashMap.newKeySet();
  private volatile boolean cancelled;

  public Cancellation() {
    super(Native.cancellation(), 0, null);
  }

  /** The calls end with {@link JitneyException.Cancelled} once the work in hand is done. */
  public void cancel() {
    cancelled = true;
    Native.cancel(acquire());
    release();
    followers.forEach(Cancellation::cancel);
  }

  public boolean isCancelled() {
    return cancelled;
  }

  void lead(Cancellation follower) {
    followers.add(follower);
    if (cancelled)
      follower.cancel();
  }

  void dismiss(Cancellation follower) {
    followers.remove(follower);
  }
}
