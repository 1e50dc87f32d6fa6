package dev.jitney;

import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** A row of one of the C API's tables. */
record Row(Map<String, Object> cells) {
  /** In each row, the name of a column is followed by its cell. */
  static List<Row> all(Object[] table) {
    return Arrays.stream(table).map(row -> read((Object[]) row)).toList();
  }

  static Row only(Object[] table) {
    return all(table).get(0);
  }

  private static Row read(Object[] row) {
    Map<String, Object> cells = new LinkedHashMap<>();
    for (int i = 0; i < row.length; i += 2) cells.put(Text.decode((byte[]) row[i]), unwrap(row[i + 1]));
    return new Row(cells);
  }

  private static Object unwrap(Object cell) {
    if (cell instanceof long[] integer)
      return integer[0];
    if (cell instanceof double[] real)
      return real[0];
    return cell;
  }

  long integer(String column) {
    return (Long) cells.get(column);
  }

  double real(String column) {
    return (Double) cells.get(column);
  }

  String text(String column) {
    return Text.decode((byte[]) cells.get(column));
  }

  List<String> texts(String column) {
    return Text.decodeAll((byte[]) cells.get(column));
  }
}
