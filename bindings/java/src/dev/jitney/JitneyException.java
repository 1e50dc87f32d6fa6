package dev.jitney;

/** Every failure that Jitney reports, with a subclass for each code. A graph stays usable after one. */
public abstract class JitneyException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** Why the call failed. */
  private final ErrorCode code;

  private JitneyException(ErrorCode code, String message) {
    super(message);
    this.code = code;
  }

  public ErrorCode code() {
    return code;
  }

  static JitneyException of(ErrorCode code, String message) {
    return switch (code) {
      case INVALID_INPUT -> new InvalidInput(message);
      case INVALID_MODEL -> new InvalidModel(message);
      case UNSUPPORTED -> new Unsupported(message);
      case NOT_PREPARED -> new NotPrepared(message);
      case CANCELLED -> new Cancelled(message);
      case DEADLINE -> new Deadline(message);
      case OUT_OF_MEMORY -> new OutOfMemory(message);
      case CLOSED -> new Closed(message);
      case INTERNAL -> new Internal(message);
    };
  }

  /** An argument is wrong; the message says which, and why. */
  public static final class InvalidInput extends JitneyException {
    private static final long serialVersionUID = 1;

    InvalidInput(String message) {
      super(ErrorCode.INVALID_INPUT, message);
    }
  }

  /** The file or the bytes are not a sound ONNX model. */
  public static final class InvalidModel extends JitneyException {
    private static final long serialVersionUID = 1;

    InvalidModel(String message) {
      super(ErrorCode.INVALID_MODEL, message);
    }
  }

  /** The model or an option asks for what Jitney cannot do. */
  public static final class Unsupported extends JitneyException {
    private static final long serialVersionUID = 1;

    Unsupported(String message) {
      super(ErrorCode.UNSUPPORTED, message);
    }
  }

  /** A strict mode refused to trace or compile for these shapes. */
  public static final class NotPrepared extends JitneyException {
    private static final long serialVersionUID = 1;

    NotPrepared(String message) {
      super(ErrorCode.NOT_PREPARED, message);
    }
  }

  /** The call was cancelled. */
  public static final class Cancelled extends JitneyException {
    private static final long serialVersionUID = 1;

    Cancelled(String message) {
      super(ErrorCode.CANCELLED, message);
    }
  }

  /** The call ran out of time. */
  public static final class Deadline extends JitneyException {
    private static final long serialVersionUID = 1;

    Deadline(String message) {
      super(ErrorCode.DEADLINE, message);
    }
  }

  /** Native memory ran out. */
  public static final class OutOfMemory extends JitneyException {
    private static final long serialVersionUID = 1;

    OutOfMemory(String message) {
      super(ErrorCode.OUT_OF_MEMORY, message);
    }
  }

  /** A graph or a tensor was used after it had been closed. */
  public static final class Closed extends JitneyException {
    private static final long serialVersionUID = 1;

    Closed(String message) {
      super(ErrorCode.CLOSED, message);
    }
  }

  /** A fault in Jitney itself. */
  public static final class Internal extends JitneyException {
    private static final long serialVersionUID = 1;

    Internal(String message) {
      super(ErrorCode.INTERNAL, message);
    }
  }
}
