package dev.jitney;

import java.util.Locale;

/**
 * The type of a tensor's elements. A {@code BOOL} takes a byte, and so does each of the narrow types from
 * {@code F8E4M3FN} to {@code U2}, in its low bits. The last three are containers.
 */
public enum DType {
  F32,
  F64,
  F16,
  BF16,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  BOOL,
  F8E4M3FN,
  F8E4M3FNUZ,
  F8E5M2,
  F8E5M2FNUZ,
  F8E8M0,
  F4E2M1,
  I4,
  U4,
  I2,
  U2,
  STRING,
  SEQUENCE,
  MAP,
  NONE;

  private static final DType[] ALL = values();

  /** Null for a type that is not declared. */
  static DType of(long number) {
    return number < 0 ? null : ALL[(int) number];
  }

  /** The bytes in one element; 0 for what is not a number. */
  public int size() {
    return Native.sizeOf(ordinal());
  }

  /** The name that messages use, such as "f32". */
  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
