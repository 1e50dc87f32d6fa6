package dev.jitney;

import java.util.List;
import java.util.function.Function;
import java.util.function.Supplier;

/**
 * Decisions that depend on the contents of values. The trace ends at each one; when a call gets there, the
 * function is traced again from its start, with the outcome. Tracing ends by an {@link Error}, which a traced
 * function must let pass.
 */
public final class Control {
  private Control() {}

  /** The contents of a value, at most 64 KiB. What follows is planned once for each distinct content. */
  public static Tensor read(Operand value) {
    return Tensor.owning(Native.read(Trace.wordsOf(value)));
  }

  /** Runs one of two functions, chosen by a bool of one element. Their results may differ in shape. */
  public static List<Value> cond(
      Operand condition, Supplier<List<Value>> ifTrue, Supplier<List<Value>> ifFalse) {
    return Trace.resultsOf(Native.cond(Trace.wordsOf(condition), new Trace.Callback(none -> ifTrue.get()),
        new Trace.Callback(none -> ifFalse.get())));
  }

  /**
   * {@code while (condition(state)) state = body(state)}, planned once for each set of the state's shapes.
   */
  public static List<Value> whileLoop(Function<List<Value>, Value> condition,
      Function<List<Value>, List<Value>> body, List<? extends Operand> state) {
    return Trace.resultsOf(Native.whileLoop(new Trace.Callback(values -> List.of(condition.apply(values))),
        new Trace.Callback(body::apply), Trace.wordsOf(state)));
  }
}
