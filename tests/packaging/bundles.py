"""MiniLM, ResNet-50 and Silero VAD as bundles.

`write FOLDER MINILM SILERO` exports them, and notes what the JIT gives. `check FOLDER` needs only the light
wheel, and compares the bits.
"""

import hashlib
import pickle
import sys
from pathlib import Path
from typing import Any

import jitney
import numpy as np

Calls = list[dict[str, Any]]


def sentences(random: np.random.Generator) -> Calls:
    rows = (random.integers(0, 30000, (1, length)) for length in range(1, 513))
    return [
        {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        for ids in rows
    ]


def frames(random: np.random.Generator) -> Calls:
    """The rate decides which branch is taken."""
    return [
        {
            "input": random.standard_normal((1, samples), np.float32),
            "state": random.standard_normal((2, 1, 128), np.float32),
            "sr": np.array(rate),
        }
        for rate, samples in ((16000, 576), (8000, 288))
    ]


def resnet(random: np.random.Generator) -> bytes:
    """With random weights, small enough that the sums stay finite."""
    import onnx
    from harness.skeletons import is_weight, skeleton

    model = skeleton("resnet50")
    for tensor in filter(is_weight, model.graph.initializer):
        weights = random.standard_normal(tuple(tensor.dims), np.float32)
        tensor.CopyFrom(
            onnx.numpy_helper.from_array(weights / np.float32(weights[0].size) ** 0.5, tensor.name)
        )
    return bytes(model.SerializeToString())


def digests(graph: jitney.Graph, calls: Calls) -> list[bytes]:
    outputs = [array for call in calls for array in jitney.run(graph, call)]
    if not all(np.isfinite(array).all() and array.any() for array in outputs):
        sys.exit("an output is zero, or not finite")
    return [hashlib.sha256(array).digest() for array in outputs]


def write(folder: Path, minilm: str, silero: str) -> None:
    random = np.random.default_rng(0)
    models: dict[str, tuple[str | bytes, Calls]] = {
        "minilm": (minilm, sentences(random)),
        "resnet50.tar": (resnet(random), [{"x": random.standard_normal((1, 3, 224, 224), np.float32)}]),
        "silero": (silero, frames(random)),
    }
    expected = {}
    for name, (model, calls) in models.items():
        graph = jitney.load(model)
        jitney.export(graph, folder / name, shapes=calls)
        expected[name] = calls, digests(graph, calls)
    (folder / "expected.pickle").write_bytes(pickle.dumps(expected))


def check(folder: Path) -> None:
    for name, (calls, expected) in pickle.loads((folder / "expected.pickle").read_bytes()).items():
        if digests(jitney.load(folder / name), calls) != expected:
            sys.exit(f"{name} gives other bits than the JIT")
        print(f"{name}: the JIT's bits in {len(calls)} calls")


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(Path(sys.argv[2]), *sys.argv[3:])
    else:
        check(Path(sys.argv[2]))
