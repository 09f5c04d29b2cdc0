"""The sizes of the inputs' axes, where each came from, and the conflicts between them."""

import re
from typing import Literal, NamedTuple

from rooflight.errors import RooflightError, suggest
from rooflight.models.inputs.decoder import Axis
from rooflight.records.graph import Dim

Origin = Literal["given", "preset", "guessed"]
_SUM = re.compile(r"[\w.]+( *[-+] *[\w.]+)+")  # as in "past_sequence_length + 1"


class Size(NamedTuple):
    value: int
    origin: Origin
    source: str = ""  # how the user gave it


def show(shape: tuple[Dim, ...]) -> str:
    return f"[{', '.join('?' if dim is None else str(dim) for dim in shape)}]"


class Sizes:
    """The first word on an axis, or on its name, stands."""

    def __init__(self, declared: dict[str, tuple[Dim, ...]]) -> None:
        self.declared = declared
        self.named: dict[str, Size] = {}
        self._axes: dict[Axis, Size] = {}

    def get(self, axis: Axis) -> Size | None:
        dim = self.dim(axis)
        if isinstance(dim, int):
            return Size(dim, "preset", "the model")
        return self._axes.get(axis) or (self.named.get(dim) or self._sum(dim) if dim else None)

    def of(self, name: str) -> list[Size]:
        """Those of an input's axes that have a size."""
        return [size for index in range(len(self.declared[name])) if (size := self.get((name, index)))]

    def dims(self) -> dict[str, int]:
        named = ((dim, axis) for axis in self.open_axes() if isinstance(dim := self.dim(axis), str))
        return {dim: size.value for dim, axis in named if (size := self.named.get(dim) or self.get(axis))}

    def dim(self, axis: Axis) -> Dim:
        return self.declared[axis[0]][axis[1]]

    def open_axes(self) -> list[Axis]:
        axes = ((name, index) for name, shape in self.declared.items() for index in range(len(shape)))
        return [axis for axis in axes if not isinstance(self.dim(axis), int)]

    def set(self, axis: Axis, size: Size) -> None:
        """Exports reuse a name for axes that differ, so an axis's own size goes before its name's."""
        self._axes.setdefault(axis, size)
        if isinstance(dim := self.dim(axis), str):
            self.named.setdefault(dim, size)

    def give_dim(self, dim: str, value: int) -> None:
        names = dict.fromkeys(name for axis in self.open_axes() if isinstance(name := self.dim(axis), str))
        if dim not in names:
            advice = suggest(dim, names) if names else "None of its dimensions has a name; use --shape INPUT=1x3x224."
            raise RooflightError(f"The model's inputs have no open dimension '{dim}'. {advice}")
        if value < 0:
            raise RooflightError(f"--dim {dim}={value} is negative. Give a size of 0 or more.")
        self.named[dim] = Size(value, "given", f"--dim {dim}={value}")

    def give_shape(self, name: str, shape: tuple[int, ...], source: str) -> None:
        declared = self.declared[name]
        if len(shape) != len(declared) or min(shape, default=0) < 0:
            raise RooflightError(
                f"Input '{name}' has the shape {show(declared)}, but {source} gives it {show(shape)}. "
                f"Give {len(declared)} sizes, none of them negative."
            )
        for index, value in enumerate(shape):
            self.require((name, index), Size(value, "given", source))

    def require(self, axis: Axis, size: Size) -> None:
        known = self.get(axis)
        if known and known.value != size.value:
            name, index = axis
            fixed = isinstance(self.dim(axis), int)
            raise RooflightError(
                f"Axis {index} of input '{name}' {show(self.declared[name])} is {known.value} according to "
                f"{known.source}, but {size.value} according to {size.source}. "
                + ("Keep that size, or export the model with this axis open." if fixed else "Make them agree.")
            )
        self.set(axis, size)

    def _sum(self, expression: str) -> Size | None:
        if not _SUM.fullmatch(expression):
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
        return isinstance(dim := self.dim(axis), str) and _SUM.fullmatch(dim) is not None
