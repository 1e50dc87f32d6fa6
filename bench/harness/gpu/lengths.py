"""What it costs when each call has another length than the one before, so that its CUDA graph is updated."""

import statistics
import time
from collections.abc import Sequence

import numpy as np

from ..report import Row
from ..suite import MODELS, ensure_exported, make_inputs
from .compare import WARM_UP_CALLS, Settings
from .jitney_engine import JitneyEngine

MODEL = "minilm"
LENGTHS = range(70, 128, 8)
REPEATS = 20


def mean_seconds(calls: Sequence[JitneyEngine]) -> float:
    start = time.perf_counter()
    for engine in calls:
        engine.call()
    return (time.perf_counter() - start) / len(calls)


def measure_lengths(settings: Settings) -> Row:
    engines = [
        JitneyEngine(ensure_exported(MODEL), make_inputs(MODELS[MODEL], (1, length))) for length in LENGTHS
    ]
    engines[0].start()
    for engine in engines[1:]:
        engine.share_graph(engines[0])
    expected = [engine.output() for engine in engines]
    mean_seconds(engines * WARM_UP_CALLS)

    in_runs = [engine for engine in engines for _ in range(REPEATS)]
    rounds = [(mean_seconds(in_runs), mean_seconds(engines * REPEATS)) for _ in range(settings.rounds)]
    steady, changing = (1000 * statistics.median(times) for times in zip(*rounds, strict=True))
    row: Row = {
        "case": "lengths",
        f"a new length every {REPEATS} calls, ms": steady,
        "in each call, ms": changing,
    }
    agrees = all(np.array_equal(engine.output(), y) for engine, y in zip(engines, expected, strict=True))
    return row if agrees else row | {"failed": "a result has changed"}
