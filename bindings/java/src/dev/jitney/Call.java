package dev.jitney;

/** A graph and the limits of one call, held open for its length. */
final class Call implements AutoCloseable {
  final long graph;
  final long cancellation;
  final long deadline;
  final long stream;
  private final boolean deviceOutputs;
  private final Graph graphOwner;
  private final Cancellation cancellationOwner;

  Call(Graph graph, RunOptions limits) {
    deadline = limits.deadline();
    stream = limits.stream;
    deviceOutputs = limits.deviceOutputs;
    graphOwner = graph;
    cancellationOwner = limits.cancellation;
    this.graph = graph.acquire();
    cancellation = cancellationOwner == null ? 0 : cancellationOwner.acquire();
  }

  Outputs run(Lease inputs) {
    return new Outputs(
        Native.run(graph, inputs.names, inputs.addresses, cancellation, deadline, stream, deviceOutputs));
  }

  @Override
  public void close() {
    if (cancellationOwner != null)
      cancellationOwner.release();
    graphOwner.release();
  }
}
