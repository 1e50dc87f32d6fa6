"""Times and checks the suite's cases beside ONNX Runtime."""

import json
import subprocess
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import geometric_mean

import numpy as np

from ..engines import JITNEY, ONNXRUNTIME, PROGRAMS, Engine, EngineError
from ..plan import Plan
from ..report import Row, Table, progress
from ..speed import TOLERANCE, speedup_column
from .cases import DECODERS, EMPTY_CASE, ONLY_CHECKED, STREAMED, TIMED, ensure_scripts, script_path

SPEED = speedup_column(ONNXRUNTIME)
PYTHON_SHARE = "Python's share"
# Beyond this share, a row says more about ONNX Runtime's bindings than about its kernels.
DOMINANT_SHARE = 0.25
STREAMS = 1000


def read_calls(name: str) -> list[dict[str, int]]:
    calls: list[dict[str, int]] = json.loads(script_path(name).read_text())["calls"]
    return calls


def disagreement(name: str, ours: Engine, theirs: Engine) -> float:
    """The largest error, as a share of the largest value that the same output has in any call."""
    actual, expected = ours.script_outputs(), theirs.script_outputs()
    if actual.keys() != expected.keys():
        raise EngineError(f"Jitney gave {len(actual)} outputs, not {len(expected)}")
    models = [call["model"] for call in read_calls(name)]
    errors: dict[tuple[int, int], float] = defaultdict(float)
    largest: dict[tuple[int, int], float] = defaultdict(float)
    for (call, output), wanted in sorted(expected.items()):
        got = actual[call, output]
        place = f"output {output} of call {call}"
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            raise EngineError(f"{place} is {got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}")
        if wanted.dtype.kind != "f" and not np.array_equal(got, wanted):
            raise EngineError(f"{place} differs in {np.count_nonzero(got != wanted)} elements")
        error = float(np.abs(np.subtract(got, wanted, dtype=np.float64)).max(initial=0))
        if not np.isfinite(error):
            raise EngineError(f"{place} is not finite")
        key = models[call], output
        errors[key] = max(errors[key], error)
        largest[key] = max(largest[key], float(np.abs(wanted).max(initial=0)))
    worst = max(error / (largest[key] or 1) for key, error in errors.items())
    if worst > TOLERANCE:
        raise EngineError(f"Jitney is off by {worst:.2g} of the largest output")
    return worst


def add_rows(table: Table, names: Sequence[str], measure: Callable[[str], Row]) -> None:
    ensure_scripts(names)
    for name in names:
        progress(name)
        try:
            table.add({"model": name} | measure(name))
        except EngineError as error:
            table.add({"model": name, "failed": str(error)})


def cost_of_python_call(plan: Plan, threads: int) -> float:
    ensure_scripts([EMPTY_CASE])
    with Engine(ONNXRUNTIME, threads) as engine:
        engine.load_script(script_path(EMPTY_CASE))
        return plan.alternate([engine])[0]


def time_cases(plan: Plan, threads: int) -> list[Table]:
    python_seconds = cost_of_python_call(plan, threads)
    steady = Table(
        f"Latency: shipped suite, threads = {threads}",
        note=(
            f"Times are of all of a case's calls. {PYTHON_SHARE} is the part of ONNX Runtime's time that as "
            f"many calls of an empty model take ({python_seconds * 1e6:.1f} us each). "
            "Jitney is called from C++."
        ),
    )
    first = Table(
        f"The first pass of a decoder, threads = {threads}",
        note="After loading, in a new process. Jitney packs the weights and plans every new length in it.",
    )

    def measure(name: str) -> Row:
        with Engine(JITNEY, threads) as jitney, Engine(ONNXRUNTIME, threads) as peer:
            for engine in (jitney, peer):
                engine.load_script(script_path(name))
            cold, peer_first = jitney.play(), peer.play()
            error = disagreement(name, jitney, peer)
            ours, theirs = plan.alternate([jitney, peer])
            if name in DECODERS:
                with Engine(JITNEY, threads, cache=jitney.cache) as second:
                    second.load_script(script_path(name))
                    warm, stats = second.play(), second.stats()
                row: Row = {"model": name, "ONNX Runtime ms": peer_first * 1e3, "empty cache ms": cold * 1e3}
                row |= {"filled cache ms": warm * 1e3, "of it planning": stats["trace_seconds"] * 1e3}
                first.add(row | {"plans": stats["plans_built"], "steady ms": ours * 1e3})
        calls = len(read_calls(name))
        return {
            "calls": calls,
            "Jitney ms": ours * 1e3,
            "ONNX Runtime ms": theirs * 1e3,
            SPEED: theirs / ours,
            PYTHON_SHARE: calls * python_seconds / theirs,
            "error": error,
        }

    add_rows(steady, plan.shipped_cases or list(TIMED), measure)
    add_means(steady)
    return [table for table in (steady, first) if table.rows]


def add_means(table: Table) -> None:
    """A table with a failed case gets no mean, which would flatter it."""
    if len(table.rows) < 2 or any("failed" in row for row in table.rows):
        return
    speeds = table.numbers(SPEED)
    fair = [
        speed
        for speed, share in zip(speeds, table.numbers(PYTHON_SHARE), strict=True)
        if share < DOMINANT_SHARE
    ]
    table.add({"model": "geometric mean", SPEED: geometric_mean(speeds)})
    if 0 < len(fair) < len(speeds):
        table.add({"model": f"where {PYTHON_SHARE} is under {DOMINANT_SHARE}", SPEED: geometric_mean(fair)})


def shipped(plan: Plan) -> list[Table]:
    """Files as people ship them, on real input: speech, text, images and tables."""
    return [table for threads in plan.thread_counts for table in time_cases(plan, threads)]


def agree(plan: Plan) -> list[Table]:
    """Checks DETR, a Piper voice and an XGBoost model, or other shipped cases, without timing them."""
    table = Table("Agreement with ONNX Runtime", note="Errors are shares of the largest output.")

    def measure(name: str) -> Row:
        with Engine(JITNEY, plan.threads) as jitney, Engine(ONNXRUNTIME, plan.threads) as peer:
            for engine in (jitney, peer):
                engine.load_script(script_path(name))
            error = disagreement(name, jitney, peer)
            stats = jitney.stats()
        return {"error": error, "plans": stats["plans_built"], "host steps": stats["host_steps"]}

    add_rows(table, plan.shipped_cases or list(ONLY_CHECKED), measure)
    return [table]


def streams(plan: Plan) -> list[Table]:
    """The tail latency of prepared Silero on one thread, over 1,000 streams that take turns."""
    table = Table(
        f"{plan.scaled(STREAMS)} streams on one thread, with their states updated in place",
        note=(
            "After `prepare` and one call. Allocations are counted in malloc, and a seccomp filter fails the "
            "case at the thread's first system call, which is also the only way to wait for a lock."
        ),
    )

    def measure(name: str) -> Row:
        command = [str(PROGRAMS / "jitney_bench_streams"), str(script_path(name)), str(plan.scaled(STREAMS))]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode != 0:
            raise EngineError(result.stderr.strip() or f"ended with status {result.returncode}")
        reply = json.loads(result.stdout)
        row: Row = {"calls": reply["calls"]}
        row |= {f"{name} us": seconds * 1e6 for name, seconds in reply["seconds"]}
        row |= {"allocations": reply["allocations"]}
        return row | ({"failed": "the calls allocate"} if reply["allocations"] else {})

    add_rows(table, plan.shipped_cases or list(STREAMED), measure)
    return [table]
