package dev.jitney;

import java.time.Duration;
import java.util.concurrent.TimeUnit;

/**
 * Limits on a call, and its use of a GPU. Each method returns a changed copy, and one object may serve many
 * calls.
 */
public final class RunOptions {
  static final RunOptions NONE = new RunOptions();

  final Cancellation cancellation;
  private final Duration timeout;
  final long stream;
  final boolean deviceOutputs;

  /** No limits. */
  public RunOptions() {
    this(null, null, 0, false);
  }

  private RunOptions(Cancellation cancellation, Duration timeout, long stream, boolean deviceOutputs) {
    this.stream = stream;
    this.deviceOutputs = deviceOutputs;
    this.cancellation = cancellation;
    this.timeout = timeout;
  }

  public RunOptions cancellation(Cancellation cancellation) {
    return new RunOptions(cancellation, timeout, stream, deviceOutputs);
  }

  /** Ends a call with {@link JitneyException.Deadline} this long after it was made or submitted. */
  public RunOptions timeout(Duration timeout) {
    return new RunOptions(cancellation, timeout, stream, deviceOutputs);
  }

  /** The handle of a CUDA stream for the GPU's work. The call still returns when that work is done. */
  public RunOptions stream(long stream) {
    return new RunOptions(cancellation, timeout, stream, deviceOutputs);
  }

  /** Whether new outputs stay on the graph's GPU. */
  public RunOptions deviceOutputs(boolean deviceOutputs) {
    return new RunOptions(cancellation, timeout, stream, deviceOutputs);
  }

  /** For a call that starts now; 0 if there is none. */
  long deadline() {
    if (timeout == null)
      return 0;
    long nanoseconds = Math.max(0, TimeUnit.NANOSECONDS.convert(timeout));
    return Native.now() + Math.min(nanoseconds, Long.MAX_VALUE / 2);
  }
}
