package dev.jitney;

import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.LongFunction;

/** The owner of a native handle, which is freed once it is closed or dropped and no call uses it. */
class NativeObject {
  /** About what a handle costs in native memory, beside what it holds. */
  private static final long OVERHEAD = 512;

  /** Apart from its owner, so that the cleaner may hold it. */
  private static final class Handle implements Runnable {
    static final int CLOSED = Integer.MIN_VALUE;

    final long address;
    final long bytes;
    /** The number of users, and the bit CLOSED. */
    final AtomicInteger state = new AtomicInteger();

    Handle(long address, long bytes) {
      this.address = address;
      this.bytes = bytes;
    }

    /** Closes. The cleaner runs it at most once. */
    @Override
    public void run() {
      if (state.addAndGet(CLOSED) == CLOSED)
        free();
    }

    void free() {
      Native.release(address);
      Reclaimer.freed(bytes);
    }
  }

  private final Handle handle;
  private final Cleaner.Cleanable cleanable;
  /** What native code uses but does not hold, so that the collector can see through cycles. */
  private final Object dependency;

  NativeObject(long address, long bytes, Object dependency) {
    this.dependency = dependency;
    handle = new Handle(address, bytes + OVERHEAD);
    cleanable = Reclaimer.register(this, handle, handle.bytes);
  }

  /** The handle's address, which stays valid until {@link #release}. */
  final long acquire() {
    for (;;) {
      int state = handle.state.get();
      if (state < 0)
        throw new JitneyException.Closed("this " + getClass().getSimpleName() + " is closed");
      if (handle.state.compareAndSet(state, state + 1))
        return handle.address;
    }
  }

  final void release() {
    if (handle.state.decrementAndGet() == Handle.CLOSED)
      handle.free();
    Reference.reachabilityFence(this);
    Reference.reachabilityFence(dependency);
  }

  final <T> T use(LongFunction<T> work) {
    long address = acquire();
    try {
      return work.apply(address);
    } finally {
      release();
    }
  }

  /** Another owner of the same native object, which outlasts this one's closing. */
  final NativeObject share() {
    return use(address -> {
      Native.retain(address);
      return new NativeObject(address, 0, null);
    });
  }

  final boolean isClosed() {
    return handle.state.get() < 0;
  }

  final void dispose() {
    cleanable.clean();
  }
}
