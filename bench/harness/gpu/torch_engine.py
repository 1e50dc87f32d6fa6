"""PyTorch at its usual best: f16 throughout, fused attention, and images with their channels last."""

from typing import Any

import torch

from ..export import make_network
from ..suite import Arrays, Model


class TorchEngine:
    """`kind` is "eager", "compile", or "reference" for plain f32."""

    def __init__(self, kind: str, model: Model, inputs: Arrays, device: str) -> None:
        torch.set_grad_enabled(False)
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = kind != "reference"
        dtype = torch.float32 if kind == "reference" else torch.float16
        self._kind = kind
        self._network = make_network(model, None)[0].to(device, dtype, memory_format=torch.channels_last)
        self._inputs = [torch.from_numpy(array).to(device) for array in inputs.values()]
        if not model.reads_text:
            layout = torch.channels_last if self._inputs[0].ndim == 4 else torch.contiguous_format
            self._inputs = [self._inputs[0].to(dtype, memory_format=layout)]
        self._wait = torch.get_device_module(device).synchronize
        self._wait()

    def start(self) -> None:
        if self._kind == "compile":
            self._network = torch.compile(self._network, mode="reduce-overhead")
        self.call()

    def call(self) -> None:
        self._output = self._network(*self._inputs)
        self._wait()

    def output(self) -> Any:
        return self._output.float().cpu().numpy()
