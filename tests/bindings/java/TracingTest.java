import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.jitney.Control;
import dev.jitney.DType;
import dev.jitney.Graph;
import dev.jitney.Jitney;
import dev.jitney.JitneyException;
import dev.jitney.Ops;
import dev.jitney.Options;
import dev.jitney.Outputs;
import dev.jitney.Tensor;
import dev.jitney.Value;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.OptionalLong;
import org.junit.jupiter.api.Test;

class TracingTest {
  private static float[] run(Graph graph, float... values) {
    return Jitney.run(graph, Tensor.of(values)).get(0).toFloatArray();
  }

  @Test
  void aFunctionCallsAModel() {
    Graph model = Jitney.load(Models.scaleAndRectify());
    Graph pooled = Jitney.graph(x -> {
      Value rows = Ops.reshape(x, -1, 2);
      assertEquals(DType.F32, rows.dtype());
      return Ops.sum(model.call(Map.of(Models.INPUT, rows)).get("y"), 0).divide(rows.size(-2));
    });
    assertArrayEquals(new float[] {4, 1.5f}, run(pooled, 1, -1, 3, 1));
  }

  @Test
  void everyKindOfParameterArrives() {
    Tensor filter = Tensor.of(new float[] {1, 10}, 1, 1, 2);
    Graph graph = Jitney.graph(List.of("x"), in -> {
      Value x = in.get(0);
      Value image = Ops.reshape(x, 1, 1, 4);
      long[] one = {1};
      return List.of(Ops.where(Ops.less(2.5, x), x, 0), Ops.leakyRelu(Ops.negative(x), 0.5),
          Ops.concat(Ops.split(x, 2).subList(1, 2)), Ops.topK(x, 1, 0, false).get(0),
          Ops.slice(x, 0, 2, OptionalLong.empty(), -1), Ops.pad(x, one, one, 0, Ops.Mode.REFLECT),
          Ops.conv(image, filter, null, 2), Ops.einsum("i,i->", List.of(x, x)),
          Ops.cast(Ops.arange(3), DType.F32), Ops.mean(x, 0, true), Ops.maxPool(image, 2),
          Ops.scatter(x, List.of(Tensor.of(new int[] {1})), Ops.ones(1), Ops.Combine.ADD),
          Ops.hardSigmoid(x.subtract(1).multiply(3)));
    });
    float[][] expected = {{0, 0, 3, 4}, {-0.5f, -1, -1.5f, -2}, {3, 4}, {1}, {3, 2, 1}, {2, 1, 2, 3, 4, 3},
        {21, 43}, {30}, {0, 1, 2}, {2.5f}, {2, 4}, {1, 3, 3, 4}, {0.5f, 1, 1, 1}};
    Outputs outputs = Jitney.run(graph, Map.of("x", Tensor.of(new float[] {1, 2, 3, 4})));
    assertArrayEquals(expected, outputs.stream().map(Tensor::toFloatArray).toArray());
  }

  @Test
  void decisionsFollowTheData() {
    Graph branch = Jitney.graph(x
        -> Control
            .cond(Ops.greater(Ops.sum(x), 0), () -> List.of(x.multiply(2)), () -> List.of(Ops.tile(x, 2)))
            .get(0));
    assertArrayEquals(new float[] {2, 4}, run(branch, 1, 2));
    assertArrayEquals(new float[] {-3, 2, -3, 2}, run(branch, -3, 2));

    Graph loop = Jitney.graph(x
        -> Control
            .whileLoop(state
                -> Ops.less(Ops.sum(state.get(0)), 100),
                state -> List.of(state.get(0).multiply(2)), List.of(x))
            .get(0));
    assertArrayEquals(new float[] {64, 128}, run(loop, 1, 2));

    Graph counted = Jitney.graph(x -> Ops.ones((long) Control.read(x).toFloatArray()[0]));
    assertArrayEquals(new float[] {1, 1, 1}, run(counted, 3));
    assertArrayEquals(new float[] {5}, run(Jitney.graph(x -> Ops.compress(x, Ops.greater(x, 4))), 1, 5));
  }

  @Test
  void anExceptionComesBackAsItself() {
    Error thrown = new AssertionError("from the function");
    Graph inner =
        Jitney.graph(x -> Control.cond(Ops.greater(x, 0), () -> List.of(x), () -> { throw thrown; }).get(0));
    Graph outer = Jitney.graph(x -> inner.call(x).get(0));
    assertSame(thrown, assertThrows(Error.class, () -> run(outer, -1)));
    assertArrayEquals(new float[] {1}, run(outer, 1));

    Graph logged = Jitney.graph(x -> x, new Options().log((topic, text) -> { throw thrown; }));
    assertSame(thrown, assertThrows(Error.class, () -> run(logged, 1)));
  }

  @Test
  void mistakesAreNamed() {
    TensorTest.assertRefused("matmul", () -> run(Jitney.graph(x -> Ops.matmul(x, Ops.ones(3))), 1, 2));
    TensorTest.assertRefused("but got nothing", () -> run(Jitney.graph(x -> Ops.relu(null)), 1));
    TensorTest.assertRefused("while a function is traced", () -> Ops.ones(2));
    List<Value> leaked = new ArrayList<>();
    Graph impure = Jitney.graph(x -> {
      leaked.add(x);
      return leaked.get(0).add(1);
    });
    run(impure, 1);
    TensorTest.assertRefused("outside the trace", () -> run(impure, 1, 2));
    assertThrows(NullPointerException.class, () -> run(Jitney.graph(x -> null), 1));
  }

  @Test
  void whatWasCapturedMayBeClosedBeforeANewShapeArrives() {
    Graph model = Jitney.load(Models.scaleAndRectify());
    Tensor offset = Tensor.scalar(1f);
    Graph shifted = Jitney.graph(x -> x.add(offset));
    Graph outer = Jitney.graph(x -> shifted.call(model.call(Ops.reshape(x, -1, 2)).get(0)).get(0));
    assertArrayEquals(new float[] {3, 1}, run(outer, 1, 1));
    model.close();
    shifted.close();
    offset.close();
    System.gc();
    assertArrayEquals(new float[] {3, 1, 5, 4}, run(outer, 1, 1, 2, -1));
    assertThrows(JitneyException.Closed.class, () -> run(shifted, 1));
  }

  private static final class Owner {
    final Tensor weights = Tensor.of(new float[] {2, 3});
    final Graph graph = Jitney.graph(this::scale, new Options().log(this::hear));
    int messages;

    Value scale(Value x) {
      return x.multiply(weights);
    }

    void hear(String topic, String message) {
      ++messages;
    }
  }

  @Test
  void aGraphWhoseFunctionRefersToItsOwnerIsCollected() {
    Owner owner = new Owner();
    assertArrayEquals(new float[] {2, 3}, run(owner.graph, 1));
    assertTrue(owner.messages > 0);
    WeakReference<Owner> watched = new WeakReference<>(owner);
    owner = null;
    System.gc();
    assertNull(watched.get());
  }
}
