"""Padded batches of mixed lengths, as services send them."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
import onnx
from numpy.typing import NDArray

from .engines import JITNEY, ONNXRUNTIME, Engine
from .plan import Plan
from .report import Row, Table
from .shipped.script import Script
from .suite import LENGTH_SPREAD, TOKEN_LIMIT, Arrays, model_path

LONGEST = 512
BATCHES_A_ROUND = 3
OVER_BATCHES, OVER_ROWS = "speed over ONNX Runtime", "over it a row at a time"


@dataclass(frozen=True)
class Traffic:
    file: str
    rows: int
    median_length: int
    options: Mapping[str, object] = field(default_factory=dict)
    # If set, Jitney pools inside a traced function, and ONNX Runtime runs this file, which pools itself.
    pooled_file: str = ""
    tolerance: float = 1e-4


UNREAD = {"unread_padding": True}
MAIN = {
    "ms-marco-MiniLM-L6-v2": Traffic("reranker", 32, 75),
    "all-MiniLM-L6-v2, pooled in the file": Traffic("minilm-pooled", 32, 24),
    "the same, pooled in a traced function": Traffic("minilm-published", 32, 24, pooled_file="minilm-pooled"),
    "DistilBERT SST-2": Traffic("sentiment", 16, 18),
}
OTHERS = {
    "MiniLM's last_hidden_state": Traffic("minilm-published", 32, 24),
    "the same with unread_padding": Traffic("minilm-published", 32, 24, UNREAD),
    "the same in int8": Traffic("minilm-published", 32, 24, UNREAD | {"precision": "int8"}, tolerance=0.3),
    "the same after ONNX Runtime's optimizer, in f32": Traffic("minilm-optimized", 32, 24, UNREAD),
    "DistilBERT from the dynamo exporter": Traffic("distilbert-dynamo", 16, 18),
    **{name: Traffic(f"{name}-pooled", 32, 24) for name in ("roberta", "mpnet", "deberta-v2", "t5")},
}


def file_of(name: str) -> Path:
    if not model_path(name).exists():
        subprocess.run([sys.executable, "-m", "harness.shipped.files", name], check=True)
    return model_path(name)


def make_batch(random: np.random.Generator, traffic: Traffic) -> Arrays:
    lengths = np.clip(
        random.lognormal(np.log(traffic.median_length), LENGTH_SPREAD, traffic.rows).round(), 2, LONGEST
    )
    mask = (np.arange(lengths.max()) < lengths[:, None]).astype(np.int64)
    ids = random.integers(5, TOKEN_LIMIT, mask.shape) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}


def rows_of(batch: Arrays) -> list[Arrays]:
    lengths = np.count_nonzero(batch["attention_mask"], axis=1)
    return [{name: x[row : row + 1, :end] for name, x in batch.items()} for row, end in enumerate(lengths)]


def write_script(folder: Path, model: Path, calls: list[Arrays], *, pools: bool = False) -> Path:
    folder.mkdir()
    names = [port.name for port in onnx.load(model).graph.input]
    script = Script(folder, mean_pooling=pools)
    for inputs in calls:
        script.call_on(model, {name: inputs[name] for name in names})
    script.save(folder / "script.json")
    return folder / "script.json"


def error_of(
    ours: NDArray[np.generic], theirs: NDArray[np.generic], mask: NDArray[np.generic] | None
) -> float:
    """As a share of the largest output. With a mask, the padded positions have to be zeros."""
    expected = theirs.astype(np.float64) * (1 if mask is None else mask.astype(np.float64)[..., None])
    return float(np.abs(ours.astype(np.float64) - expected).max() / np.abs(expected).max())


def measure(plan: Plan, traffic: Traffic) -> Row:
    """The first round is not timed. Every later call has a batch that the engine has not seen."""
    random = np.random.default_rng(0)
    batches = [make_batch(random, traffic) for _ in range((plan.rounds + 1) * BATCHES_A_ROUND)]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jitney-bench-")))
        engines = [
            stack.enter_context(Engine(name, plan.threads)) for name in (JITNEY, ONNXRUNTIME, ONNXRUNTIME)
        ]
        ours = write_script(folder / "ours", file_of(traffic.file), batches, pools=bool(traffic.pooled_file))
        engines[0].load_script(ours, **traffic.options)
        peer_file = file_of(traffic.pooled_file or traffic.file)
        engines[1].load_script(write_script(folder / "batches", peer_file, batches))
        engines[2].load_script(
            write_script(folder / "rows", peer_file, [row for each in batches for row in rows_of(each)])
        )
        calls = (BATCHES_A_ROUND, BATCHES_A_ROUND, BATCHES_A_ROUND * traffic.rows)
        rounds = [
            [
                engine.play((turn + 1) * count, first=turn * count)
                for engine, count in zip(engines, calls, strict=True)
            ]
            for turn in range(plan.rounds + 1)
        ][1:]
        results, expected = (engine.script_outputs(first_only=True) for engine in engines[:2])
    masks = [batch["attention_mask"] for batch in batches]
    error = max(
        error_of(results[call, 0], expected[call, 0], mask if "unread_padding" in traffic.options else None)
        for call, mask in enumerate(masks)
    )
    row: Row = {
        "real tokens": sum(map(np.count_nonzero, masks)) / sum(mask.size for mask in masks),
        "Jitney ms": median(turn[0] for turn in rounds) / BATCHES_A_ROUND * 1e3,
        OVER_BATCHES: median(turn[1] / turn[0] for turn in rounds),
        OVER_ROWS: median(turn[2] / turn[0] for turn in rounds),
        "error": error,
    }
    return row if error <= traffic.tolerance else row | {"failed": "the results differ"}


def time_ratio(plan: Plan, *sides: tuple[Path, list[Arrays], list[str]]) -> float:
    """Jitney's time for one model, its calls and the passes that are off, divided by that for another."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jitney-bench-")))
        engines = [stack.enter_context(Engine(JITNEY, plan.threads)) for _ in sides]
        for index, (engine, (model, calls, passes)) in enumerate(zip(engines, sides, strict=True)):
            engine.load_script(write_script(folder / str(index), model, calls), disabled_passes=passes)
            engine.play()
        first, second = plan.alternate(engines)
    return first / second


def attention_file(*, causal: bool) -> Path:
    path = model_path(f"attention-{'causal' if causal else 'unmasked'}")
    operands = ", ".join(f"float[b, h, s, d] {name}" for name in "qkv")
    node = f"y = Attention <is_causal = {int(causal)}> (q, k, v)"
    header = '<ir_version: 11, opset_import: ["" : 23]>'
    onnx.save(onnx.parser.parse_model(f"{header} g ({operands}) => (float[b, h, s, d] y) {{ {node} }}"), path)
    return path


def skipping(plan: Plan) -> list[Table]:
    """What skipping costs where there is no padding, and what it saves in causal attention."""
    model = file_of("minilm-pooled")
    random = np.random.default_rng(0)
    batch: Arrays = {"input_ids": random.integers(5, TOKEN_LIMIT, (16, 128))}
    batch["attention_mask"] = np.ones((16, 128), np.int64)
    heads: Arrays = {name: random.standard_normal((1, 12, 2048, 64), np.float32) for name in "qkv"}
    pairs: dict[str, list[tuple[Path, list[Arrays], list[str]]]] = {
        "MiniLM, 16 x 128 with no padding, over the same without skipping": [
            (model, [batch], passes) for passes in ([], ["skip_keys", "skip_padding"])
        ],
        "MiniLM, 16 x 128, over its rows one at a time": [
            (model, calls, []) for calls in ([batch], rows_of(batch))
        ],
        "Causal attention over 2,048 tokens, over unmasked": [
            (attention_file(causal=causal), [heads], []) for causal in (True, False)
        ],
    }
    table = Table("Jitney's time over its own")
    for name, sides in pairs.items():
        table.add({"case": name, "ratio": time_ratio(plan, *sides)})
    return [table]


def padding(plan: Plan) -> list[Table]:
    """Encoders on padded batches with log-normal lengths, beside ONNX Runtime with and without padding."""
    main, others = Table("Padded batches"), Table("Other files and options")
    for table, cases in ((main, MAIN), (others, OTHERS)):
        for name, traffic in cases.items():
            table.add({"model": name} | measure(plan, traffic))
    if not any("failed" in row for row in main.rows):
        means = {column: geometric_mean(main.numbers(column)) for column in (OVER_BATCHES, OVER_ROWS)}
        main.add({"model": "geometric mean", **means})
    return [main, others]
