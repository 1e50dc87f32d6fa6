"""ATen's layers, in the form of `_torch_ops`. Results that only training needs may be left out."""

from collections.abc import Sequence
from typing import Any

from . import ops
from ._dtypes import DType
from ._errors import UnsupportedError
from ._torch_ops import Op, op, scaled
from ._value import Value


@op("addmm")
def _addmm(_: DType, bias: Value, a: Value, b: Value, beta: float = 1, alpha: float = 1) -> Value:
    product = scaled(a @ b, alpha)
    return product if beta == 0 else product + scaled(bias, beta)


@op("convolution")
def _convolution(
    _: DType,
    x: Value,
    weight: Value,
    bias: Value | None,
    strides: Sequence[int],
    padding: Sequence[int],
    dilations: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Value:
    if transposed:
        return ops.conv_transpose(x, weight, bias, strides, padding, (), dilations, groups, output_padding)
    return ops.conv(x, weight, bias, strides, padding, (), dilations, groups)


def _or_filled(parameter: Value | None, shape: Sequence[int], number: int, x: Value) -> Value:
    return ops.full(shape, number, x.dtype) if parameter is None else parameter


@op("native_layer_norm")
def _layer_norm(_: DType, x: Value, shape: Sequence[int], scale: Any, bias: Any, epsilon: float) -> Any:
    scale, bias = _or_filled(scale, shape, 1, x), _or_filled(bias, shape, 0, x)
    wide = x if x.dtype == scale.dtype else ops.cast(x, scale.dtype)
    axes = range(-len(shape), 0)
    result = ops.cast(ops.layer_norm(wide, scale, bias, epsilon), x.dtype)
    return result, ops.mean(wide, axes, True), ops.rsqrt(ops.variance(wide, axes, True) + epsilon)


@op("native_group_norm")
def _group_norm(_: DType, x: Value, scale: Any, bias: Any, *sizes: Any) -> Any:
    batch, channels, _, groups, epsilon = sizes
    scale, bias = _or_filled(scale, [channels], 1, x), _or_filled(bias, [channels], 0, x)
    rows = x.reshape(batch, groups, -1)
    result = ops.group_norm(x, groups, scale, bias, epsilon)
    return result, ops.mean(rows, 2), ops.rsqrt(ops.variance(rows, 2) + epsilon)


@op("_native_batch_norm_legit_no_training")
def _batch_norm(
    _: DType, x: Value, scale: Any, bias: Any, mean: Value, variance: Value, *numbers: float
) -> Any:
    scale, bias = _or_filled(scale, mean.shape, 1, x), _or_filled(bias, mean.shape, 0, x)
    return ops.batch_norm(x, scale, bias, mean, variance, numbers[1]), ops.zeros([0]), ops.zeros([0])


@op("_scaled_dot_product_flash_attention_for_cpu")
def _attention(
    _: DType,
    query: Value,
    key: Value,
    value: Value,
    dropout: float = 0,
    is_causal: bool = False,
    *,
    attn_mask: Value | None = None,
    scale: float | None = None,
) -> Any:
    if dropout > 0:
        raise UnsupportedError("the back end jitney does not support dropout; call the model's eval()")
    return [ops.attention(query, key, value, attn_mask, is_causal, scale=scale)]


def _batched(x: Value, spatial: int, pool: Op) -> Any:
    return pool(x) if x.ndim == spatial + 2 else pool(x[None])[0]


def _max_pool(spatial: int) -> Op:
    def pool(
        _: DType,
        x: Value,
        window: Any,
        strides: Any = (),
        padding: Any = 0,
        dilations: Any = 1,
        ceil_mode: bool = False,
    ) -> Any:
        return [
            _batched(
                x, spatial, lambda x: ops.max_pool(x, window, strides, padding, (), dilations, ceil_mode)
            )
        ]

    return pool


def _average_pool(spatial: int) -> Op:
    def pool(
        _: DType,
        x: Value,
        window: Any,
        strides: Any = (),
        padding: Any = 0,
        ceil_mode: bool = False,
        count_padding: bool = True,
    ) -> Any:
        return _batched(
            x,
            spatial,
            lambda x: ops.average_pool(x, window, strides, padding, (), (), ceil_mode, count_padding),
        )

    return pool


for _spatial in (2, 3):
    op(f"max_pool{_spatial}d_with_indices")(_max_pool(_spatial))
    op(f"avg_pool{_spatial}d")(_average_pool(_spatial))


@op("_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def _adaptive_average_pool(_: DType, x: Value, sizes: Sequence[int]) -> Value:
    for axis, count in enumerate(sizes, x.ndim - len(sizes)):
        size = x.shape[axis]
        spans = [(n * size // count, -(-(n + 1) * size // count)) for n in range(count)]
        if size != count:
            x = ops.concat([ops.mean(ops.slice(x, axis, *span), axis, True) for span in spans], axis)
    return x
