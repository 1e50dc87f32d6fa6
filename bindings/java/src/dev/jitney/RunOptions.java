package dev.jitney;

import java.time.Duration;
import java.util.concurrent.TimeUnit;

/** Limits on a call. Each method returns a changed copy, and one object may serve many calls. */
public final class RunOptions {
  static final RunOptions NONE = new RunOptions();

  final Cancellation cancellation;
  private final Duration timeout;

  /** No limits. */
  public RunOptions() {
    this(null, null);
  }

  private RunOptions(Cancellation cancellation, Duration timeout) {
    this.cancellation = cancellation;
    this.timeout = timeout;
  }

  public RunOptions cancellation(Cancellation cancellation) {
    return new RunOptions(cancellation, timeout);
  }

  /** Ends a call with {@link JitneyException.Deadline} this long after it was made or submitted. */
  public RunOptions timeout(Duration timeout) {
    return new RunOptions(cancellation, timeout);
  }

  /** For a call that starts now; 0 if there is none. */
  long deadline() {
    if (timeout == null)
      return 0;
    long nanoseconds = Math.max(0, TimeUnit.NANOSECONDS.convert(timeout));
    return Native.now() + Math.min(nanoseconds, Long.MAX_VALUE / 2);
  }
}
