package dev.jitney;

/** Why a call failed. The codes are the same in every binding. */
public enum ErrorCode {
  INVALID_INPUT,
  INVALID_MODEL,
  UNSUPPORTED,
  NOT_PREPARED,
  CANCELLED,
  DEADLINE,
  OUT_OF_MEMORY,
  CLOSED,
  INTERNAL,
}
