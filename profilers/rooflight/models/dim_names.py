"""Reads what the name of a dynamic dimension says: nothing at all, or how its size follows from other dimensions."""

import ast
import math
import operator
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Any

from rooflight.records.graph import Dim

# Exporters write these for "any size", on every dynamic axis alike.
_PLACEHOLDER = re.compile(r"[\W_]*(none|null|nan|n/a|any|unk|unknown|undefined|dyn|dynamic|var|variable|-\d+)?[\W_]*")
# Converters number these: tf2onnx and ONNX's shape inference the first, Paddle2ONNX the second.
_GENERATED = re.compile(r"unk_*\d+|(p2o\.)?dynamicdimension\.\d+")
_MAX_FORMULA_LENGTH = 200
_MAX_EXPONENT = 4
_SIZES = range(2**31)
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: Fraction,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
}
# These are spelled as SymPy and PyTorch's exporter print them, in lower case.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("floor", "floortoint", "trunctoint", "int"), math.floor),
    **dict.fromkeys(("ceil", "ceiling", "ceiltoint"), math.ceil),
    **dict.fromkeys(("mod", "pythonmod"), operator.mod),
    "floordiv": operator.floordiv,
    "inttruediv": Fraction,
    "max": max,
    "min": min,
}


def is_placeholder(dim: Dim) -> bool:
    """Tells whether a dimension has no name, or one such as "?", which says nothing of which axes are equal."""
    return dim is None or (isinstance(dim, str) and _PLACEHOLDER.fullmatch(dim.lower()) is not None)


def is_generated(dim: Dim) -> bool:
    """Tells whether a converter made the name up, as it does "unk__12". Equal axes often get different ones."""
    return isinstance(dim, str) and _GENERATED.fullmatch(dim.lower()) is not None


class Formula:
    """Holds a dimension such as `2*h` or `(past + 1)//2`. It is parsed, and never run as code."""

    def __init__(self, tree: ast.expr) -> None:
        self._tree = tree
        self.terms = tuple(dict.fromkeys(_terms(tree)))

    def evaluate(self, sizes: Mapping[str, int]) -> int | None:
        """Returns its size, rounded down, or None if it has none at these sizes of its terms."""
        try:
            size: int = math.floor(_evaluate(self._tree, sizes))
        except (ArithmeticError, TypeError):
            return None
        return size if size >= 0 else None

    def solve(self, term: str, size: int, others: Mapping[str, int]) -> range:
        """Returns the values of one term that give this size. An empty range starts at the next larger size."""

        def size_at(value: int) -> int:
            found = self.evaluate({**others, term: value})
            return -1 if found is None else found

        return range(bisect_left(_SIZES, size, key=size_at), bisect_right(_SIZES, size, key=size_at))


@lru_cache(maxsize=4096)
def formula_of(dim: Dim) -> Formula | None:
    """Returns the formula that a dimension's name spells, or None if it is a plain name."""
    if not isinstance(dim, str) or len(dim) > _MAX_FORMULA_LENGTH or not re.fullmatch(r"[\w.,()*/%+ -]+", dim):
        return None
    if is_placeholder(dim) or not re.search(r"[(*/%+-]", dim) or re.search(r"\b\d+[^\W\d]", dim):
        return None
    try:
        formula = Formula(ast.parse(dim.strip(), mode="eval").body)
    except (SyntaxError, ValueError):
        return None
    return formula if formula.terms else None


def _terms(tree: ast.expr) -> list[str]:
    """Returns the names in an expression. Raises ValueError for anything that `_evaluate` does not know."""
    match tree:
        case ast.Constant(int()):
            return []
        case ast.Name() | ast.Attribute():
            return [ast.unparse(tree)]
        case ast.BinOp(ast.Name() as base, ast.Pow(), ast.Constant(int(exponent))) if exponent <= _MAX_EXPONENT:
            return _terms(base)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _terms(left) + _terms(right)
        case ast.UnaryOp(ast.USub(), operand):
            return _terms(operand)
        case ast.Call(ast.Name(function), arguments, []) if function.lower() in _FUNCTIONS:
            return [term for argument in arguments for term in _terms(argument)]
    raise ValueError(f"not arithmetic: {ast.unparse(tree)}")


def _evaluate(tree: ast.expr, sizes: Mapping[str, int]) -> Any:
    match tree:
        case ast.Constant(number):
            return number
        case ast.BinOp(base, ast.Pow(), exponent):
            return _evaluate(base, sizes) ** _evaluate(exponent, sizes)
        case ast.BinOp(left, op, right):
            return _OPERATORS[type(op)](_evaluate(left, sizes), _evaluate(right, sizes))
        case ast.UnaryOp(op, operand):
            return _OPERATORS[type(op)](_evaluate(operand, sizes))
        case ast.Call(ast.Name(function), arguments):
            return _FUNCTIONS[function.lower()](*(_evaluate(argument, sizes) for argument in arguments))
    return sizes[ast.unparse(tree)]
