import dev.jitney.DType;
import dev.jitney.Graph;
import dev.jitney.Jitney;
import dev.jitney.Ops;
import dev.jitney.Outputs;
import dev.jitney.Tensor;
import dev.jitney.Value;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.text.Normalizer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * Ranks some documents by how close they are in meaning to a query, with all-MiniLM-L6-v2. The model, the
 * pooling and the scoring compile as one.
 *
 * <pre>java -cp jitney.jar SemanticSearch.java model.onnx vocab.txt "how do I bake?" [documents.txt]</pre>
 */
public final class SemanticSearch {
  private static final List<String> DOCUMENTS = List.of("The bus to the harbour leaves every ten minutes.",
      "Knead the dough until it is smooth, then let it rise.",
      "The compiler fuses these loops into one kernel.", "Tomatoes want full sun and regular watering.",
      "Her caf\u00e9's espresso machine needs descaling.");

  private final WordPieces words;
  private final Graph embed;
  private final Graph rank;

  private SemanticSearch(Path model, Path vocabulary) throws IOException {
    words = new WordPieces(Files.readAllLines(vocabulary));
    Graph encoder = Jitney.load(model);
    embed = Jitney.graph(ids -> {
      Value mask = Ops.cast(Ops.notEqual(ids, WordPieces.PADDING), DType.I64);
      Value types = Ops.zeros(ids.shape(), DType.I64);
      Value hidden =
          encoder.call(Map.of("input_ids", ids, "attention_mask", mask, "token_type_ids", types)).get(0);
      Value sum = Ops.sum(hidden.multiply(Ops.unsqueeze(Ops.cast(mask, DType.F32), -1)), 1);
      return sum.multiply(Ops.rsqrt(Ops.sum(Ops.square(sum), 1, true)));
    });
    rank = Jitney.graph(List.of("query", "documents"), in -> {
      Value scores = Ops.linear(embed.call(in.get(0)).get(0), in.get(1));
      return Ops.topK(scores, Math.min(3, scores.size(-1)));
    });
  }

  /** One row of token ids for each text, padded to the longest. */
  private Tensor tokenize(List<String> texts) {
    List<long[]> rows = texts.stream().map(words::encode).toList();
    int longest = rows.stream().mapToInt(row -> row.length).max().orElse(0);
    return Tensor.ofNested(rows.stream().map(row -> Arrays.copyOf(row, longest)).toArray(long[][] ::new));
  }

  public static void main(String[] arguments) throws IOException {
    if (arguments.length < 3) {
      System.err.println("usage: SemanticSearch MODEL VOCABULARY QUERY [FILE_OF_LINES]");
      System.exit(2);
    }
    SemanticSearch search = new SemanticSearch(Path.of(arguments[0]), Path.of(arguments[1]));
    List<String> documents = arguments.length > 3 ? Files.readAllLines(Path.of(arguments[3])) : DOCUMENTS;
    Tensor index = Jitney.run(search.embed, search.tokenize(documents)).get(0);

    Outputs best = Jitney.run(search.rank, search.tokenize(List.of(arguments[2])), index);
    float[] scores = best.get(0).toFloatArray();
    long[] positions = best.get(1).toLongArray();
    for (int i = 0; i < scores.length; ++i) {
      System.out.printf(Locale.ROOT, "%.4f  %s%n", scores[i], documents.get((int) positions[i]));
    }
  }

  /** BERT's tokenizer for uncased text, enough for languages that put spaces between words. */
  private static final class WordPieces {
    static final long PADDING = 0;
    private static final int MOST_TOKENS = 256;
    private static final Pattern WORD = Pattern.compile("[\\p{L}\\p{N}]+|\\S");

    private final Map<String, Long> ids = new HashMap<>();

    WordPieces(List<String> vocabulary) {
      for (int id = 0; id < vocabulary.size(); ++id) ids.put(vocabulary.get(id), (long) id);
    }

    long[] encode(String text) {
      String plain =
          Normalizer.normalize(text.toLowerCase(Locale.ROOT), Normalizer.Form.NFD).replaceAll("\\p{Mn}", "");
      Stream<String> pieces = WORD.matcher(plain).results().flatMap(word -> split(word.group()).stream());
      List<String> tokens = new ArrayList<>(pieces.limit(MOST_TOKENS - 2).toList());
      tokens.add(0, "[CLS]");
      tokens.add("[SEP]");
      return tokens.stream().mapToLong(ids::get).toArray();
    }

    /** Takes the longest known piece, again and again. */
    private List<String> split(String word) {
      List<String> pieces = new ArrayList<>();
      for (int start = 0, end; start < word.length(); start = end) {
        String prefix = start == 0 ? "" : "##";
        end = word.length();
        while (end > start && !ids.containsKey(prefix + word.substring(start, end))) --end;
        if (end == start)
          return List.of("[UNK]");
        pieces.add(prefix + word.substring(start, end));
      }
      return pieces;
    }
  }
}
