"""Language models in 4 bits, a token at a time."""

from statistics import median

import numpy as np
from numpy.typing import NDArray

from .engines import JITNEY, ONNXRUNTIME, Engine
from .low_precision import ERROR_MARGIN
from .plan import Plan
from .report import Row, Table, progress
from .shipped.cases import FOUR_BIT, READ_TOKENS, ensure_scripts, script_path
from .speed import speedup_column

# The prompt and one token. They pack the weights, which ONNX Runtime does when it loads.
FIRST_CALLS = 2


def logits_of(engine: Engine, name: str) -> NDArray[np.float32]:
    engine.load_script(script_path(name))
    outputs = engine.script_outputs(first_only=True)
    return np.concatenate([outputs[key][0] for key in sorted(outputs)], dtype=np.float32)


def measure(plan: Plan, name: str) -> Row:
    with Engine(ONNXRUNTIME, plan.threads) as reference:
        expected = logits_of(reference, FOUR_BIT[name])
    with Engine(JITNEY, plan.threads) as own, Engine(ONNXRUNTIME, plan.threads) as peer:
        own_error, peer_error = (
            float(np.linalg.norm(logits_of(engine, name) - expected) / np.linalg.norm(expected))
            for engine in (own, peer)
        )
        rounds = []
        for _ in range(plan.rounds):
            with Engine(JITNEY, plan.threads, cache=own.cache) as fresh:
                fresh.load_script(script_path(name))
                fresh.play(FIRST_CALLS)
                planned = fresh.stats()["trace_seconds"]
                first = fresh.play()
                rounds.append((first, fresh.stats()["trace_seconds"] - planned, fresh.play(), peer.play()))
    first, planning, again, theirs = (median(column) for column in zip(*rounds, strict=True))
    row: Row = {
        "model": name,
        "Jitney tokens/s": READ_TOKENS / first,
        "ONNX Runtime tokens/s": READ_TOKENS / theirs,
        speedup_column(ONNXRUNTIME): theirs / first,
        "planning's share": planning / first,
        "speed with known lengths": theirs / again,
        "Jitney's error": own_error,
        "ONNX Runtime's error": peer_error,
    }
    return row if own_error <= ERROR_MARGIN * peer_error else row | {"failed": "too far from f32"}


def decoding(plan: Plan) -> list[Table]:
    """4-bit language models over 128 tokens, with a new plan for each."""
    table = Table(
        f"Decoding in 4 bits, threads = {plan.threads}",
        note=(
            "Each of Jitney's rounds is a new process, which has seen only the prompt and one token. "
            "An error is the norm of the logits' difference from the f32 model's, over the norm of those."
        ),
    )
    for name in plan.shipped_cases or FOUR_BIT:
        progress(name)
        ensure_scripts([name, FOUR_BIT[name]])
        table.add(measure(plan, name))
    return [table]
