import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.jitney.Cache;
import dev.jitney.Cancellation;
import dev.jitney.Control;
import dev.jitney.DType;
import dev.jitney.Graph;
import dev.jitney.Jitney;
import dev.jitney.JitneyException;
import dev.jitney.Ops;
import dev.jitney.Options;
import dev.jitney.Outputs;
import dev.jitney.PrepareOptions;
import dev.jitney.RunOptions;
import dev.jitney.Tensor;
import dev.jitney.TensorInfo;
import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class GraphTest {
  private final byte[] model = Models.scaleAndRectify();

  static Map<String, Tensor> ones(int rows) {
    float[] values = new float[2 * rows];
    Arrays.fill(values, 1);
    return Map.of(Models.INPUT, Tensor.of(values, rows, 2));
  }

  @Test
  void loadsFromAPathBytesAndAResource(@TempDir Path folder) throws IOException {
    Path file = Files.write(folder.resolve("model.onnx"), model);
    Files.write(
        folder.resolve("Models.class"), Models.class.getResourceAsStream("Models.class").readAllBytes());
    try (URLClassLoader loader = new URLClassLoader(new URL[] {folder.toUri().toURL()}, null)) {
      Graph resource = Jitney.loadResource(loader.loadClass("Models"), "/model.onnx");
      for (Graph graph : List.of(Jitney.load(file), Jitney.load(model), resource)) {
        Outputs outputs = Jitney.run(graph, ones(1));
        graph.close();
        assertArrayEquals(new float[] {2, 0}, outputs.get("y").toFloatArray());
        assertThrows(JitneyException.Closed.class, graph::stats);
      }
    } catch (ClassNotFoundException missing) {
      throw new AssertionError(missing);
    }
    assertThrows(JitneyException.InvalidModel.class, () -> Jitney.loadResource(Models.class, "/none.onnx"));
    assertThrows(JitneyException.InvalidModel.class, () -> Jitney.load(new byte[] {1, 2, 3}));
  }

  @Test
  void describesItself() {
    Graph graph = Jitney.load(model);
    var axes = Optional.of(List.of(new TensorInfo.Axis(-1, "batch"), new TensorInfo.Axis(2, "")));
    assertEquals(List.of(new TensorInfo(Models.INPUT, Optional.of(DType.F32), axes, false, false,
                     Optional.empty(), Optional.empty())),
        graph.inputs());
    assertEquals("y", graph.outputs().get(0).name());
    assertEquals("tests", graph.metadata().producerName());
    assertEquals(Map.of("", 17L), graph.metadata().opsets());
    assertEquals(Map.of("labels", "cat,dog"), graph.metadata().properties());
    assertEquals(Optional.empty(), Jitney.graph(x -> x).inputs().get(0).axes());
    var step = Jitney.profile(graph, ones(2), 2).get(0);
    assertTrue(step.sources().contains("rectify"));
    assertEquals("cpu", step.target());
  }

  @Test
  void namesStayText() {
    Graph graph = Jitney.load(model);
    TensorTest.assertRefused(Models.INPUT, () -> Jitney.run(graph, Map.of()));
    TensorTest.assertRefused("𝒳", () -> Jitney.run(graph, Map.of("𝒳", Tensor.scalar(1f))));
    TensorTest.assertRefused("zero character", () -> Jitney.run(graph, Map.of("a\0", Tensor.scalar(1f))));
    TensorTest.assertRefused("[y]", () -> Jitney.run(graph, ones(1)).get("z"));
  }

  @Test
  void derivesGraphs() {
    Graph inner = Jitney.load(model).withOutputs("scaled").bind(ones(1));
    assertArrayEquals(new float[] {2, -3}, Jitney.run(inner).get("scaled").toFloatArray());
  }

  @Test
  void cutsPinsAndTunes() {
    Options options = new Options().pin("0", "scale", "cpu").pin("1", "1", "cpu").tune(true).tuneSeconds(0.5);
    Graph front = Jitney.load(model, options).cutOut("0", "scale");
    assertArrayEquals(new float[] {2, -3}, Jitney.run(front, ones(1)).get("scaled").toFloatArray());
    TensorTest.assertRefused("backwards", () -> Jitney.load(model, options.pin("rectify", "0", "cpu")));
  }

  @Test
  void aStrictGraphRunsWhatWasPrepared() {
    Graph graph = Jitney.load(model, new Options().strict(Options.Strict.NO_TRACE).maxPlans(7).threads(1));
    Jitney.prepare(graph, ones(1));
    Jitney.prepareShapes(graph, Map.of(Models.INPUT, new long[] {2, 2}));
    Jitney.prepareRanges(graph, "batch=3..4");
    for (int rows = 1; rows <= 4; ++rows) Jitney.run(graph, ones(rows));
    assertThrows(JitneyException.NotPrepared.class, () -> Jitney.run(graph, ones(5)));
    assertEquals(4, graph.stats().plansBuilt());
    assertEquals(4, graph.stats().planHits());
    assertTrue(Jitney.processStats().asMap().get("trace_seconds").doubleValue() > 0);
    TensorTest.assertRefused(
        "more than 2", () -> Jitney.prepareRanges(graph, "batch=1..3", new PrepareOptions().rangeLimit(2)));
  }

  @Test
  void optionsReachTheCompilerAndTheCache(@TempDir Path folder) {
    List<String> heard = new CopyOnWriteArrayList<>();
    Options options = new Options().cacheDir(folder.resolve("cache")).cacheLimit(1 << 20).cacheMaxEntries(9);
    Graph graph = Jitney.graph(x
        -> Ops.asinh(Ops.mish(x)),
        options.targets("cpu")
            .precision("f32")
            .specialize(Options.Specialize.EXACT)
            .diskCache(true)
            .cacheLayers(folder.resolve("layer"))
            .disabledPasses("simplify")
            .log((topic, text) -> heard.add(topic))
            .observer((stage, text) -> heard.add(stage)));
    System.gc();
    Jitney.run(graph, Tensor.of(new float[11]));
    assertTrue(heard.containsAll(List.of("cache", "trace", "plan")), heard.toString());
    assertFalse(heard.contains("simplify"));

    assertEquals(new Cache.Usage(9, 1 << 20), Cache.stats(options).limit());
    assertEquals("", Cache.list(options).get(0).problem());
    assertEquals(List.of(), Cache.verify(options));
    assertEquals(0, Cache.prune(options).entries());
    assertEquals(graph.stats().kernelsCompiled(), Cache.clear(options).entries());
    TensorTest.assertRefused("\"threads\"", () -> Jitney.load(model, options.set("thread", "1")));
    assertThrows(JitneyException.Unsupported.class, () -> Jitney.load(model, options.targets("abacus")));
  }

  @Test
  void limitsEndACall() {
    Graph graph = Jitney.load(model);
    Cancellation stop = new Cancellation();
    RunOptions limits = new RunOptions().cancellation(stop).timeout(Duration.ofDays(400_000));
    assertEquals(1, Jitney.run(graph, ones(1), limits).size());
    assertThrows(
        JitneyException.Deadline.class, () -> Jitney.run(graph, ones(1), limits.timeout(Duration.ZERO)));
    stop.cancel();
    assertThrows(JitneyException.Cancelled.class, () -> Jitney.run(graph, ones(1), limits));
    var future = Jitney.runAsync(graph, ones(1), limits, Runnable::run);
    assertInstanceOf(
        JitneyException.Cancelled.class, assertThrows(CompletionException.class, future::join).getCause());
  }

  @Test
  void aFutureHoldsItsGraphAndInputs() {
    Graph graph = Jitney.load(model);
    Map<String, Tensor> inputs = ones(1);
    List<Runnable> queue = new ArrayList<>();
    var kept = Jitney.runAsync(graph, inputs, new RunOptions(), queue::add);
    var dropped = Jitney.runAsync(graph, inputs, new RunOptions(), queue::add);
    graph.close();
    inputs.values().forEach(Tensor::close);
    assertTrue(dropped.cancel(true));
    queue.forEach(Runnable::run);
    assertArrayEquals(new float[] {2, 0}, kept.join().get(0).toFloatArray());
    assertThrows(CancellationException.class, dropped::join);
  }

  @Test
  void cancellingAFutureStopsAnEndlessLoop() throws InterruptedException {
    CountDownLatch started = new CountDownLatch(1);
    Graph endless = Jitney.graph(x
        -> Control
            .whileLoop(state
                -> Ops.greater(state.get(0), 0),
                state
                -> {
                  started.countDown();
                  return state;
                },
                List.of(x))
            .get(0));
    var future = Jitney.runAsync(endless, List.of(Tensor.scalar(1f)));
    started.await();
    assertTrue(future.cancel(true));
    assertEquals(0f, Jitney.runAsync(endless, List.of(Tensor.scalar(0f))).join().get(0).toNestedArray());
  }
}
