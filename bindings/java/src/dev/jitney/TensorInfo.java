package dev.jitney;

import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;

/**
 * What a graph declares about an input or output. A traced function declares names alone.
 *
 * @param hasDefault whether a call may leave this input out
 * @param isOptional whether it may be {@link Tensor#none}
 * @param itemDtype the type of a sequence's items, which {@code axes} then describes, or of a map's values
 * @param keyDtype the type of a map's keys
 */
public record TensorInfo(String name, Optional<DType> dtype, Optional<List<Axis>> axes, boolean hasDefault,
    boolean isOptional, Optional<DType> itemDtype, Optional<DType> keyDtype) {
  /** A fixed size, or -1 for a free axis. The name may be empty. */
  public record Axis(long size, String name) {}

  static TensorInfo read(Object[] declaration) {
    List<String> names = Text.decodeAll((byte[]) declaration[0]);
    long[] numbers = (long[]) declaration[1];
    int rank = (int) numbers[5];
    List<Axis> axes =
        IntStream.range(0, rank).mapToObj(i -> new Axis(numbers[6 + i], names.get(1 + i))).toList();
    return new TensorInfo(names.get(0), typeOf(numbers[0]), Optional.ofNullable(rank < 0 ? null : axes),
        numbers[3] != 0, numbers[4] != 0, typeOf(numbers[1]), typeOf(numbers[2]));
  }

  private static Optional<DType> typeOf(long number) {
    return Optional.ofNullable(DType.of(number));
  }
}
