package dev.jitney;

import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;

/** Text as native code takes it: real UTF-8, which JNI's own strings are not. */
final class Text {
  private Text() {}

  static String decode(byte[] bytes) {
    return new String(bytes, StandardCharsets.UTF_8);
  }

  static byte[] encode(String text) {
    return encodeAll(List.of(text));
  }

  /** Puts a zero byte behind each text. */
  static byte[] encodeAll(Collection<String> texts) {
    byte[] all = new byte[64];
    int size = 0;
    for (String text : texts) {
      if (text.indexOf(0) >= 0) {
        throw new JitneyException.InvalidInput(
            "\"" + text.replace("\0", "\\0") + "\" holds a zero character");
      }
      byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
      if (size + bytes.length >= all.length)
        all = Arrays.copyOf(all, 2 * (size + bytes.length));
      System.arraycopy(bytes, 0, all, size, bytes.length);
      size += bytes.length + 1;
    }
    return Arrays.copyOf(all, size);
  }

  static List<String> decodeAll(byte[] bytes) {
    List<String> texts = new ArrayList<>();
    for (int start = 0, end = 0; end < bytes.length; ++end) {
      if (bytes[end] != 0)
        continue;
      texts.add(new String(bytes, start, end - start, StandardCharsets.UTF_8));
      start = end + 1;
    }
    return List.copyOf(texts);
  }
}
