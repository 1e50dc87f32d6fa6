package dev.jitney;

import java.util.AbstractList;
import java.util.List;
import java.util.RandomAccess;

/**
 * The outputs of a call, by position or by name.
 *
 * @param <T> {@link Tensor}, or {@link Value} inside a trace
 */
public class Results<T> extends AbstractList<T> implements RandomAccess {
  private final byte[] names;
  private final List<T> items;

  Results(byte[] names, List<T> items) {
    this.names = names;
    this.items = items;
  }

  @Override
  public int size() {
    return items.size();
  }

  @Override
  public T get(int index) {
    return items.get(index);
  }

  public T get(String name) {
    int index = names().indexOf(name);
    if (index < 0)
      throw new JitneyException.InvalidInput("unknown output \"" + name + "\": there are " + names());
    return items.get(index);
  }

  public List<String> names() {
    return Text.decodeAll(names);
  }
}
