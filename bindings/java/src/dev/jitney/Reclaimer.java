package dev.jitney;

import java.lang.ref.Cleaner;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;

/**
 * Frees the native memory of objects that were dropped. The collector sees only their small Java halves, so
 * on a quiet heap it must be asked to run.
 */
final class Reclaimer {
  private static final Cleaner CLEANER = Cleaner.create();
  /** How far native memory may grow between collections, or further if more than this is alive. */
  private static final long ALLOWANCE = Long.getLong("jitney.reclaim.bytes", 256L << 20);
  /** Long enough for the cleaner's thread to be scheduled on a busy machine. */
  private static final long QUIET_NANOS = 5_000_000;

  private static final AtomicLong held = new AtomicLong();
  /** The least that has been held since the last collection. */
  private static volatile long floor;

  private Reclaimer() {}

  static Cleaner.Cleanable register(Object owner, Runnable close, long bytes) {
    Cleaner.Cleanable cleanable = CLEANER.register(owner, close);
    if (isTooMuch(held.addAndGet(bytes)))
      collect();
    return cleanable;
  }

  static void freed(long bytes) {
    long left = held.addAndGet(-bytes);
    if (left < floor)
      floor = left;
  }

  private static boolean isTooMuch(long bytes) {
    return bytes - floor > Math.max(ALLOWANCE, floor);
  }

  /** Threads that allocate wait here, so that they cannot outrun the cleaner. */
  private static synchronized void collect() {
    if (!isTooMuch(held.get()))
      return;
    System.gc();
    long before;
    do {
      before = held.get();
      LockSupport.parkNanos(QUIET_NANOS);
    } while (held.get() < before);
    floor = held.get();
  }
}
