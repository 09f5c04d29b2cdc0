"""Bounds the attention scores that reach a softmax, by interval arithmetic on the nodes that build their mask.

A softmax gives NaN for a row that is all -inf. No row is, if the first column is finite, as it is with no mask, with a
finite mask and with a causal one.
"""

import math
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from rooflight.models.passes.queries import axes_of, constant_array, constant_number, is_last_axis, operand

MAX_SCORE = 1e4  # the size of a product of activations; with float16's lowest number as a mask, it overflows
MAX_DEPTH = 64
_LARGEST = {ir.DataType.FLOAT16: float(np.finfo(np.float16).max), ir.DataType.BFLOAT16: (2 - 2**-7) * 2.0**127}
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_PRODUCTS = frozenset({"MatMul", "FusedMatMul", "Gemm", "Einsum"})
_MOVES = frozenset({"Reshape", "Flatten", "Squeeze", "Transpose", "Slice", "Gather", "GatherND", "GatherElements"})
_LOGICAL = frozenset({"Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal", "Not", "And", "Or"})


class Bounds(NamedTuple):
    low: float
    high: float

    @property
    def is_zero(self) -> bool:
        return self.low == self.high == 0

    @property
    def is_never_zero(self) -> bool:
        return self.low > 0 or self.high < 0


UNKNOWN, ZERO, ONE, ZERO_OR_ONE = Bounds(-math.inf, math.inf), Bounds(0, 0), Bounds(1, 1), Bounds(0, 1)


class MaskBounds:
    """Remembers what it has worked out, because a model's layers share one mask."""

    def __init__(self) -> None:
        self._known: dict[tuple[ir.Value, bool], Bounds] = {}

    def no_row_is_wholly_masked(self, softmax: ir.Node) -> bool:
        scores = operand(softmax, 0)
        is_over_last_axis = is_last_axis(softmax.attributes.get_int("axis", -1), scores)
        return all(map(math.isfinite, self._bounds(scores, is_over_last_axis, MAX_DEPTH)))

    def is_all_zeros(self, mask: ir.Value) -> bool:
        return self._bounds(mask, False, MAX_DEPTH).is_zero

    def _bounds(self, value: ir.Value, first_column: bool, depth: int) -> Bounds:
        """Bounds all of the value, or only the elements at index 0 of its last axis."""
        if (value, first_column) not in self._known:
            low, high = self._derive(value, first_column, depth - 1) if depth else UNKNOWN
            largest = _LARGEST.get(value.dtype, _LARGEST_FLOAT32) if value.dtype else _LARGEST_FLOAT32
            bounds = Bounds(low if low >= -largest else -math.inf, high if high <= largest else math.inf)
            self._known[value, first_column] = bounds
        return self._known[value, first_column]

    def _derive(self, value: ir.Value, first_column: bool, depth: int) -> Bounds:
        if (array := constant_array(value)) is not None:
            array = (array[..., :1] if first_column and array.ndim else array).astype(np.float64)
            return Bounds(float(array.min()), float(array.max())) if array.size else ZERO
        node = value.producer()
        if node is None:
            return ZERO_OR_ONE if value.dtype == ir.DataType.BOOL else UNKNOWN

        def of(index: int, column: bool = first_column) -> Bounds:
            return self._bounds(operand(node, index), column, depth)

        match node.op_type:
            case op if op in _PRODUCTS:
                return Bounds(-MAX_SCORE, MAX_SCORE)
            case op if op in _MOVES:
                return of(0, False)
            case op if op in _LOGICAL:
                return _logical(op, of(0), of(-1))
            case "Add" | "Sub" | "Mul" | "Div":
                return _arithmetic(node.op_type, of(0), of(1))
            case "Identity" | "Expand" | "Tile":
                return of(0)
            case "Unsqueeze":
                return of(0, first_column and _keeps_last_axis(node))
            case "Cast" | "CastLike":
                return _cast(of(0), node)
            case "Tanh":
                return Bounds(-1, 1)
            case "Where":
                return of(2) if of(0).is_zero else of(1) if of(0).is_never_zero else _union(of(1), of(2))
            case "Concat":
                return _union(*(of(index, False) for index in range(len(node.inputs))))
            case "ConstantOfShape":
                fill = node.attributes.get_tensor("value")
                number = 0.0 if fill is None else float(fill.numpy().item())
                return Bounds(number, number)
            case "Range" if of(2).low > 0:
                return of(0) if first_column else Bounds(of(0).low, math.inf)
            case "Trilu":
                return _triangle(node, of(0), first_column)
        return UNKNOWN


def _union(*parts: Bounds) -> Bounds:
    return Bounds(min(part.low for part in parts), max(part.high for part in parts))


def _arithmetic(op: str, left: Bounds, right: Bounds) -> Bounds:
    if op == "Div" and not right.is_never_zero:
        return UNKNOWN
    apply = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}[op]
    with np.errstate(all="ignore"):
        corners = apply.outer(np.array(left, np.float64), np.array(right, np.float64))
    return UNKNOWN if np.isnan(corners).any() else Bounds(float(corners.min()), float(corners.max()))


def _logical(op: str, left: Bounds, right: Bounds) -> Bounds:
    if op.startswith("Greater"):
        op, left, right = op.replace("Greater", "Less"), right, left
    always, never = {
        "Less": (left.high < right.low, left.low >= right.high),
        "LessOrEqual": (left.high <= right.low, left.low > right.high),
        "Equal": (left == right and left.low == left.high, left.high < right.low or left.low > right.high),
        "Not": (left.is_zero, left.is_never_zero),
        "And": (left.is_never_zero and right.is_never_zero, left.is_zero or right.is_zero),
        "Or": (left.is_never_zero or right.is_never_zero, left.is_zero and right.is_zero),
    }[op]
    return ONE if always else ZERO if never else ZERO_OR_ONE


def _cast(source: Bounds, cast: ir.Node) -> Bounds:
    target = ir.DataType(cast.attributes.get_int("to") or cast.outputs[0].dtype or ir.DataType.UNDEFINED)
    if target == ir.DataType.BOOL:
        return ZERO if source.is_zero else ONE if source.is_never_zero else ZERO_OR_ONE
    if target.is_floating_point() and _is_integer_input(operand(cast, 0)):
        return ZERO_OR_ONE
    if target.is_floating_point():
        return source if max(map(abs, source)) <= _LARGEST.get(target, math.inf) else UNKNOWN
    return Bounds(float(np.floor(source.low)), float(np.ceil(source.high))) if target.is_integer() else UNKNOWN


def _triangle(trilu: ir.Node, source: Bounds, first_column: bool) -> Bounds:
    diagonal = constant_number(trilu.inputs[1]) if len(trilu.inputs) > 1 and trilu.inputs[1] else 0
    is_upper = trilu.attributes.get_int("upper", 1)
    if first_column and diagonal is not None:
        if is_upper and diagonal >= 1:
            return ZERO
        if not is_upper and diagonal >= 0:
            return source
    return _union(source, ZERO)


def _keeps_last_axis(unsqueeze: ir.Node) -> bool:
    axes, shape = axes_of(unsqueeze), unsqueeze.outputs[0].shape
    return axes is not None and shape is not None and not {-1, shape.rank() - 1} & set(axes)


def _is_integer_input(value: ir.Value) -> bool:
    """Tells whether the value is an integer input, perhaps reshaped. In a mask's place, that holds 0 and 1."""
    while (node := value.producer()) and node.op_type in {*_MOVES, "Unsqueeze", "Expand", "Identity"}:
        value = operand(node, 0)
    return value.is_graph_input() and value.dtype is not None and value.dtype.is_integer()
