"""The models and the shapes at which they are measured. A new model is one line in each table."""

import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "build" / "bench"

Shape = tuple[int, ...]
Arrays = dict[str, NDArray[np.generic]]

# Token ids are drawn below this, so that they fit every vocabulary.
TOKEN_LIMIT = 1000
# The lengths in a padded batch are log-normal, with this deviation.
LENGTH_SPREAD = 0.45


@dataclass(frozen=True)
class Model:
    """A recipe for an ONNX file. `architecture` is a name that the library of `source` knows.

    A "hub" model is not exported: it is a BERT as its publisher ships it on Hugging Face.
    """

    source: Literal["encoder", "decoder", "torchvision", "timm", "mlp", "hub"]
    architecture: str = ""
    config: Mapping[str, object] = field(default_factory=dict)
    # The side of the one image size that the model takes; None if it takes any.
    fixed_image: int | None = None
    # Whether it gives the mean of each sequence's real tokens, and so gets padded batches.
    pools: bool = False
    # For a model with narrow weights: the f32 model that it was made from, and how.
    original: str = ""
    narrowing: Literal["int8", "int8-columns", "f16", "4bit", "4bit-qdq"] = "int8"

    @property
    def reads_text(self) -> bool:
        return self.source in ("encoder", "decoder", "hub")

    @property
    def input_names(self) -> tuple[str, ...]:
        return ("input_ids", "attention_mask") if self.reads_text else ("x",)


MINILM = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
DEBERTA = MINILM | {
    "num_attention_heads": 6,
    "vocab_size": 32000,
    "relative_attention": True,
    "position_buckets": 256,
    "pos_att_type": ["p2c", "c2p"],
    "position_biased_input": False,
}
LLAMA = {
    "hidden_size": 576,
    "num_hidden_layers": 8,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "intermediate_size": 1536,
    "vocab_size": 8192,
}
MLP_WIDTHS = (32, 64, 64, 1)

MODELS = {
    "minilm": Model("encoder", "bert", MINILM),
    "minilm-hub": Model("hub", "Xenova/all-MiniLM-L6-v2"),
    "bert": Model("encoder", "bert"),
    "distilgpt2": Model("decoder", "gpt2", {"n_layer": 6}),
    "vit": Model("timm", "vit_base_patch16_224", fixed_image=224),
    "resnet50": Model("torchvision", "resnet50"),
    "mobilenetv2": Model("torchvision", "mobilenet_v2"),
    "mlp": Model("mlp"),
    # Chosen after the kernels were tuned on those above.
    "convnext": Model("torchvision", "convnext_tiny"),
    "efficientnet": Model("torchvision", "efficientnet_b0"),
    "densenet": Model("torchvision", "densenet121"),
    "resnext": Model("torchvision", "resnext50_32x4d"),
    "regnet": Model("torchvision", "regnet_y_800mf"),
    "shufflenet": Model("torchvision", "shufflenet_v2_x1_0"),
    "mobilenetv3": Model("torchvision", "mobilenet_v3_large"),
    "squeezenet": Model("torchvision", "squeezenet1_1"),
    "swin": Model("timm", "swin_tiny_patch4_window7_224", fixed_image=224),
    "mpnet": Model("encoder", "mpnet", {"num_hidden_layers": 6}),
    "deberta": Model("encoder", "deberta-v2", DEBERTA),
    "llama": Model("decoder", "llama", LLAMA),
    # One layer with room for long inputs, for the memory of attention.
    "attention": Model("encoder", "bert", MINILM | {"num_hidden_layers": 1, "max_position_embeddings": 4096}),
}
MODELS |= {
    "minilm-mean": replace(MODELS["minilm"], pools=True),
    "bert-mean": replace(MODELS["bert"], pools=True),
    "minilm-hub-int8": replace(MODELS["minilm-hub"], original="minilm-hub"),
    "bert-int8": replace(MODELS["bert"], original="bert"),
    "bert-int8-columns": replace(MODELS["bert"], original="bert", narrowing="int8-columns"),
    "minilm-int8-columns": replace(MODELS["minilm"], original="minilm", narrowing="int8-columns"),
    "resnet50-qdq": replace(MODELS["resnet50"], original="resnet50"),
    "minilm-f16": replace(MODELS["minilm"], original="minilm", narrowing="f16"),
    "resnet50-f16": replace(MODELS["resnet50"], original="resnet50", narrowing="f16"),
    "minilm-4bit": replace(MODELS["minilm"], original="minilm", narrowing="4bit"),
    "minilm-4bit-qdq": replace(MODELS["minilm"], original="minilm", narrowing="4bit-qdq"),
}


@dataclass(frozen=True)
class Case:
    """A model at one shape, which all of its inputs have."""

    name: str
    model: str
    shape: Shape


IMAGE = (1, 3, 224, 224)

SUITES = {
    "main": (
        Case("minilm-16", "minilm", (1, 16)),
        Case("minilm-128", "minilm", (1, 128)),
        Case("bert-128", "bert", (1, 128)),
        Case("distilgpt2-64", "distilgpt2", (1, 64)),
        Case("vit-b16", "vit", IMAGE),
        Case("resnet50", "resnet50", IMAGE),
        Case("mobilenetv2", "mobilenetv2", IMAGE),
        Case("mlp", "mlp", (1, MLP_WIDTHS[0])),
    ),
    "hub": (Case("minilm-hub-128", "minilm-hub", (1, 128)),),
    "batch": (
        Case("minilm-16x128", "minilm", (16, 128)),
        Case("resnet50-x16", "resnet50", (16, *IMAGE[1:])),
    ),
    "held-out": (
        Case("convnext-t", "convnext", IMAGE),
        Case("efficientnet-b0", "efficientnet", IMAGE),
        Case("densenet121", "densenet", IMAGE),
        Case("resnext50", "resnext", IMAGE),
        Case("regnet-y-800mf", "regnet", IMAGE),
        Case("shufflenet-v2", "shufflenet", IMAGE),
        Case("mobilenetv3", "mobilenetv3", IMAGE),
        Case("squeezenet", "squeezenet", IMAGE),
        Case("swin-t", "swin", IMAGE),
        Case("mpnet-128", "mpnet", (1, 128)),
        Case("deberta-128", "deberta", (1, 128)),
        Case("llama-64", "llama", (1, 64)),
    ),
}

QUANTIZED = (
    Case("minilm-int8-16", "minilm-hub-int8", (1, 16)),
    Case("minilm-int8-128", "minilm-hub-int8", (1, 128)),
    Case("bert-int8-128", "bert-int8", (1, 128)),
    Case("bert-int8-columns-128", "bert-int8-columns", (1, 128)),
    Case("minilm-int8-columns-128", "minilm-int8-columns", (1, 128)),
    Case("resnet50-qdq", "resnet50-qdq", IMAGE),
)

NARROW_WEIGHTS = (
    *(
        Case(f"{model}-{length}", model, (1, length))
        for model in ("minilm-f16", "minilm-4bit", "minilm-4bit-qdq")
        for length in (16, 128)
    ),
    Case("resnet50-f16", "resnet50-f16", IMAGE),
)

# For a GPU. padding.py has the CPU's traffic.
PADDED = (
    Case("minilm-padded-32x64", "minilm-mean", (32, 64)),
    Case("minilm-padded-32x192", "minilm-mean", (32, 192)),
    Case("bert-padded-32x128", "bert-mean", (32, 128)),
)

# So small that it measures the cost of a call, and no kernel.
OVERHEAD_CASE = "mlp"

CASES = {case.name: case for suite in (*SUITES.values(), QUANTIZED, NARROW_WEIGHTS, PADDED) for case in suite}


def model_path(name: str) -> Path:
    return WORK / "models" / f"{name}.onnx"


def ensure_exported(name: str) -> Path:
    """Exports in another process, which takes PyTorch's memory and threads with it when it ends."""
    if not model_path(name).exists():
        model = MODELS[name]
        maker = "harness.quantize" if model.original and model.source != "hub" else "harness.export"
        subprocess.run([sys.executable, "-m", maker, name], check=True)
    return model_path(name)


def make_inputs(model: Model, shape: Shape, seed: int = 0) -> Arrays:
    """The same inputs every time."""
    random = np.random.default_rng(seed)
    if model.reads_text:
        inputs: Arrays = {
            "input_ids": random.integers(0, TOKEN_LIMIT, shape),
            "attention_mask": np.ones(shape, np.int64),
        }
        if model.pools:
            lengths = random.lognormal(0, LENGTH_SPREAD, (shape[0], 1))
            inputs["attention_mask"] = (np.arange(shape[1]) < lengths / lengths.max() * shape[1]).astype(
                np.int64
            )
        if model.source == "hub":
            inputs["token_type_ids"] = np.zeros(shape, np.int64)
        return inputs
    return {"x": random.standard_normal(shape, np.float32)}
