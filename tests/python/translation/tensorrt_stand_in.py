"""TensorRT's real Python definitions, over layers that NumPy computes.

The bindings' wheel is small, and loads without TensorRT's libraries if something has their names. Each call
and each assignment is checked against the signature that the bindings give it. The layers' meanings are as
their documentation has them; nothing here shows that TensorRT itself would build a network.
"""

import contextlib
import ctypes
import functools
import importlib.util
import itertools
import math
import re
import subprocess
import sys
import tempfile
import types
from pathlib import Path
from unittest import mock

import numpy as np


@functools.cache
def bindings():
    extension = Path(importlib.util.find_spec("tensorrt_bindings").origin).with_name("tensorrt.so")
    listing = subprocess.check_output(["readelf", "--wide", "--dynamic", "--dyn-syms", extension], text=True)
    wanted = re.findall(r"UND (\w*(?:Infer|Onnx|PluginRegistry)\w*)$", listing, re.MULTILINE)
    source = "".join(f"void* {name}(void) {{ return 0; }}\n" for name in wanted)
    with tempfile.TemporaryDirectory() as folder:
        for library in re.findall(r"\[(libnv[^]]+)\]", listing):
            command = ["cc", "-shared", "-fPIC", "-xc", "-", f"-Wl,-soname,{library}", "-o", library]
            subprocess.run(command, input=source, text=True, check=True, cwd=folder)
            ctypes.CDLL(f"{folder}/{library}")
    return importlib.import_module("tensorrt_bindings")


trt = bindings()


def suits(value, kind):
    kind = re.sub(r"tensorrt_bindings\.tensorrt\.|nvinfer1::", "", kind)
    if items := re.fullmatch(r"collections\.abc\.Sequence\[(.+)\]", kind):
        return all(suits(item, items[1]) for item in value)
    if kind in ("Dims", "Permutation"):
        return isinstance(value, list | tuple) and list(getattr(trt, kind)(value))[: len(value)] == list(
            value
        )
    plain = {"typing.SupportsInt": int, "typing.SupportsFloat": float, "bool": bool, "str": str}
    if kind == "Buffer" or kind.endswith(".Buffer"):
        return value.definition is trt.IHostMemory
    if isinstance(value, Checked):
        return issubclass(value.definition, getattr(trt, kind, ()))
    return isinstance(value, plain.get(kind) or getattr(trt, kind, ()))


def check_call(function, arguments):
    """One of the overloads must take the arguments, which are all by position."""
    for parameters in re.findall(
        r"^(?:\d\. )?\w*\((?:self|arg0): [\w.]+(.*)\) -> ", function.__doc__, re.MULTILINE
    ):
        declared = [each.partition(": ")[2].partition(" = ") for each in parameters.split(", ")[1:]]
        if sum(not default for _, _, default in declared) <= len(arguments) <= len(declared) and all(
            suits(argument, kind) for argument, (kind, _, _) in zip(arguments, declared, strict=False)
        ):
            return
    raise TypeError(f"{arguments} do not suit {function.__doc__}")


class Checked:
    """Has only the members of a real class, with their real signatures."""

    def __init__(self, definition, **members):
        vars(self).update(definition=definition, members=members)

    def __getattr__(self, name):
        real, member = getattr(self.definition, name), self.members[name]
        if isinstance(real, property):
            return member

        def call(*arguments):
            check_call(real, arguments)
            return member(*arguments)

        return call

    def __setattr__(self, name, value):
        check_call(getattr(self.definition, name).fset, [value])
        self.members[name] = value


def array_of(weights):
    return weights.numpy() if weights.size else None


def axes_in(mask):
    return tuple(axis for axis in range(8) if mask >> axis & 1)


def same_rank(*arrays):
    assert len({x.ndim for x in arrays}) == 1, "the ranks differ"
    return arrays


def elementwise(_, a, b, op):
    assert a.dtype == b.dtype
    assert (a.dtype == bool) == (op.name in ("AND", "OR", "XOR"))
    if op.name == "DIV" and a.dtype.kind == "i":
        return (a - np.fmod(*same_rank(a, b))) // b
    names = {"SUM": "add", "SUB": "subtract", "PROD": "multiply", "DIV": "divide", "POW": "power"}
    names |= {"MIN": "minimum", "MAX": "maximum", "EQUAL": "equal", "LESS": "less"}
    return getattr(np, names.get(op.name, f"logical_{op.name.lower()}"))(*same_rank(a, b))


def erf(x):
    return np.vectorize(math.erf, otypes=[x.dtype])(x)


def unary(_, x, op):
    names = {"NEG": "negative", "NOT": "logical_not", "ROUND": "rint"}
    return erf(x) if op.name == "ERF" else getattr(np, names.get(op.name, op.name.lower()))(x)


def activation(layer, x, kind):
    return {
        "RELU": lambda: np.maximum(x, 0),
        "TANH": lambda: np.tanh(x),
        "SIGMOID": lambda: 1 / (1 + np.exp(-x)),
        "CLIP": lambda: np.clip(x, layer["alpha"], layer["beta"]),
        "GELU_ERF": lambda: x * (1 + erf(x / math.sqrt(2))) / 2,
        "GELU_TANH": lambda: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    }[kind.name]()


def softmax(layer, x):
    powers = np.exp(x - x.max(axes_in(layer["axes"]), keepdims=True))
    return powers / powers.sum(axes_in(layer["axes"]), keepdims=True)


def normalization(layer, x, scale, bias, mask):
    same_rank(x, scale, bias)
    centred = x - x.mean(axes_in(mask), keepdims=True)
    return centred / np.sqrt(x.var(axes_in(mask), keepdims=True) + layer["epsilon"]) * scale + bias


def shuffle(layer, x):
    x = x.transpose(layer.get("first_transpose", range(x.ndim)))
    return x.reshape(layer.get("reshape_dims", x.shape))


def slice_(layer, x, starts, shape, steps):
    for axis, start, count, step in zip(range(x.ndim), starts, shape, steps, strict=True):
        places = start + step * np.arange(count)
        outside = (places < 0) | (places >= x.shape[axis])
        x = x.take(places, axis, mode="clip")
        if outside.any():
            assert layer["mode"] == trt.SampleMode.FILL
            x[(slice(None),) * axis + (outside,)] = layer[4]
    return x


def not_negative(indices):
    assert (indices >= 0).all()
    return indices


def scatter(_, x, indices, updates, mode):
    assert mode == trt.ScatterMode.ND
    x = x.copy()
    x[tuple(np.moveaxis(not_negative(indices), -1, 0))] = updates
    return x


def taps(x, window, strides, dilations):
    """For each place in the window: that place, and what it sees of x at every position."""
    assert len(window) in (2, 3)
    geometry = list(zip(x.shape[2:], window, strides, dilations, strict=True))
    for tap in itertools.product(*map(range, window)):
        ranges = [
            slice(t * d, size - (k - 1 - t) * d, s) for t, (size, k, s, d) in zip(tap, geometry, strict=True)
        ]
        yield tap, x[:, :, *ranges]


def convolution(layer, x, filters, window, kernel, bias):
    groups = layer["num_groups"]
    kernel = layer.get(1, array_of(kernel)).reshape(groups, filters // groups, x.shape[1] // groups, *window)
    x = np.pad(x, [(0, 0), (0, 0), *zip(layer["pre_padding"], layer["post_padding"], strict=True)])
    total = 0
    for tap, seen in taps(x, window, layer["stride_nd"], layer["dilation_nd"]):
        total += kernel[:, :, :, *tap].copy() @ seen.reshape(len(x), groups, x.shape[1] // groups, -1).copy()
    total = total.reshape(len(x), filters, *seen.shape[2:])
    return total + array_of(bias).reshape(-1, *[1] * len(window)) if bias.size else total


def pooling(layer, x, kind, window):
    assert kind.name == "MAX" or not any(layer["padding_nd"])
    x = np.pad(x, [(0, 0), (0, 0), *((side, side) for side in layer["padding_nd"])], constant_values=-np.inf)
    seen = [each for _, each in taps(x, window, layer["stride_nd"], [1] * len(window))]
    return np.max(seen, 0) if kind.name == "MAX" else np.mean(seen, 0)


def reduce(_, x, op, mask, keeps):
    return getattr(x, {"AVG": "mean"}.get(op.name, op.name.lower()))(axes_in(mask), keepdims=keeps).astype(
        x.dtype
    )


def constant(_, shape, weights):
    return array_of(weights).reshape(shape) if weights.size else np.empty(shape, trt.nptype(weights.dtype))


LAYERS = {
    "activation": activation,
    "cast": lambda _, x, dtype: x.astype(trt.nptype(dtype)),
    "concatenation": lambda layer, parts: np.concatenate(parts, layer["axis"]),
    "constant": constant,
    "convolution_nd": convolution,
    "cumulative": lambda _, x, axis, *kind: x.cumsum(axis, x.dtype),
    "elementwise": elementwise,
    "gather": lambda _, x, indices, axis: x.take(not_negative(indices), axis, mode="clip"),
    "gather_v2": lambda _, x, indices, mode: x[tuple(np.moveaxis(not_negative(indices), -1, 0))],
    "identity": lambda _, x: x,
    "matrix_multiply": lambda _, a, a_op, b, b_op: np.matmul(*same_rank(a, b)),
    "normalization_v2": normalization,
    "pooling_nd": pooling,
    "reduce": reduce,
    "scatter": scatter,
    "select": lambda _, *operands: np.where(*same_rank(*operands)),
    "shuffle": shuffle,
    "slice": slice_,
    "softmax": softmax,
    "unary": unary,
}


class Network:
    """Computes each layer as it is added, on zeros, for its shape; and again, in that order, for a call."""

    def __init__(self):
        self.inputs, self.outputs, self.steps, self.values, self.addresses = [], [], [], {}, {}
        adders = {f"add_{name}": functools.partial(self.add_layer, name) for name in LAYERS}
        self.checked = Checked(
            trt.INetworkDefinition, add_input=self.add_input, mark_output=self.outputs.append, **adders
        )
        self.checked.members["network"] = self

    def new_tensor(self, array, name=""):
        tensor = Checked(trt.ITensor, shape=trt.Dims(array.shape), name=name)
        self.values[tensor] = array
        return tensor

    def add_input(self, name, dtype, shape):
        self.inputs.append(self.new_tensor(np.zeros(shape, trt.nptype(dtype)), name))
        return self.inputs[-1]

    def resolve(self, given):
        if isinstance(given, list):
            return [self.resolve(item) for item in given]
        return self.values[given] if isinstance(given, Checked) else given

    def add_layer(self, name, *arguments):
        def compute():
            settings = {key: self.resolve(value) for key, value in layer.members.items()}
            return np.asarray(LAYERS[name](settings, *map(self.resolve, arguments)))

        def get_output(_):
            self.steps.append((self.new_tensor(compute()), compute))
            return self.steps[-1][0]

        definition = re.search(r"-> [\w.]+\.(\w+)", getattr(trt.INetworkDefinition, f"add_{name}").__doc__)[1]
        layer = Checked(getattr(trt, definition), get_output=get_output)
        layer.members["set_input"] = layer.members.__setitem__
        return layer

    def execute(self, _):
        assert len(self.addresses) == len(self.inputs) + len(self.outputs)
        for tensor in self.inputs:
            array = self.values[tensor]
            ctypes.memmove(array.ctypes.data, self.addresses[tensor.name], array.nbytes)
        for tensor, compute in self.steps:
            self.values[tensor] = compute()
        for tensor in self.outputs:
            data = self.values[tensor].tobytes()
            ctypes.memmove(self.addresses[tensor.name], data, len(data))
        return True


def make_builder(logger):
    check_call(trt.Builder.__init__, [logger])
    return Checked(
        trt.Builder,
        create_network=lambda _: Network().checked,
        create_builder_config=lambda: Checked(trt.IBuilderConfig, clear_flag=lambda _: None),
        build_serialized_network=lambda checked, _: Checked(
            trt.IHostMemory, network=checked.members["network"]
        ),
    )


def make_runtime(logger):
    def deserialize(plan):
        network = plan.members["network"]
        context = Checked(
            trt.IExecutionContext,
            set_tensor_address=network.addresses.__setitem__,
            execute_async_v3=network.execute,
        )
        return Checked(trt.ICudaEngine, create_execution_context=lambda: context)

    check_call(trt.Runtime.__init__, [logger])
    return Checked(trt.Runtime, deserialize_cuda_engine=deserialize)


class Driver:
    """The GPU's memory is the host's."""

    def __init__(self, _):
        self.blocks = []
        self.cuInit = self.cuDeviceGet = self.cuDevicePrimaryCtxRetain = self.cuCtxSetCurrent = lambda *_: 0
        self.cuMemFree_v2 = lambda _: 0
        self.cuMemcpyHtoD_v2 = self.cuMemcpyDtoH_v2 = self.copy

    def cuMemAlloc_v2(self, pointer, size):
        self.blocks.append(ctypes.create_string_buffer(size.value))
        pointer._obj.value = ctypes.addressof(self.blocks[-1])

    def copy(self, target, source, size):
        ctypes.memmove(target.value, source.value, size.value)


@contextlib.contextmanager
def installed():
    module = types.ModuleType("tensorrt")
    vars(module).update(vars(trt), Builder=make_builder, Runtime=make_runtime)
    with mock.patch.dict(sys.modules, tensorrt=module), mock.patch.object(ctypes, "CDLL", Driver):
        yield
