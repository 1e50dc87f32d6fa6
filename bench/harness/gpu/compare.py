"""Jitney beside PyTorch, each in a process of its own, in alternating rounds."""

import os
import statistics
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..report import Row
from ..suite import MODELS, Case, ensure_exported

ENGINES = ("jitney", "eager", "compile")
# Of the largest output. f16 keeps 11 bits, and a deep network adds up a few dozen such roundings.
TOLERANCE = 0.02
# Both engines record their CUDA graphs within these.
WARM_UP_CALLS = 4
# Several cases may share a model.
EXPORTS = {name: threading.Lock() for name in MODELS}


@dataclass(frozen=True)
class Settings:
    engines: Sequence[str]
    rounds: int
    seconds: float
    torch_device: str


def relative_error(actual: NDArray[np.float32], expected: NDArray[np.float32]) -> float:
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


class WorkerError(Exception):
    pass


class Worker:
    def __init__(
        self, kind: str, case: Case, settings: Settings, stack: ExitStack, environment: Mapping[str, str]
    ) -> None:
        self._kind = kind
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._output = folder / "output.npy"
        arguments = [kind, case.name, settings.torch_device, str(self._output)]
        # Empty caches, so that a first call compiles everything.
        caches = {
            name: str(folder / name)
            for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH")
        }
        self._process = stack.enter_context(
            subprocess.Popen(
                [sys.executable, "-m", "harness.gpu.worker", *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                env={**os.environ, **caches, **environment},
            )
        )

    def await_imports(self) -> None:
        self._reply()

    def start(self) -> None:
        self.first_call = self.time(0)
        self.output = np.load(self._output)

    def time(self, seconds: float) -> float:
        print(seconds, file=self._process.stdin, flush=True)
        return self._reply()

    def _reply(self) -> float:
        assert self._process.stdout is not None
        if line := self._process.stdout.readline():
            return float(line)
        raise WorkerError(f"{self._kind} ended with status {self._process.wait()}")


class Contest:
    """The engines of one case. A failure ends this case alone, and shows in its row."""

    def __init__(self, case: Case, settings: Settings, is_alone: bool) -> None:
        self._case = case
        self._settings = settings
        self._is_alone = is_alone
        self._stack = ExitStack()
        self._row: Row = {"case": case.name}

    def start(self) -> None:
        # Inductor would start a process for each core, in each case.
        environment = {} if self._is_alone else {"TORCHINDUCTOR_COMPILE_THREADS": "2", "OMP_NUM_THREADS": "2"}

        def launch(kind: str, stack: ExitStack) -> Worker:
            return Worker(kind, self._case, self._settings, stack, environment)

        try:
            with ExitStack() as briefly:
                reference = launch("reference", briefly)
                self._workers = {kind: launch(kind, self._stack) for kind in self._settings.engines}
                with EXPORTS[self._case.model]:
                    ensure_exported(self._case.model)
                reference.await_imports()
                reference.start()
            self._expected = reference.output
            for worker in self._workers.values():
                worker.await_imports()
            for worker in self._workers.values():
                worker.start()
        except (WorkerError, subprocess.CalledProcessError) as error:
            self._row["failed"] = str(error)

    def finish(self) -> Row:
        with self._stack:
            try:
                if "failed" not in self._row:
                    self._compare()
            except WorkerError as error:
                self._row["failed"] = str(error)
        return self._row

    def _compare(self) -> None:
        row, workers = self._row, self._workers
        rounds = [
            {kind: worker.time(self._settings.seconds) for kind, worker in workers.items()}
            for _ in range(self._settings.rounds)
        ]
        for kind, worker in workers.items():
            difference = relative_error(worker.output, self._expected)
            row[f"{kind} ms"] = 1000 * statistics.median(times[kind] for times in rounds)
            if self._is_alone:
                row[f"{kind} first call s"] = worker.first_call
            row[f"{kind} error"] = difference
            if kind == "jitney" and not difference <= TOLERANCE:
                row["failed"] = "the result is wrong"
        peers = [kind for kind in workers if kind != "jitney"]
        if "jitney" in workers and peers:
            row["speedup"] = statistics.median(
                min(times[kind] for kind in peers) / times["jitney"] for times in rounds
            )
        if self._is_alone and {"jitney", "compile"} <= workers.keys():
            row["first call speedup"] = workers["compile"].first_call / workers["jitney"].first_call


def measure(cases: Sequence[Case], settings: Settings, together: bool) -> Iterator[Row]:
    """With `together`, the cases compile at the same time. Either way, nothing else runs beside a round."""
    for group in [cases] if together else [[case] for case in cases]:
        contests = [Contest(case, settings, not together) for case in group]
        with ThreadPoolExecutor(len(contests)) as pool:
            list(pool.map(Contest.start, contests))
        for contest in contests:
            yield contest.finish()
