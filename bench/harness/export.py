"""Exports the suite's models from PyTorch, with seeded random weights and dynamic axes."""

import sys
import warnings
from itertools import pairwise
from typing import Any

import timm
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download
from torch import nn

from .suite import MLP_WIDTHS, MODELS, Model, Shape, make_inputs, model_path

OPSET = 17
NORMS = (nn.BatchNorm2d, nn.LayerNorm, nn.GroupNorm)


class FirstOutput(nn.Module):  # type: ignore[misc]
    """A text model with plain tensors for its inputs and its output."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> Any:
        return self.model(input_ids=input_ids, attention_mask=attention_mask)[0]


class MeanOfTokens(FirstOutput):
    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> Any:
        hidden = super().forward(input_ids, attention_mask)
        mask = attention_mask.unsqueeze(-1).to(hidden.dtype)
        return (hidden * mask).sum(1) / mask.sum(1)


def construct(model: Model, attention: str | None) -> Any:
    if model.reads_text:
        config = transformers.AutoConfig.for_model(model.architecture, **model.config)
        config.use_cache = False
        family = transformers.AutoModel if model.source == "encoder" else transformers.AutoModelForCausalLM
        wrapper = MeanOfTokens if model.pools else FirstOutput
        return wrapper(family.from_config(config, attn_implementation=attention))
    if model.source == "torchvision":
        return torchvision.models.get_model(model.architecture, weights=None, **model.config)
    if model.source == "timm":
        return timm.create_model(model.architecture, pretrained=False, **model.config)
    layers = [layer for widths in pairwise(MLP_WIDTHS) for layer in (nn.Linear(*widths), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def example_shape(model: Model) -> Shape:
    """No size is 1, which a tracer may take for a constant."""
    if model.reads_text:
        return (2, 24)
    if model.source == "mlp":
        return (2, MLP_WIDTHS[0])
    side = model.fixed_image or 224
    return (2, 3, side, side)


def free_axes(model: Model) -> dict[int, str]:
    if model.reads_text:
        return {0: "batch", 1: "seq"}
    if model.source == "mlp" or model.fixed_image:
        return {0: "batch"}
    return {0: "batch", 2: "height", 3: "width"}


def imitate_training(network: Any, example: tuple[torch.Tensor, ...]) -> None:
    """Fresh networks are full of zeros and ones, which exporters merge and runtimes optimize away."""
    for layer in network.modules():
        if isinstance(layer, NORMS) and layer.weight is not None:
            layer.weight.uniform_(0.5, 1.5)
    for parameter in network.parameters():
        if not parameter.any():
            parameter.normal_(0, 0.05)

    network.eval()
    batch_norms = [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]
    for layer in batch_norms:
        layer.momentum = 1.0
        layer.train()
    if batch_norms:
        network(torch.randn(8, *example[0].shape[1:]))
    for layer in batch_norms:
        # A channel that barely varied in one batch would amplify rounding errors as no trained one does.
        layer.running_var += layer.running_var.mean()
    network.eval()


def make_network(model: Model, attention: str | None) -> tuple[Any, tuple[torch.Tensor, ...]]:
    """The same weights every time, and an example to trace. With None, transformers picks the attention."""
    torch.manual_seed(0)
    network = construct(model, attention)
    example = tuple(torch.from_numpy(array) for array in make_inputs(model, example_shape(model)).values())
    if model.reads_text:
        example[1][1, -4:] = 0  # with no padding, a model may drop its mask from the trace
    with torch.no_grad():
        imitate_training(network, example)
    return network, example


def export(name: str) -> None:
    model = MODELS[name]
    path = model_path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if model.source == "hub":
        file = "onnx/model_quantized.onnx" if model.original else "onnx/model.onnx"
        path.symlink_to(hf_hub_download(model.architecture, file))
        return

    network, example = make_network(model, "eager")
    partial = path.with_suffix(".part")
    axes = dict.fromkeys(model.input_names, free_axes(model))
    axes["y"] = free_axes(model) if model.reads_text and not model.pools else {0: "batch"}
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            example,
            str(partial),
            input_names=list(model.input_names),
            output_names=["y"],
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
    partial.rename(path)


if __name__ == "__main__":
    for model_name in sys.argv[1:]:
        print(f"exporting {model_name}", file=sys.stderr, flush=True)
        export(model_name)
