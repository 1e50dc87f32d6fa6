"""Jitney's own kernels, oneDNN, and the cover that tuning makes of both."""

from contextlib import ExitStack
from dataclasses import replace

from .engines import JITNEY, Engine, EngineError
from .plan import Plan
from .report import Row, Table, progress
from .speed import check_outputs
from .suite import SUITES, Case

BOTH = ["onednn", "cpu"]
TUNE_SECONDS = 40
LEAST_LIBRARY_SHARE = 0.9


def measure_case(case: Case, plan: Plan) -> Row:
    with ExitStack() as stack:
        own, library, tuned = engines = [stack.enter_context(Engine(JITNEY, plan.threads)) for _ in range(3)]
        own.load(case.model)
        library.load(case.model, targets=BOTH)
        tuned.load(case.model, targets=BOTH, tune_seconds=TUNE_SECONDS)
        own.run(case)
        error = max(check_outputs(case, [engine], plan.threads)[JITNEY] for engine in (library, tuned))
        counters = library.stats()
        share = counters["library_flops"] / counters["flops"]
        if share < LEAST_LIBRARY_SHARE:
            raise EngineError(f"oneDNN does only {share:.0%} of the arithmetic")
        # The differences are a few percent, so the turns are more and shorter than usual.
        seconds = replace(plan, rounds=4 * plan.rounds, seconds=plan.seconds / 2).alternate(engines)
        counters = tuned.stats()
    return {
        "model": case.name,
        "cpu ms": seconds[0] * 1e3,
        "onednn,cpu ms": seconds[1] * 1e3,
        "oneDNN's share": share,
        "tuned ms": seconds[2] * 1e3,
        "its share there": counters["library_flops"] / counters["flops"],
        "tuned speed vs the better list": min(seconds[:2]) / seconds[2],
        "timings": counters["candidates_timed"],
        "tuning s": counters["tune_seconds"],
        "error": error,
    }


def targets(plan: Plan) -> list[Table]:
    """The suite on oneDNN, and what tuning gains over the better of the two target lists."""
    table = Table(f"Targets and tuning, threads = {plan.threads}", note="Shares are of the arithmetic.")
    for case in plan.cases or SUITES["main"]:
        progress(case.name)
        try:
            table.add(measure_case(case, plan))
        except EngineError as error:
            table.add({"model": case.name, "failed": str(error)})
    return [table]
