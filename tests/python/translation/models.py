"""Small models for the translator. ONNX Runtime gives their results, unless they are written out."""

import numpy as np
import onnx
from cases import Random, run_onnxruntime, write_case
from onnx import numpy_helper


def parse(signature, body, weights=None, opset=20):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}]> g {signature} {{ {body} }}'
    )
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in (weights or {}).items())
    return model


def save(folder, model, feeds, expected=None):
    names = [value.name for value in model.graph.output]
    results = run_onnxruntime(model, feeds) if expected is None else expected
    write_case(folder, model, feeds, dict(zip(names, results, strict=True)))
    return folder


def convolutional(folder):
    """A stem, a depthwise block with a gate and a shortcut, a concat, pools and a classifier."""
    random = Random()
    shapes = {"w1": (8, 3, 3, 3), "b1": (8,), "w2": (8, 1, 3, 3), "b2": (8,), "gate": (8, 8, 1, 1)}
    shapes |= {"scale": (8, 1, 1), "w3": (6, 6, 3, 3), "fc": (5, 6), "b4": (5,)}
    weights = {name: random.floats(*shape) / 3 for name, shape in shapes.items()}
    weights |= {"zero": np.float32(0), "six": np.float32(6)}
    weights |= {"start": np.int64([2]), "end": np.int64([14]), "axis": np.int64([1])}
    model = parse(
        "(float[2, 3, 20, 20] image) => (float[2, 5] scores)",
        """
        ["/stem/conv/Conv"] a = Conv<pads=[1, 1, 1, 1]>(image, w1, b1)
        ["/stem/relu/Relu"] b = Relu(a)
        ["/stem/pool/MaxPool"] c = MaxPool<kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]>(b)
        ["/block/depthwise/Conv"] d = Conv<group=8, pads=[1, 1, 1, 1]>(c, w2, b2)
        e = Clip(d, zero, six)
        f = GlobalAveragePool(e)
        g = Conv(f, gate)
        h = Sigmoid(g)
        i = Mul(e, h)
        j = Mul(i, scale)
        k = Add(j, c)
        l = Concat<axis=1>(k, c)
        m = Slice(l, start, end, axis)
        n = Conv<group=2, strides=[2, 2], pads=[0, 0, 1, 1]>(m, w3)
        o = AveragePool<kernel_shape=[2, 2]>(n)
        p = GlobalMaxPool(o)
        q = Flatten(p)
        ["/head/Gemm"] scores = Gemm<transB=1>(q, fc, b4)
        """,
        weights,
    )
    return save(folder / "convolutional", model, {"image": random.floats(2, 3, 20, 20)})


def transformer(folder):
    """An embedding, a norm that is spelt out, attention with a mask, and a feed-forward layer."""
    random = Random()
    shapes = {"table": (11, 8), "gamma": (8,), "beta": (8,), "qkv": (8, 24), "up": (8, 16), "bias": (16,)}
    weights = {name: random.floats(*shape) for name, shape in shapes.items()}
    weights |= {name: np.float32(x) for name, x in {"two": 2, "eps": 1e-5, "low": -1e9}.items()}
    lists = {"last": [-1], "heads": [2, 5, 3, 2, 4], "merged": [2, 5, 8], "keys": [2, 1, 1, 5]}
    weights |= {name: np.int64(x) for name, x in (lists | {"i0": 0, "i1": 1, "i2": 2}).items()}
    model = parse(
        "(int64[2, 5] ids, bool[2, 5] mask) => (float[2, 5, 16] hidden, float[2, 2, 5, 5] attention)",
        """
        ["/embed/Gather"] a = Gather(table, ids)
        mean = ReduceMean(a, last)
        centred = Sub(a, mean)
        squares = Pow(centred, two)
        variance = ReduceMean(squares, last)
        padded = Add(variance, eps)
        deviation = Sqrt(padded)
        unit = Div(centred, deviation)
        scaled = Mul(unit, gamma)
        ["/norm/Add"] b = Add(scaled, beta)
        c = MatMul(b, qkv)
        d = Reshape(c, heads)
        e = Transpose<perm=[2, 0, 3, 1, 4]>(d)
        q = Gather(e, i0)
        k = Gather(e, i1)
        v = Gather(e, i2)
        kt = Transpose<perm=[0, 1, 3, 2]>(k)
        scores = MatMul(q, kt)
        visible = Reshape(mask, keys)
        masked = Where(visible, scores, low)
        attention = Softmax(masked)
        f = MatMul(attention, v)
        g = Transpose<perm=[0, 2, 1, 3]>(f)
        h = Reshape(g, merged)
        ["/up/MatMul"] i = MatMul(h, up)
        ["/up/Add"] j = Add(bias, i)
        hidden = Gelu(j)
        """,
        weights,
    )
    feeds = {"ids": random.integers(-11, 11, (2, 5)), "mask": np.arange(5) < [[5], [3]]}
    return save(folder / "transformer", model, feeds)


def lookalikes(folder):
    """Each output is one step away from a softmax, a norm, a GELU, a padded pooling, a mean or a bias."""
    random = Random()
    weights = {name: random.floats(4) for name in ("gamma", "beta")}
    weights |= {"w": random.floats(4, 4), "column": random.floats(4, 1)}
    weights |= {name: np.float32(x) for name, x in {"eps": 0.1, "root": 1.41, "one": 1, "half": 0.5}.items()}
    lists = {"last": [-1], "first": [0], "image": [1, 1, 4, 4], "sides": [0, 0, 1, 1, 0, 0, 1, 1]}
    weights |= {name: np.int64(x) for name, x in lists.items()}
    square = "float[4, 4]"
    model = parse(
        f"({square} x) => ({square} two_axes, {square} no_keepdims, {square} near_gelu,"
        f" float[1, 1, 4, 4] zeros, float[4, 1] not_mean, {square} by_rows)",
        """
        largest = ReduceMax(x, last)
        shifted = Sub(x, largest)
        powers = Exp(shifted)
        total = ReduceSum(powers, first)
        two_axes = Div(powers, total)

        mean = ReduceMean<keepdims=0>(x, last)
        centred = Sub(x, mean)
        squares = Mul(centred, centred)
        variance = ReduceMean(squares, last)
        padded = Add(variance, eps)
        deviation = Sqrt(padded)
        unit = Div(centred, deviation)
        scaled = Mul(unit, gamma)
        no_keepdims = Add(scaled, beta)

        a = Div(x, root)
        b = Erf(a)
        c = Add(b, one)
        d = Mul(x, c)
        near_gelu = Mul(d, half)

        picture = Reshape(shifted, image)
        framed = Pad(picture, sides, half)
        zeros = MaxPool<kernel_shape=[3, 3]>(framed)

        sums = ReduceSum(powers, last)
        not_mean = Div(sums, root)

        product = MatMul(x, w)
        by_rows = Add(product, column)
        """,
        weights,
    )
    return save(folder / "lookalikes", model, {"x": random.floats(4, 4)})


def edges(folder):
    """Where frameworks differ from Jitney, or leave the result open. The values are worked out by hand."""
    lowest, highest = -(2**31), 2**31 - 1
    feeds = {
        "a": np.int32([7, -7, 7, -7, 5, lowest]),
        "b": np.int32([2, 2, -2, -2, 0, -1]),
        "x": np.float32([np.nan, -3e9, 3e9, -1.9, 200.9, 1e-10]),
    }
    expected = {
        "quotient": np.int32([3, -3, -3, 3, 0, lowest]),
        "remainder": np.int32([1, -1, 1, -1, 0, 0]),
        "modulo": np.int32([1, 1, -1, -1, 0, 0]),
        "saturated": np.int32([0, lowest, highest, -1, 200, 0]),
        "rectified": np.float32([np.nan, 0, 1, 0, 1, 0]),
        "least": np.float32([np.nan, -1, 1, -1, 1, 0]),
        "largest": np.float32([np.nan]),
        "picked": np.int32([7, 7, 5, 5, 7, lowest]),
    }
    model = parse(
        "(int32[6] a, int32[6] b, float[6] x) => (int32[6] quotient, int32[6] remainder, int32[6] modulo,"
        " int32[6] saturated, float[6] rectified, float[6] least, float[1] largest, int32[6] picked)",
        """
        quotient = Div(a, b)
        remainder = Mod<fmod=1>(a, b)
        modulo = Mod(a, b)
        saturated = Cast<to=6>(x)
        bounded = Clip(x, minus, one)
        rectified = Relu(bounded)
        least = Min(bounded, one)
        largest = ReduceMax(x)
        picked = Gather(a, b)
        """,
        {"one": np.float32(1), "minus": np.float32(-1)},
    )
    return save(folder / "edges", model, feeds, list(expected.values()))


AWKWARD = ['a"b\\', "line\nbreak'''", "模型/../{0}", "lambda", "torch", "self", "2", "a_b"]


def awkward_names(folder):
    """Also an input that is an output, one that nothing reads, and an output that is constant."""
    declare = onnx.helper.make_tensor_value_info
    feeds = {name: np.float32([place, 1]) for place, name in enumerate(AWKWARD)}
    nodes = [
        onnx.helper.make_node("Sum", [*AWKWARD[:-1], "w\n"], ['y"\n'], name='"""\nimport os #'),
        onnx.helper.make_node("Neg", ['y"\n'], ["輸出"], name="/層/🙂/Neg"),
        onnx.helper.make_node("Neg", ["w\n"], ["return"], name="def"),
    ]
    graph = onnx.helper.make_graph(
        nodes,
        "g",
        [declare(name, onnx.TensorProto.FLOAT, [2]) for name in feeds],
        [declare(name, onnx.TensorProto.FLOAT, [2]) for name in ('y"\n', "輸出", "return", "lambda")],
        [numpy_helper.from_array(np.float32([10, 20]), "w\n")],
    )
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 20)], ir_version=10)
    return save(folder / "awkward_names", model, feeds)
