"""Graphs of very many nodes, whose planning has to be linear."""

import json
import resource
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from .engines import PROGRAMS
from .plan import Plan
from .report import Table, progress

SHAPE = (4, 6)
STACK_BYTES = 1 << 20
CONSTANTS = {
    "half": np.float32(0.5),
    "shift": np.roll(np.eye(SHAPE[1], dtype=np.float32), 1, 1),
    "shape": np.array(SHAPE),
    "start": np.array([1]),
    "end": np.array([1 + SHAPE[0]]),
}

# A link makes the value `after` from the value `before`.
Link = Callable[[str, str], list[NodeProto]]


def two(first: str, more: list[str], second: str, rest: list[str], **attributes: int) -> Link:
    return lambda before, after: [
        helper.make_node(first, [before, *more], [f"{after}'"], None, None, None, None, **attributes),
        helper.make_node(second, [f"{after}'", *rest], [after]),
    ]


LINKS: dict[str, Link] = {
    "elementwise": two("Mul", ["half"], "Add", ["x"]),
    "products": two("MatMul", ["shift"], "Abs", []),
    "rows": two("Softmax", [], "Add", ["x"]),
    "views": two("Transpose", [], "Reshape", ["shape"]),
    "concats": two("Concat", ["x"], "Slice", ["start", "end"], axis=0),
}


def write_chain(path: Path, link: Link, nodes: int) -> Path:
    def links() -> Iterator[NodeProto]:
        for index in range(nodes // 2):
            yield from link(f"v{index - 1}" if index else "x", f"v{index}")

    graph = helper.make_graph(
        list(links()),
        "chain",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, SHAPE)],
        [helper.make_empty_tensor_value_info(f"v{nodes // 2 - 1}")],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in CONSTANTS.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def shrink_stack() -> None:
    resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES, STACK_BYTES))


def first_result_seconds(model: Path) -> float:
    command = [PROGRAMS / "jitney", "run", model, "--shape", "x=4x6", "--json", "--cache-dir", model.parent]
    report = json.loads(subprocess.check_output(list(map(str, command)), preexec_fn=shrink_stack))
    return float(report["load_seconds"] + report["run_seconds"])


def chains(plan: Plan) -> list[Table]:
    """Loading and planning chains of 10,000 and of 100,000 nodes, on a stack of 1 MiB."""
    table = Table("Load plus first result of a long chain, from a filled cache")
    with tempfile.TemporaryDirectory(prefix="jitney-bench-") as folder:
        for name, link in LINKS.items():
            progress(name)
            models = [write_chain(Path(folder, f"{nodes}.onnx"), link, nodes) for nodes in (10_000, 100_000)]
            rounds = [[first_result_seconds(model) for model in models] for _ in range(1 + plan.rounds)]
            short, long = np.median(rounds[1:], axis=0)
            table.add(
                {"chain": name, "10,000 ms": short * 1e3, "100,000 ms": long * 1e3, "ratio": long / short}
            )
    return [table]
