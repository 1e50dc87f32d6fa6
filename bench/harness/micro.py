"""Tabulates the Google Benchmark program."""

import json
import os
import subprocess

from .engines import PROGRAMS
from .plan import Plan
from .report import Row, Table


def micro(plan: Plan) -> list[Table]:
    """The overhead of a call, memory bandwidth, and single kernels."""
    environment = os.environ | {"JITNEY_THREADS": str(plan.threads), "JITNEY_CACHE_DIR": "off"}
    if plan.avx2:
        environment["JITNEY_CPU"] = "x86-64-v3"
    command = [
        str(PROGRAMS / "jitney_bench_micro"),
        "--benchmark_format=json",
        f"--benchmark_min_time={plan.seconds}",
    ]
    output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout

    table = Table(f"Microbenchmarks, threads = {plan.threads}")
    for result in json.loads(output)["benchmarks"]:
        microseconds = result["real_time"] * {"ns": 1e-3, "us": 1}[result["time_unit"]]
        row: Row = {"benchmark": result["name"].removesuffix("/real_time"), "µs": microseconds}
        table.rows.append(
            row | {rate: result[rate] for rate in ("GFLOP/s", "GB/s", "of_peak") if rate in result}
        )
    return [table]
