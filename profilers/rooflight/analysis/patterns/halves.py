"""Recognises how a rotary embedding splits a vector into the two elements of each pair, and joins them again."""

from dataclasses import dataclass
from typing import Literal

from rooflight.analysis.patterns.cuts import DYNAMIC_SIZE, Cut, cut_of
from rooflight.analysis.patterns.reader import Reader, integer
from rooflight.records.graph import Node

# halves:  x[..., :h] and x[..., h:]
# strided: x[..., 0::2] and x[..., 1::2]
# unbound: x[..., 0] and x[..., 1], where x is already [..., h, 2]
# columns: x[..., 0:1] and x[..., 1:2], likewise
Layout = Literal["halves", "strided", "unbound", "columns"]


@dataclass(frozen=True)
class Halves:
    whole: str
    layout: Layout
    width: int | None = None  # how many leading elements of the last axis they cover; None means all of them

    @property
    def paired(self) -> bool:
        """Whether `whole` already has a last axis of size 2."""
        return self.layout in ("unbound", "columns")


def find_halves(reader: Reader, first: str, second: str) -> Halves | None:
    """Returns the split, if the two values are the first and second halves of one tensor."""
    a, b = cut_of(reader, first), cut_of(reader, second)
    if not a or not b or (a.whole, a.step, a.squeezed) != (b.whole, b.step, b.squeezed) or a.start != 0:
        return None
    if a.step == 2:
        return _strided(a, b)
    if a.step != 1 or a.stop != b.start:
        return None
    if a.squeezed:
        return (
            Halves(a.whole, "unbound")
            if a.size == 2 or (a.size == DYNAMIC_SIZE and a.stop in (1, a.size // 2))
            else None
        )
    if (a.stop, b.stop) == (1, 2):
        return Halves(a.whole, "columns") if a.size in (2, DYNAMIC_SIZE) else None
    return _contiguous(a, b)


def _strided(a: Cut, b: Cut) -> Halves | None:
    if b.start != 1 or not isinstance(a.stop, int) or not isinstance(b.stop, int) or (a.stop + 1) // 2 != b.stop // 2:
        return None
    return Halves(a.whole, "strided", None if b.stop == b.size else b.stop // 2 * 2)


def _contiguous(a: Cut, b: Cut) -> Halves | None:
    if isinstance(a.stop, str) or isinstance(b.stop, str):
        return Halves(a.whole, "halves")
    if b.stop == 2 * a.stop > 0:
        return Halves(a.whole, "halves", None if b.stop == b.size else b.stop)
    # On a dynamic axis, a constant bound may be the middle. A bound computed from the size would have matched above.
    fixed = 0 < min(a.stop, DYNAMIC_SIZE - a.stop) < DYNAMIC_SIZE // 64
    return Halves(a.whole, "halves") if b.stop == DYNAMIC_SIZE and fixed else None


def joined(reader: Reader, concat: Node) -> tuple[str, str, bool] | None:
    """Returns the first two values that a Concat joins on the last axis, and whether that axis is a new one."""
    if len(concat.inputs) < 2 or not reader.is_last(integer(concat, "axis"), concat.outputs[0]):
        return None
    first, second = (_before_new_axis(reader, name) for name in concat.inputs[:2])
    if first and second and len(concat.inputs) == 2:
        return first, second, True
    return concat.inputs[0], concat.inputs[1], False


def _before_new_axis(reader: Reader, name: str) -> str | None:
    if not (node := reader.maker(name, "Unsqueeze", "Reshape")):
        return None
    if node.op == "Reshape":
        return node.inputs[0] if (reader.reshape_target(node) or (0,))[-1] == 1 else None
    axes = reader.integers(node, "axes", 1) or ()
    return node.inputs[0] if len(axes) == 1 and reader.is_last(axes[0], name) else None


def rejoins_in_order(halves: Halves, stacked: bool) -> bool:
    """Tells whether joining the halves puts each element back where it was taken from."""
    return stacked == (halves.layout in ("strided", "unbound"))
