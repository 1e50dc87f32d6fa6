package dev.jitney;

import java.util.Arrays;

/** The tensors that a call gave. They outlive later calls and the graph. */
public final class Outputs extends Results<Tensor> implements AutoCloseable {
  Outputs(Object[] list) {
    super((byte[]) list[0], Arrays.asList(adopt((long[]) list[1])));
  }

  private static Tensor[] adopt(long[] addresses) {
    Tensor[] tensors = new Tensor[addresses.length];
    Arrays.setAll(tensors, index -> Tensor.owning(addresses[index]));
    return tensors;
  }

  /** Closes every tensor. Optional. */
  @Override
  public void close() {
    forEach(Tensor::close);
  }
}
