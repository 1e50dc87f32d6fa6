"""The command line of the package for a machine with a GPU."""

import argparse
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from ..report import Table, progress, save
from ..suite import CASES, ROOT, SUITES
from .compare import ENGINES, Settings, measure

SANITIZERS = ("memcheck", "racecheck")
PARTS = ("tests", *SANITIZERS, "bench")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="run", description="Tests Jitney on this GPU, and times it beside PyTorch."
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default, all")
    add("--filter", default="*Cuda*.*", help="GoogleTest's filter (default: %(default)s)")
    add(
        "--shard",
        nargs=2,
        type=int,
        default=[1, 1],
        metavar=("K", "N"),
        help="run the K-th of N shares of the tests",
    )
    names = [name for name in (*SUITES, *CASES) if "hub" not in name]
    add("--models", nargs="+", default=["main"], choices=names, metavar="NAME", help="of %(choices)s")
    add("--engines", nargs="+", default=ENGINES, choices=ENGINES)
    add("--rounds", type=int, default=5, help="turns for each engine (default: %(default)s)")
    add("--seconds", type=float, default=0.3, help="the length of a turn (default: %(default)s)")
    add("--torch-device", default="cuda", help="cpu tries the harness out without a GPU")
    add("--out", type=Path, default=ROOT / "results", help="the folder for the results")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part: {', '.join(sorted(unknown))}")
    if arguments.rounds < 1 or not 1 <= arguments.shard[0] <= arguments.shard[1]:
        parser.error("rounds must be at least 1, and a shard from 1 to N")
    return arguments


def test(part: str, arguments: argparse.Namespace) -> bool:
    shard, shards = arguments.shard
    command = ["env", f"GTEST_SHARD_INDEX={shard - 1}", f"GTEST_TOTAL_SHARDS={shards}"]
    if part in SANITIZERS:
        # Some tests make the driver refuse a call.
        command += ["compute-sanitizer", "--tool", part, "--error-exitcode", "1", "--report-api-errors", "no"]
    report = arguments.out / f"{part}-{shard}-of-{shards}.json"
    command += [str(ROOT / "bin" / "jitney_tests"), "--gtest_brief=1", f"--gtest_filter={arguments.filter}"]
    return subprocess.run([*command, f"--gtest_output=json:{report}"], check=False).returncode == 0


def bench(arguments: argparse.Namespace) -> bool:
    settings = Settings(arguments.engines, arguments.rounds, arguments.seconds, arguments.torch_device)
    machine = {"PyTorch": f"{version('torch')} on {settings.torch_device}"}
    if settings.torch_device != "cpu":
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        machine["GPU"] = subprocess.run(query, check=True, capture_output=True, text=True).stdout.strip()
    note = (
        "Each call takes and gives tensors on the GPU, and is waited for. The speedup is over the faster "
        "of PyTorch's modes, in the median round. "
        "Errors are from PyTorch in f32, relative to the largest output. "
        "Jitney's first call includes reading the model and uploading its weights; PyTorch's does not."
    )
    passed = True
    for case in [case for name in arguments.models for case in SUITES.get(name) or [CASES[name]]]:
        # A file for each, so that a run that is cut short keeps what it has measured.
        table = Table(f"{case.name} in f16", [measure(case, settings)], note)
        save([table], machine, arguments.out / case.name)
        passed &= "failed" not in table.rows[0]
    return passed


def main() -> int:
    arguments = parse_arguments()
    failed = []
    for part in arguments.parts or PARTS:
        progress(f"== {part} ==")
        if not (bench(arguments) if part == "bench" else test(part, arguments)):
            failed.append(part)
    progress(f"failed: {', '.join(failed)}" if failed else "all passed")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
