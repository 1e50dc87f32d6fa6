"""How memory grows: with shapes, with loads, and with the length of attention."""

import random

from .engines import JITNEY, ONNXRUNTIME, TITLES, Engine
from .plan import Plan
from .report import MIB, Row, Table
from .suite import CASES, Case, Shape

CHECKPOINTS = 5


def growth(plan: Plan) -> list[Table]:
    """Resident memory over 10,000 shapes, and over 1,000 loads and drops."""
    shapes_each, loads_each = plan.scaled(10_000 // CHECKPOINTS), plan.scaled(1000 // CHECKPOINTS)
    mlp = CASES["mlp"]
    shapes: list[Shape] = [(batch + 1, mlp.shape[1]) for batch in range(shapes_each * CHECKPOINTS)]
    random.Random(0).shuffle(shapes)
    by_shapes = Table("Resident MiB after so many distinct batch sizes of the MLP")
    by_loads = Table("Resident MiB after so many loads, runs and drops")

    for name in plan.engines or (JITNEY, ONNXRUNTIME):
        with Engine(name, plan.threads) as engine:
            engine.load(mlp.model)
            row: Row = {"engine": TITLES[name]}
            for done in range(0, len(shapes), shapes_each):
                engine.sweep(shapes[done : done + shapes_each])
                row[str(done + shapes_each)] = engine.resident_bytes() / MIB
            by_shapes.add(row)
        for case in plan.cases or [mlp]:
            with Engine(name, plan.threads) as engine:
                engine.load(case.model)
                engine.run(case)
                row = {"model": case.name, "engine": TITLES[name]}
                for checkpoint in range(1, CHECKPOINTS + 1):
                    engine.reload(loads_each)
                    row[str(checkpoint * loads_each)] = engine.resident_bytes() / MIB
                by_loads.add(row)
    return [by_shapes, by_loads]


def attention(plan: Plan) -> list[Table]:
    """The memory of one transformer layer, up to length 4,096."""
    table = Table(f"Peak memory of one MiniLM layer, threads = {plan.threads}")
    for length in (512, 1024, 2048, 4096):
        case = Case("attention", "attention", (1, length))
        row: Row = {"length": length}
        for name in plan.engines or (JITNEY, ONNXRUNTIME):
            with Engine(name, plan.threads) as engine:
                engine.load(case.model)
                engine.run(case)
                row[f"{TITLES[name]} MiB"] = engine.own_peak_bytes() / MIB
                if name == JITNEY:
                    row["Jitney's arena MiB"] = engine.stats()["arena_bytes"] / MIB
        table.add(row)
    return [table]
