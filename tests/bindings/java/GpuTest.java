import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.jitney.DType;
import dev.jitney.Graph;
import dev.jitney.Jitney;
import dev.jitney.JitneyException;
import dev.jitney.Ops;
import dev.jitney.Options;
import dev.jitney.RunOptions;
import dev.jitney.Tensor;
import java.util.List;
import java.util.OptionalInt;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

class GpuTest {
  private static Graph twice() {
    return Jitney.graph(x -> Ops.add(x, x), new Options().targets("cuda").device(0));
  }

  @Test
  void aMissingGpuIsNamed() {
    String message = assertThrows(JitneyException.Unsupported.class, GpuTest::twice).getMessage();
    assertTrue(message.contains("NVIDIA driver"), message);
  }

  @Test
  @Tag("gpu")
  void tensorsStayOnTheDevice() {
    RunOptions options = new RunOptions().deviceOutputs(true).stream(1);
    try (Graph graph = twice(); Tensor x = Tensor.of(new float[] {1, 2}).toDevice(0);
        Tensor y = Jitney.run(graph, List.of(x), options).get(0)) {
      assertEquals(OptionalInt.of(0), y.device());
      assertThrows(JitneyException.InvalidInput.class, y::toFloatArray);
      Tensor view = Tensor.deviceView(DType.F32, 0, y.deviceAddress(), y.bytes(), 2);
      for (int i = 0; i < 2; i++) Jitney.runInto(graph, List.of(y), List.of(view), options);
      assertArrayEquals(new float[] {8, 16}, y.toHost().toFloatArray());
      assertEquals(2, graph.stats().graphLaunches());
      assertTrue(graph.stats().deviceBytes() > 0);
    }
  }
}
