"""A graph in a server: many callers, a new model under load, and idleness."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from .engines import JITNEY, ONNXRUNTIME, TITLES, Engine
from .plan import Plan
from .report import MIB, Table
from .suite import CASES, ensure_exported

CALLERS = 8
# Calls queue for the CPUs, so a round needs longer to settle than one with a single caller.
SLOWER = 4


def callers(plan: Plan) -> list[Table]:
    """The throughput of eight callers on one graph."""
    table = Table(f"{CALLERS} callers on one graph, threads = {plan.threads}")
    longer = replace(plan, seconds=plan.seconds * SLOWER)
    for case in plan.cases or [
        CASES[name] for name in ("minilm-16", "minilm-128", "resnet50", "mobilenetv2")
    ]:
        with Engine(JITNEY, plan.threads) as jitney, Engine(ONNXRUNTIME, plan.threads) as peer:
            for engine in (jitney, peer):
                engine.load(case.model)
                engine.run(case)
            weights_alone = jitney.stats()["weight_bytes"]
            ours, theirs = longer.alternate([jitney, peer], "calls_per_second", CALLERS)
            table.add(
                {
                    "model": case.name,
                    "Jitney calls/s": ours,
                    "ONNX Runtime calls/s": theirs,
                    "speed": ours / theirs,
                    "weights MiB, one caller": weights_alone / MIB,
                    f"weights MiB, {CALLERS} callers": jitney.stats()["weight_bytes"] / MIB,
                }
            )
    return [table]


def write_retrained(source: Path, target: Path) -> None:
    """The same architecture with other weights, so that none can be shared."""
    model = onnx.load(source)
    for weight in model.graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT:
            changed = onnx.numpy_helper.to_array(weight) * np.float32(0.99)
            weight.CopyFrom(onnx.numpy_helper.from_array(changed, weight.name))
    onnx.save(model, target)


def swap(plan: Plan) -> list[Table]:
    """The p99 of eight callers while a new model is loaded, prepared and swapped in."""
    table = Table(f"Swapping in new weights under {CALLERS} callers, threads = {plan.threads}")
    for case in plan.cases or [CASES["minilm-128"]]:
        with tempfile.TemporaryDirectory(prefix="jitney-bench-") as folder:
            retrained = Path(folder) / "retrained.onnx"
            write_retrained(ensure_exported(case.model), retrained)
            for name in (JITNEY, ONNXRUNTIME):
                with Engine(name, plan.threads) as engine:
                    engine.load(case.model)
                    engine.run(case)
                    engine.time(0, callers=CALLERS)
                    steady = engine.time(plan.seconds * SLOWER * plan.rounds, callers=CALLERS)
                    during = engine.swap(retrained, callers=CALLERS, seconds_after=plan.seconds)
                table.add(
                    {
                        "model": case.name,
                        "engine": TITLES[name],
                        "steady p99 ms": steady["p99_seconds"] * 1e3,
                        "swapping p99 ms": during["p99_seconds"] * 1e3,
                        "calls meanwhile": during["calls"],
                        "swap s": during["seconds"],
                    }
                )
    return [table]


def idle(plan: Plan) -> list[Table]:
    """The CPU time that a process uses once a call has returned."""
    table = Table(f"CPU time in the half second that starts 10 ms after a call, threads = {plan.threads}")
    for case in plan.cases or [CASES["minilm-128"]]:
        for name in plan.engines or (JITNEY, ONNXRUNTIME):
            with Engine(name, plan.threads) as engine:
                engine.load(case.model)
                engine.run(case)
                worst = max(engine.cpu_seconds_when_idle(after=0.01, during=0.5) for _ in range(plan.rounds))
            table.add({"model": case.name, "engine": TITLES[name], "CPU ms, worst round": worst * 1e3})
    return [table]
