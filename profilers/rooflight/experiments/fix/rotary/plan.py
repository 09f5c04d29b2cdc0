"""Works out how one unfused rotary embedding maps onto the fused op, or why it does not."""

from dataclasses import dataclass, replace
from itertools import groupby

from rooflight.analysis.patterns.reader import Reader
from rooflight.analysis.patterns.rotary import Rotation, widened
from rooflight.records.graph import Dim

Shape = tuple[Dim, ...] | None


@dataclass(frozen=True)
class Plan:
    """How one rotation is given to the fused op."""

    rotation: Rotation
    x: str
    output: str
    leading: int  # how many axes of x come before those that hold the pairs
    heads: range  # those of them over which cos and sin are broadcast
    half: int | None  # the number of pairs, if it is fixed
    dtype: str | None  # the type that the op computes in
    passes: int  # 2 where the two elements of a pair may have different entries in cos and sin
    copies_rest: bool = False  # x and the output are wider than the pairs, and the op copies the remainder


def plan_for(reader: Reader, rotation: Rotation, passes: int, may_pass_rest: bool) -> Plan | str:
    """Returns the plan, or the reason that there is none."""
    x, dtype = rotation.x.whole, reader.graph.value(rotation.output).dtype
    leading = (reader.rank(x) or 0) - 1 - rotation.x.paired
    if leading < 0:
        return "the rank of the input cannot be inferred"
    if dtype not in (None, "float32", "float16", "bfloat16"):
        return f"the fused op does not take {dtype}"
    pairs_axis = -2 if rotation.x.layout == "columns" else -1
    tables = [shape and shape[:pairs_axis] for shape in map(reader.shape, (rotation.cos, rotation.sin))]
    if any(_is_larger(table, (reader.shape(x) or (None,) * leading)[:leading]) for table in tables):
        return "cos and sin are larger than the input that they rotate"
    heads, half = _head_axes(leading, tables), _fixed_half(reader, rotation, leading, pairs_axis)
    plan = Plan(
        rotation,
        _actual_input(reader, rotation, x, rotation.output),
        rotation.output,
        leading,
        heads,
        half,
        dtype,
        passes,
    )
    return _include_unrotated_rest(reader, plan) if may_pass_rest else plan


def _include_unrotated_rest(reader: Reader, plan: Plan) -> Plan:
    """Extends the plan over the Slices and Concat of a partial rotation, which needs sizes that are fixed."""
    if plan.passes > 1 or not plan.half or not (ends := widened(reader, plan.rotation)):
        return plan
    shape = reader.shape(ends[0]) or ()
    if len(shape) != plan.leading + 1 or not all(isinstance(shape[axis], int) for axis in plan.heads):
        return plan
    return replace(plan, x=_actual_input(reader, plan.rotation, *ends), output=ends[1], copies_rest=True)


def _actual_input(reader: Reader, rotation: Rotation, x: str, output: str) -> str:
    """Returns the value that the unfused nodes read, which may be x cast or dequantized."""
    return reader.block(output, [x, rotation.cos, rotation.sin, *rotation.rest]).inputs.get(x, x)


def _is_larger(table: Shape, x: tuple[Dim, ...]) -> bool:
    sizes = zip(reversed(x), reversed(table or ()), strict=False)
    return len(table or ()) > len(x) or any(own == 1 and isinstance(size, int) and size > 1 for own, size in sizes)


def _head_axes(leading: int, tables: list[Shape]) -> range:
    """Returns a run of axes over which both tables are broadcast. It may be empty, which is right but slow."""

    def is_broadcast(axis: int) -> bool:
        return all(table is not None and ((1,) * leading + table)[axis - leading] == 1 for table in tables)

    if leading == 3 and is_broadcast(1):
        return range(1, 2)  # the op's own layout, so that x needs no Reshape
    runs = [list(axes) for broadcast, axes in groupby(range(leading), is_broadcast) if broadcast]
    return range(runs[-1][0], runs[-1][-1] + 1) if runs else range(0)


def _fixed_half(reader: Reader, rotation: Rotation, leading: int, pairs_axis: int) -> int | None:
    size = rotation.x.width or (reader.shape(rotation.x.whole) or (None,) * (leading + 1))[leading]
    if isinstance(size, int):
        return size if rotation.x.paired else size // 2
    entries = (None, None, *(reader.shape(rotation.cos) or ()))[pairs_axis]
    return entries // (1 + rotation.full_tables) if isinstance(entries, int) and entries > 1 else None
