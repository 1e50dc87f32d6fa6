"""One engine on one case.

It replies once when it is ready, and then to each line: with the time of its first call, later of a round.
"""

import os
import statistics
import sys
import time
from typing import Any

import numpy as np

from ..suite import CASES, MODELS, make_inputs, model_path
from .compare import WARM_UP_CALLS
from .jitney_engine import JitneyEngine


def make_engine(kind: str, case_name: str, torch_device: str) -> Any:
    case = CASES[case_name]
    inputs = make_inputs(MODELS[case.model], case.shape)
    if kind == "jitney":
        return JitneyEngine(model_path(case.model), inputs)
    from .torch_engine import TorchEngine

    return TorchEngine(kind, MODELS[case.model], inputs, torch_device)


def main(kind: str, case_name: str, torch_device: str, output: str) -> None:
    # Whatever a library prints must not pass for a reply.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    engine = make_engine(kind, case_name, torch_device)

    def seconds_of(work: Any) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    print(0, file=replies)
    if not sys.stdin.readline():
        return
    first_call = seconds_of(engine.start)
    for _ in range(WARM_UP_CALLS):
        engine.call()
    np.save(output, engine.output())
    print(first_call, file=replies)
    for line in sys.stdin:
        end = time.perf_counter() + float(line)
        samples = [seconds_of(engine.call)]
        while time.perf_counter() < end:
            samples.append(seconds_of(engine.call))
        print(statistics.median(samples), file=replies)


if __name__ == "__main__":
    main(*sys.argv[1:])
