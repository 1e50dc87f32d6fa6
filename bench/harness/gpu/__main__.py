"""The command line of the package for a machine with a GPU."""

import argparse
import subprocess
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from ..report import Table, processor_name, progress, save
from ..suite import CASES, PADDED, SUITES, Case
from .compare import ENGINES, Settings, measure
from .decoding import measure_token
from .lengths import measure_lengths
from .tests import SANITIZERS, run_tests

SMOKE_TESTS = "CudaFragments.*:CudaCalls.Hot*:CudaModels.*"
BENCHMARKS = {
    "headline": (CASES["minilm-128"], CASES["resnet50"]),
    **{name: SUITES[name] for name in ("main", "batch", "held-out")},
    "padded": PADDED,
}
WITHOUT_PEER = {"token": measure_token, "lengths": measure_lengths}
# The most informative come first, in case time runs out.
PARTS = ("smoke", "headline", "tests", *WITHOUT_PEER, "main", "batch", "padded", *SANITIZERS, "held-out")
NOTE = (
    "In f16. Each call takes and gives tensors on the GPU, and is waited for. The speedup is over the faster "
    "of PyTorch's modes, in the median round. "
    "Errors are from PyTorch in f32, relative to the largest output. "
    "Jitney's first call includes reading the model and uploading its weights; PyTorch's does not."
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="run", description="Tests Jitney on this GPU, and times it beside PyTorch."
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}, or one case; by default, all those")
    add("--out", type=Path, default="results", help="the folder for results and logs (default: %(default)s)")
    add("--filter", default="*Cuda*.*", help="GoogleTest's filter (default: %(default)s)")
    add("--limit", type=float, default=450, help="seconds for a part of tests (default: %(default)s)")
    add("--engines", nargs="+", default=ENGINES, choices=ENGINES)
    add("--rounds", type=int, default=5, help="turns for each engine (default: %(default)s)")
    add("--seconds", type=float, default=0.3, help="the length of a turn (default: %(default)s)")
    add("--together", action="store_true", help="compile all cases at once, and report no first calls")
    add("--torch-device", default="cuda", help="cpu tries the harness out without a GPU")
    arguments = parser.parse_args()
    cases = {case.name for suite in BENCHMARKS.values() for case in suite}
    if unknown := set(arguments.parts) - set(PARTS) - cases:
        parser.error(f"unknown part: {', '.join(sorted(unknown))}")
    if arguments.rounds < 1:
        parser.error("rounds must be at least 1")
    return arguments


def cases_of(part: str) -> Sequence[Case]:
    return BENCHMARKS.get(part) or ([CASES[part]] if part in CASES else [])


def bench(name: str, cases: Sequence[Case], arguments: argparse.Namespace) -> bool:
    settings = Settings(arguments.engines, arguments.rounds, arguments.seconds, arguments.torch_device)
    machine = {"CPU": processor_name(), "PyTorch": f"{version('torch')} on {settings.torch_device}"}
    if settings.torch_device != "cpu":
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        machine["GPU"] = subprocess.run(query, check=True, capture_output=True, text=True).stdout.strip()
    table = Table(name, note=NOTE if cases else "")
    try:
        for row in measure(cases, settings, arguments.together) if cases else [WITHOUT_PEER[name](settings)]:
            table.add(row)
    finally:
        save([table], machine, arguments.out / name)
    return all("failed" not in row for row in table.rows)


def run_part(part: str, arguments: argparse.Namespace) -> bool:
    if cases_of(part) or part in WITHOUT_PEER:
        return bench(part, cases_of(part), arguments)
    selection = SMOKE_TESTS if part == "smoke" else arguments.filter
    sanitizer = part if part in SANITIZERS else None
    return run_tests(selection, sanitizer, arguments.limit, arguments.out / f"{part}.log")


def main() -> int:
    arguments = parse_arguments()
    arguments.out.mkdir(parents=True, exist_ok=True)
    parts = arguments.parts or PARTS
    cases = list(dict.fromkeys(case for part in parts for case in cases_of(part)))
    failed = []
    for part in parts:
        if arguments.together and cases_of(part):
            continue
        progress(f"== {part} ==")
        if not run_part(part, arguments):
            failed.append(part)
    if arguments.together and cases and not bench("together", cases, arguments):
        failed.append("together")
    progress(f"failed: {', '.join(failed)}" if failed else "all passed")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
