"""Translates cases in ONNX's test layout, and has player.py run them."""

import ctypes
import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from command import PROGRAMS

FULL = bool(os.environ.get("JITNEY_TEST_FULL"))
needs_full = pytest.mark.skipif(not FULL, reason="scripts/test --full has PyTorch and TensorFlow")
# TensorFlow has an environment of its own.
PYTHONS = {"tensorflow": os.environ.get("JITNEY_TENSORFLOW_PYTHON", sys.executable)}


def has_tensorrt():
    try:
        return importlib.util.find_spec("tensorrt") is not None and ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


TARGETS = [
    "onnx",
    "tensorrt-definitions",
    pytest.param("torch", marks=needs_full),
    pytest.param("tensorflow", marks=needs_full),
    pytest.param("tensorrt", marks=pytest.mark.skipif(not has_tensorrt(), reason="needs TensorRT and a GPU")),
]


class Translations:
    """An output may be off by 1e-4 of its largest element, or of `least_scale` if that is more."""

    def __init__(self, target, folder, least_scale=1.0):
        self.target, self.folder, self.least_scale = target, folder, least_scale
        self.jobs, self.refusals = [], {}

    def add(self, case):
        """Gives the translation's folder. Where data decides a shape, all inputs but the first are bound."""
        graph = onnx.load(case / "model.onnx", load_external_data=False).graph
        data = case / "test_data_set_0"
        names = [value.name for value in graph.input if value.name not in {x.name for x in graph.initializer}]
        inputs = {name: str(data / f"input_{place}.pb") for place, name in enumerate(names)}
        folder = self.folder / case.name
        for given in (len(names), 1):
            command = [PROGRAMS / "jitney", "translate", case / "model.onnx", "-o", folder]
            command += ["--to", self.target.partition("-")[0]]
            for place, (name, path) in enumerate(inputs.items()):
                command += ["-i" if place < given else "--bind", f"{name}={path}"]
            result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=600)
            if "depends on data" not in result.stderr:
                break
        if result.returncode != 0:
            assert result.returncode == 4, f"{case}: {result.stderr}"
            assert re.search(r'\(node ".+"\)|the (in|out)put ".+" is|unsupported ', result.stderr), (
                result.stderr
            )
            self.refusals[case.name] = result.stderr
            return None
        outputs = [str(data / f"output_{place}.pb") for place in range(len(graph.output))]
        optional = [value.name for value in graph.input if value.type.HasField("optional_type")]
        job = {"folder": str(folder), "inputs": inputs, "outputs": outputs, "optional": optional}
        self.jobs.append(job | {"least_scale": self.least_scale})
        return folder

    def faults(self):
        assert self.jobs
        command = [
            PYTHONS.get(self.target, sys.executable),
            Path(__file__).with_name("player.py"),
            self.target,
        ]
        result = subprocess.run(command, input=json.dumps(self.jobs), capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return {
            Path(folder).name: fault for folder, fault in json.loads(result.stdout.splitlines()[-1]).items()
        }
