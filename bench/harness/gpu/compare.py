"""Jitney beside PyTorch, each in a process of its own, in alternating rounds."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..report import Row
from ..suite import Case, ensure_exported

ENGINES = ("jitney", "eager", "compile")
# Of the largest output. f16 keeps 11 bits, and a deep network adds up a few dozen such roundings.
TOLERANCE = 0.02


@dataclass(frozen=True)
class Settings:
    engines: Sequence[str]
    rounds: int
    seconds: float
    torch_device: str


class WorkerError(Exception):
    pass


class Worker:
    def __init__(self, kind: str, case: Case, settings: Settings, folder: Path, stack: ExitStack) -> None:
        self._kind = kind
        output = folder / f"{kind}.npy"
        command = [
            sys.executable,
            "-m",
            "harness.gpu.worker",
            kind,
            case.name,
            settings.torch_device,
            str(output),
        ]
        # Empty caches, so that a first call compiles everything.
        caches = {
            name: str(folder / name)
            for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH")
        }
        self._process = stack.enter_context(
            subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=os.environ | caches
            )
        )
        self.first_call = self._reply()
        self.output = np.load(output)

    def time(self, seconds: float) -> float:
        print(seconds, file=self._process.stdin, flush=True)
        return self._reply()

    def _reply(self) -> float:
        assert self._process.stdout is not None
        if line := self._process.stdout.readline():
            return float(line)
        raise WorkerError(f"{self._kind} ended with status {self._process.wait()}")


def measure(case: Case, settings: Settings) -> Row:
    ensure_exported(case.model)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        try:
            expected = Worker("reference", case, settings, Path(folder), stack).output
            workers = {kind: Worker(kind, case, settings, Path(folder), stack) for kind in settings.engines}
            rounds = [
                {kind: worker.time(settings.seconds) for kind, worker in workers.items()}
                for _ in range(settings.rounds)
            ]
        except WorkerError as error:
            return {"case": case.name, "failed": str(error)}

    row: Row = {"case": case.name}
    for kind, worker in workers.items():
        difference = float(np.abs(worker.output - expected).max() / np.abs(expected).max())
        row[f"{kind} ms"] = 1000 * statistics.median(times[kind] for times in rounds)
        row[f"{kind} first call s"] = worker.first_call
        row[f"{kind} error"] = difference
        if kind == "jitney" and not difference <= TOLERANCE:
            row["failed"] = "the result is wrong"
    peers = [kind for kind in workers if kind != "jitney"]
    if "jitney" in workers and peers:
        row["speedup"] = statistics.median(
            min(times[kind] for kind in peers) / times["jitney"] for times in rounds
        )
    if {"jitney", "compile"} <= workers.keys():
        row["first call speedup"] = workers["compile"].first_call / workers["jitney"].first_call
    return row
