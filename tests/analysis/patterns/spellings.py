"""Synthetic rotary embeddings in every spelling, and what they compute, in NumPy."""

from dataclasses import dataclass, replace

import numpy as np
from onnx import TensorProto

from tests.graphs import const, model, node, value

END = 2**63 - 1
HEADS, PAIRS, POSITIONS = 3, 4, 50
ANGLES = np.random.default_rng(0).uniform(-3, 3, (POSITIONS, PAIRS)).astype(np.float32)


class Sketch:
    """Collects nodes whose names say nothing. A number or a list as an operand becomes a constant."""

    def __init__(self, prefix="v"):
        self.nodes, self.weights, self.prefix = [], [], prefix

    def __call__(self, op, *operands, outputs=1, **attributes):
        inputs = [each if isinstance(each, str) else self.constant(each) for each in operands]
        names = [f"{self.prefix}{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(node(op, " ".join(inputs), " ".join(names), f"{self.prefix}n{len(self.nodes)}", **attributes))
        return names[0] if outputs == 1 else names

    def constant(self, data):
        array = np.asarray(data)
        dtype = {"f": np.float32, "i": np.int64}[array.dtype.kind] if not isinstance(data, np.generic) else array.dtype
        self.weights.append(const(f"{self.prefix}c{len(self.weights)}", array, dtype))
        return self.weights[-1].name

    def model(self, inputs, *outputs, dtype=TensorProto.FLOAT, **options):
        return model(self.nodes, inputs, [value(name, None, dtype) for name in outputs], self.weights, **options)


@dataclass(frozen=True)
class Spelling:
    cut: str = "slice"
    products: bool = False  # join(a cos - b sin, b cos + a sin), not x cos + join(-b, a) sin
    negate: str = "Neg"
    swap: bool = False  # the operands of each Mul and Add
    backwards: bool = False
    between: str = ""  # what stands after each step
    rest: int = 0  # elements that are not turned
    flat_rest: bool = False  # the halves are cut straight from the wider vector
    layout: str = "bnsd"
    tables: str = "computed"
    opset: int = 17

    @property
    def interleaved(self):
        return self.cut in ("strided", "gather", "unbind", "columns")

    def shape(self, batch, length):
        sizes = {"b": batch, "n": HEADS, "s": length, "d": 2 * PAIRS + self.rest}
        return [sizes[axis] for axis in self.layout]


_CUTS = ("slice", "sized", "from-end", "run-time", "chunk", "split", "strided", "gather", "unbind", "columns")
_PLAIN = {f"{cut}{'-products' * products}": Spelling(cut, products) for cut in _CUTS for products in (False, True)}
_CHANGES = {
    "times-minus-one": {"negate": "Mul"},
    "zero-minus": {"negate": "Sub"},
    "swapped": {"swap": True},
    "backwards": {"backwards": True},
    "casts": {"between": "Cast"},
    "identities": {"between": "Identity"},
    "partial": {"rest": 6},
    "bsnd": {"layout": "bsnd"},
    "bsnd-partial": {"layout": "bsnd", "rest": 6},
    "bsd": {"layout": "bsd"},
    "sd": {"layout": "sd"},
    "stored": {"tables": "stored"},
    "opset-13": {"opset": 13},
    "opset-23-partial": {"opset": 23, "rest": 6},
}
SPELLINGS = _PLAIN | {
    f"{base}-{name}": replace(_PLAIN[base], **change)
    for base in ("run-time", "strided", "split-products", "unbind-products")
    for name, change in _CHANGES.items()
}
SPELLINGS["sized-partial-products"] = Spelling("sized", True, rest=6)
SPELLINGS["flat-partial"] = Spelling("sized", rest=6, flat_rest=True)
SPELLINGS["flat-partial-products"] = Spelling("sized", True, rest=6, flat_rest=True)


def rotary_model(how):
    """Takes x and positions[batch, length]; with tables="given", x, cos and sin."""
    g, inputs = Sketch(), [value("x", how.shape("batch", "length"))]
    if how.tables == "given":
        shape = ["batch", 1, "length", 2 * PAIRS]
        cos, sin, inputs = "cos", "sin", [*inputs, value("cos", shape), value("sin", shape)]
    else:
        inputs.append(value("positions", ["rows", "length"] if "b" in how.layout else ["length"], TensorProto.INT64))
        cos, sin = (_table(g, how, function) for function in ("Cos", "Sin"))
    return g.model(inputs, rotate(g, how, "x", cos, sin), opset=how.opset)


def _table(g, how, function):
    if how.tables == "stored":
        angles = ANGLES if how.products else np.repeat(ANGLES, 2, -1) if how.interleaved else np.tile(ANGLES, 2)
        table = g("Gather", getattr(np, function.lower())(angles), "positions")
    else:
        angles = g("Gather", ANGLES, "positions")
        if not how.products and how.interleaved:
            twice = g("Expand", g("Unsqueeze", angles, [-1]), [2])
            angles = g("Reshape", twice, [0] * (1 + ("b" in how.layout)) + [2 * PAIRS])
        elif not how.products:
            angles = g("Concat", angles, angles, axis=-1)
        table = g("Mul", g(function, angles), 1.0)
    table = g("Unsqueeze", table, [how.layout.index("n")]) if "n" in how.layout else table
    return g("Unsqueeze", table, [-1]) if how.cut == "columns" and how.products else table


def rotate(g, how, whole, cos, sin):
    def step(op, *operands, **attributes):
        result = g(op, *(operands[::-1] if how.swap and op in ("Mul", "Add") else operands), **attributes)
        if how.between == "Cast":
            return g("Cast", g("Cast", result, to=TensorProto.DOUBLE), to=TensorProto.FLOAT)
        if how.between == "QDQ":
            return g("DequantizeLinear", g("QuantizeLinear", result, 0.05, np.int8(0)), 0.05, np.int8(0))
        return g(how.between, result) if how.between else result

    def negated(x):
        return step(how.negate, *{"Neg": (x,), "Mul": (x, -1.0), "Sub": (0.0, x)}[how.negate])

    def join(a, b, *rest):
        if not how.interleaved:
            return g("Concat", a, b, *rest, axis=-1)
        pairs = g("Concat", *((a, b) if how.cut == "columns" else (g("Unsqueeze", v, [-1]) for v in (a, b))), axis=-1)
        return g("Reshape", pairs, g("Shape", x))

    x = g("Slice", whole, [0], [2 * PAIRS], [-1]) if how.rest else whole
    rest = [g("Slice", whole, [2 * PAIRS], [END], [-1])] if how.rest else []
    a, b = _halves(g, how, whole if how.flat_rest else x)
    if how.products:
        first = step("Add" if how.backwards else "Sub", step("Mul", a, cos), step("Mul", b, sin))
        second = step("Add", step("Mul", b, cos), step("Mul", a, negated(sin) if how.backwards else sin))
        if how.flat_rest:
            return join(first, second, *rest)
        turned = join(first, second)
    else:
        swapped = join(b, negated(a)) if how.backwards else join(negated(b), a)
        turned = step("Add", step("Mul", x, cos), step("Mul", swapped, sin))
    return g("Concat", turned, *rest, axis=-1) if rest else turned


def _halves(g, how, x):
    last = len(how.layout) - 1
    if how.cut == "split":
        return g("Split", x, [PAIRS, PAIRS], axis=last, outputs=2)
    if how.cut == "strided":
        return [g("Slice", x, [start], [END], [last], [2]) for start in (0, 1)]
    if how.interleaved:
        pairs = g("Reshape", x, [0] * last + [-1, 2])
        if how.cut == "gather":
            return [g("Gather", pairs, side, axis=last + 1) for side in (0, 1)]
        columns = g("Split", pairs, [1, 1], axis=-1, outputs=2)
        return columns if how.cut == "columns" else [g("Squeeze", column, [-1]) for column in columns]
    if how.cut == "run-time":
        half = g("Cast", g("Div", g("Gather", g("Shape", x), last), 2), to=TensorProto.INT64)
        bounds = g("Unsqueeze", half, [0]), g("Unsqueeze", half, [0]), [END]
    elif how.cut == "chunk":
        half = g("Div", g("Add", g("Gather", g("Shape", x), [-1]), [1]), [2])
        bounds = g("Mul", half, [1]), half, g("Mul", half, [2])
    else:
        middle = [-PAIRS if how.cut == "from-end" else PAIRS]
        bounds = middle, middle, [2 * PAIRS if how.cut == "sized" else END]
    return g("Slice", x, [0], bounds[0], [last]), g("Slice", x, *bounds[1:], [last])


def expected(how, x, positions):
    """Each pair as a complex number, times the unit number of its angle."""
    angles = ANGLES[positions].astype(np.float64) * (-1 if how.backwards else 1)
    if "n" in how.layout:
        angles = np.expand_dims(angles, how.layout.index("n"))
    order = np.arange(2 * PAIRS)
    first, second = (order[::2], order[1::2]) if how.interleaved else (order[:PAIRS], order[PAIRS:])
    turned = (x[..., first] + 1j * x[..., second]) * np.exp(1j * angles)
    result = x.copy()
    result[..., first], result[..., second] = turned.real, turned.imag
    return result
