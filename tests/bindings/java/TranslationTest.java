import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.jitney.Graph;
import dev.jitney.Jitney;
import dev.jitney.JitneyException;
import dev.jitney.Tensor;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class TranslationTest {
  @TempDir Path folder;

  @Test
  void aTranslationComputesWhatItsGraphDoes() throws Exception {
    Graph model = Jitney.load(Models.scaleAndRectify());
    Tensor x = Tensor.of(new float[] {4, -1}, 1, 2);
    Jitney.translate(model, Map.of(Models.INPUT, x), "onnx", folder);
    Graph translated = Jitney.load(folder.resolve("model.onnx"));
    assertArrayEquals(
        new float[] {8, 3}, Jitney.run(translated, Map.of(Models.INPUT, x)).get(0).toFloatArray());
    Jitney.translate(model, List.of(x), "torch", folder);
    assertTrue(Files.readString(folder.resolve("model.py")).contains("def build()"));
    assertThrows(
        JitneyException.InvalidInput.class, () -> Jitney.translate(model, List.of(x), "jax", folder));
  }
}
