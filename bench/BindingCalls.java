import dev.jitney.Graph;
import dev.jitney.Jitney;
import dev.jitney.Options;
import dev.jitney.Tensor;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;

/** Java's side of harness/bindings.py, which describes the arguments and the requests. */
public final class BindingCalls {
  private static final int LENGTH = 128;
  private static final int TINY_SIZE = 8;
  /** So that reading the clock is lost in a sample. */
  private static final int TINY_CALLS_IN_SAMPLE = 1000;
  private static final int CALLS_TO_COMPILE = 30_000;

  private BindingCalls() {}

  private static Tensor directFloats() {
    return Tensor.view(
        ByteBuffer.allocateDirect(4 * TINY_SIZE).order(ByteOrder.nativeOrder()).asFloatBuffer(), TINY_SIZE);
  }

  private static Runnable tinyCall(boolean byName, Options options) {
    Graph graph = Jitney.graph((a, b) -> a.multiply(b).add(1), options);
    List<Tensor> inputs = List.of(directFloats(), directFloats());
    Map<String, Tensor> named = Map.of("0", inputs.get(0), "1", inputs.get(1));
    List<Tensor> outputs = List.of(directFloats());
    if (byName)
      return () -> Jitney.runInto(graph, named, outputs);
    return () -> Jitney.runInto(graph, inputs, outputs);
  }

  /** A model's calls are too few for the JVM to compile the binding, as it has in a service that is up. */
  private static Runnable modelCall(Path model, Options options) {
    Runnable trivial = encoderCall(Jitney.graph(List.of("input_ids", "attention_mask"), values -> values));
    for (int i = 0; i < CALLS_TO_COMPILE; ++i) trivial.run();
    return encoderCall(Jitney.load(model, options));
  }

  private static Runnable encoderCall(Graph graph) {
    long[] ones = new long[LENGTH];
    Arrays.fill(ones, 1);
    return () -> {
      try (Tensor ids = Tensor.of(ones, 1, LENGTH); Tensor mask = Tensor.of(ones, 1, LENGTH)) {
        Jitney.run(graph, Map.of("input_ids", ids, "attention_mask", mask)).close();
      }
    };
  }

  private static double medianSeconds(Runnable call, int callsInSample, double seconds) {
    List<Long> samples = new ArrayList<>();
    long end = System.nanoTime() + (long) (seconds * 1e9);
    do {
      long start = System.nanoTime();
      for (int i = 0; i < callsInSample; ++i) call.run();
      samples.add(System.nanoTime() - start);
    } while (System.nanoTime() < end);
    Collections.sort(samples);
    return samples.get(samples.size() / 2) / 1e9 / callsInSample;
  }

  public static void main(String[] arguments) throws IOException {
    Options options = new Options().threads(Integer.parseInt(arguments[1]));
    boolean isTiny = arguments[0].startsWith("tiny");
    Runnable call = isTiny ? tinyCall(arguments[0].equals("tiny-named"), options)
                           : modelCall(Path.of(arguments[0]), options);
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = requests.readLine()) != null;) {
      System.out.println(medianSeconds(call, isTiny ? TINY_CALLS_IN_SAMPLE : 1, Double.parseDouble(line)));
    }
  }
}
