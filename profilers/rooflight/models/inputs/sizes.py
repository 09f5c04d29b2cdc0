"""Keeps the sizes of the inputs' axes and where each came from, and reports conflicts between them."""

import re
from typing import Literal, NamedTuple

from rooflight.errors import RooflightError, suggest
from rooflight.models.inputs.decoder import Axis
from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.graph import Dim

Origin = Literal["given", "preset", "guessed"]
_SUM_EXPRESSION = re.compile(r"[\w.]+( *[-+] *[\w.]+)+")  # as in "past_sequence_length + 1"


class Size(NamedTuple):
    value: int
    origin: Origin
    source: Diagnostic = diagnostic("size-from-model", "the model")  # names where it came from, in error messages


def format_shape(shape: tuple[Dim, ...]) -> str:
    return f"[{', '.join('?' if dim is None else str(dim) for dim in shape)}]"


class AxisSizes:
    """Holds the sizes assigned so far. The first size that an axis or a dimension name is given is the one kept."""

    def __init__(self, declared: dict[str, tuple[Dim, ...]]) -> None:
        self.declared = declared
        self.named: dict[str, Size] = {}
        self._by_axis: dict[Axis, Size] = {}

    def get(self, axis: Axis) -> Size | None:
        dim = self.dim(axis)
        if isinstance(dim, int):
            return Size(dim, "preset")
        if axis in self._by_axis:
            return self._by_axis[axis]
        return (self.named.get(dim) or self._evaluate_sum(dim)) if dim else None

    def of(self, name: str) -> list[Size]:
        """Returns the sizes of those axes of an input that have one."""
        return [size for index in range(len(self.declared[name])) if (size := self.get((name, index)))]

    def dims(self) -> dict[str, int]:
        """Returns the size of every named dimension."""
        named = ((dim, axis) for axis in self.dynamic_axes() if isinstance(dim := self.dim(axis), str))
        return {dim: size.value for dim, axis in named if (size := self.named.get(dim) or self.get(axis))}

    def dim(self, axis: Axis) -> Dim:
        return self.declared[axis[0]][axis[1]]

    def dynamic_axes(self) -> list[Axis]:
        axes = ((name, index) for name, shape in self.declared.items() for index in range(len(shape)))
        return [axis for axis in axes if not isinstance(self.dim(axis), int)]

    def set(self, axis: Axis, size: Size) -> None:
        """Sets a size unless the axis has one. It overrides its name's, as exports reuse names for unequal axes."""
        self._by_axis.setdefault(axis, size)
        if isinstance(dim := self.dim(axis), str):
            self.named.setdefault(dim, size)

    def require_dim(self, dim: str, value: int) -> None:
        names = dict.fromkeys(name for axis in self.dynamic_axes() if isinstance(name := self.dim(axis), str))
        if not names:
            raise RooflightError(
                "no-named-dimensions",
                "The model's inputs have no dynamic dimension '{dim}', nor any other with a name. "
                "Give an input's whole shape with {--shape}.",
                dim=dim,
            )
        if dim not in names:
            raise RooflightError(
                "no-such-dimension",
                "The model's inputs have no dynamic dimension '{dim}'. {suggestion}",
                dim=dim,
                suggestion=suggest(dim, names),
            )
        if value < 0:
            raise RooflightError(
                "negative-dimension",
                "The size {size} for '{dim}' is negative. Give a size of 0 or more with {--dim}.",
                dim=dim,
                size=value,
            )
        self.named[dim] = Size(value, "given", diagnostic("size-from-dim", "{--dim} for '{dim}'", dim=dim))

    def require_shape(self, name: str, shape: tuple[int, ...], source: Diagnostic) -> None:
        declared = self.declared[name]
        if len(shape) != len(declared) or min(shape, default=0) < 0:
            raise RooflightError(
                "input-shape-mismatch",
                "Input '{input}' has the shape {declared}, but {source} gives it {given}. "
                "Give {rank} sizes, none of them negative.",
                input=name,
                declared=format_shape(declared),
                source=source,
                given=format_shape(shape),
                rank=len(declared),
            )
        for index, value in enumerate(shape):
            self.require((name, index), Size(value, "given", source))

    def require(self, axis: Axis, size: Size) -> None:
        """Sets a size, and raises an error if the axis already has a different one."""
        known = self.get(axis)
        if known and known.value != size.value:
            name, index = axis
            advice = "Make them agree."
            if isinstance(self.dim(axis), int):
                advice = "Keep that size, or export the model with this axis dynamic."
            raise RooflightError(
                "conflicting-sizes",
                "Axis {axis} of input '{input}' {declared} is {first} according to {first_source}, "
                "but {second} according to {second_source}. {advice}",
                axis=index,
                input=name,
                declared=format_shape(self.declared[name]),
                first=known.value,
                first_source=known.source,
                second=size.value,
                second_source=size.source,
                advice=advice,
            )
        self.set(axis, size)

    def _evaluate_sum(self, expression: str) -> Size | None:
        if not _SUM_EXPRESSION.fullmatch(expression):
            return None
        total, parts = 0, []
        for sign, term in re.findall(r"([-+]?) *([\w.]+)", expression):
            if not term.isdecimal():
                if term not in self.named:
                    return None
                parts.append(self.named[term])
            total += (-1 if sign == "-" else 1) * (int(term) if term.isdecimal() else parts[-1].value)
        return parts[0]._replace(value=total) if parts and total >= 0 else None

    def is_sum(self, axis: Axis) -> bool:
        return isinstance(dim := self.dim(axis), str) and _SUM_EXPRESSION.fullmatch(dim) is not None
