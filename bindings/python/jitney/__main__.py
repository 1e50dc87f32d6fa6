"""The `jitney` command: the native program that the wheel carries."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores it, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.environ.setdefault("JITNEY_PYTHON", sys.executable)  # where `compare` looks for other systems
    os.execv(Path(__file__).with_name("jitney"), ["jitney", *sys.argv[1:]])


if __name__ == "__main__":
    main()
