"""Builds the nodes that take an unfused rotary embedding's place.

The fused op rotates x[batch, heads, sequence, size] by rows of [row, size / 2] tables, which position ids pick. So x
is reshaped to have the axes over which cos and sin are broadcast as its heads, and the tables get one row for each
position on the other axes. Sizes are read at run time; layers whose sizes have the same names share these nodes.
"""

from collections.abc import Sequence
from functools import reduce
from math import prod

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from rooflight.analysis.patterns.cuts import cut_of
from rooflight.analysis.patterns.reader import Reader
from rooflight.experiments.fix.rotary.plan import Plan
from rooflight.models.passes.builder import NodeBuilder
from rooflight.models.passes.names import UniqueNames, defined_values
from rooflight.records import elements

Size = int | ir.Value  # a number, or a tensor of one int64
SLICE_END = 2**63 - 1


class FuseRotaryPass(ir.passes.InPlacePass):
    """Carries out the plans, which `reader`'s graph gave. `standard` picks opset 23's op over ONNX Runtime's own."""

    def __init__(self, plans: Sequence[Plan], reader: Reader, standard: bool) -> None:
        super().__init__()
        self._plans, self._reader, self._standard = plans, reader, standard

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        names, plans = UniqueNames(model), {plan.output: plan for plan in self._plans}
        values = {value.name: value for graph in model.graphs() for value in defined_values(graph)}
        # A value made in one subgraph is unknown in the next, so each has its own builder.
        for graph in list(model.graphs()):
            builder = NodeBuilder(model, graph, names, "/rotary_tables")
            emitter = _Emitter(builder, values, self._reader, self._standard)
            for plan in [plans[value.name] for value in defined_values(graph) if value.name in plans]:
                fused = emitter.emit(plan)
                builder.replace(values[plan.output], fused)
                values[plan.output] = fused
        RemoveUnusedNodesPass()(model)
        return ir.passes.PassResult(model, modified=bool(plans))


class _Emitter:
    def __init__(
        self, builder: NodeBuilder, values: dict[str | None, ir.Value], reader: Reader, standard: bool
    ) -> None:
        self._values, self._reader, self._standard = values, reader, standard
        self._op, self._constant = builder.op, builder.int64_constant
        self._dynamic_sizes: dict[str, ir.Value] = {}

    def emit(self, plan: Plan) -> ir.Value:
        """Returns the value that replaces the plan's output."""
        rotation, heads = plan.rotation, plan.heads
        sizes = [self._size(self._before_slices(plan.x), axis) for axis in range(plan.leading)]
        half = plan.half or self._half(plan)
        width = self._size(plan.x, plan.leading) if plan.copies_rest else self._product([half, 2])
        groups = (sizes[: heads.start], sizes[heads.start : heads.stop], sizes[heads.stop :])
        needs_reshape = [len(group) for group in groups] != [1, 1, 1] or (rotation.x.paired and not plan.copies_rest)

        x = self._cast(self._values[plan.x], self._dtype(plan.x), plan.dtype)
        if rotation.x.width and not plan.copies_rest:
            x = self._slice(x, 0, rotation.x.width)
        if needs_reshape:
            x = self._reshape(x, [*map(self._product, groups), width])
        rotated = [self._rotate(plan, x, sizes, half, side) for side in range(plan.passes)]
        result = rotated[0] if plan.passes == 1 else self._merge(rotated, half, rotation.interleaved)
        if rotation.output_paired and not plan.copies_rest:
            result = self._reshape(result, [*sizes, half, 2])
        elif needs_reshape:
            result = self._reshape(result, [*sizes, width])
        if rotation.rest and not plan.copies_rest:
            result = self._op("Concat", result, *(self._values[name] for name in rotation.rest), axis=-1)
        return self._cast(result, self._dtype(rotation.output), self._dtype(plan.output))

    def _rotate(self, plan: Plan, x: ir.Value, sizes: list[Size], half: Size, side: int) -> ir.Value:
        rotation, heads = plan.rotation, plan.heads
        cos, sin = (self._table(plan, table, sizes, half, side) for table in (rotation.cos, rotation.sin))
        if rotation.backwards:
            sin = self._op("Neg", sin)
        positions = [self._product(sizes[: heads.start]), self._product(sizes[heads.stop :])]
        ids = self._reshape(self._range(self._product(positions)), positions)
        module = self._reader.graph.producers[plan.output].name.rpartition("/")[0]
        return self._op(
            "RotaryEmbedding",
            *((x, cos, sin, ids) if self._standard else (x, ids, cos, sin)),
            name=f"{module}/RotaryEmbedding",
            domain="" if self._standard else "com.microsoft",
            interleaved=int(rotation.interleaved),
            num_heads=self._product(sizes[heads.start : heads.stop]) if plan.copies_rest else None,
            rotary_embedding_dim=self._product([half, 2]) if plan.copies_rest else None,
        )

    def _table(self, plan: Plan, table: str, sizes: list[Size], half: Size, side: int) -> ir.Value:
        """Returns the table's entries for one side of the pairs, with a row for each position."""
        rotation, entries = plan.rotation, self._cast(self._values[table], self._dtype(table), plan.dtype)
        if rotation.full_tables and (self._reader.shape(table) or (None,))[-1] != 1:
            if rotation.interleaved:
                entries = self._slice(entries, side, SLICE_END, step=2)
            else:
                entries = self._slice(entries, half, SLICE_END) if side else self._slice(entries, 0, half)
        shape = [1 if axis in plan.heads else size for axis, size in enumerate(sizes)]
        tail = [half, 1] if rotation.x.layout == "columns" else [half]
        # Flatten would do, but OpenVINO must see a fixed width.
        return self._reshape(self._op("Expand", entries, self._vector(shape + tail)), [self._product(shape), half])

    def _merge(self, rotated: list[ir.Value], half: Size, interleaved: bool) -> ir.Value:
        """Takes the first element of each pair from the first pass, and the second from the second."""
        first, second = rotated
        if not interleaved:
            return self._op("Concat", self._slice(first, 0, half), self._slice(second, half, SLICE_END), axis=-1)
        odd = self._op("Mod", self._range(self._product([half, 2])), self._vector([2]))
        return self._op("Where", self._op("Cast", odd, to=elements.ELEMENTS["bool"].onnx), second, first)

    def _half(self, plan: Plan) -> Size:
        size = self._size(plan.x, plan.leading)
        return size if plan.rotation.x.paired else self._op("Div", self._vector([size]), self._vector([2]))

    def _before_slices(self, name: str) -> str:
        """Returns a value with the same leading sizes. Inference loses their names at a Slice with run-time bounds."""
        cut = cut_of(self._reader, name)
        if cut and not cut.squeezed and self._reader.maker(name, "Slice"):
            return self._before_slices(cut.whole)
        return name

    def _size(self, name: str, axis: int) -> Size:
        shape = self._reader.shape(name)
        dim = shape[axis] if shape else None
        if isinstance(dim, int):
            return dim
        key = dim if dim and dim.isidentifier() else f"{name}[{axis}]"
        if key not in self._dynamic_sizes:
            self._dynamic_sizes[key] = self._op("Gather", self._op("Shape", self._values[name]), self._vector([axis]))
        return self._dynamic_sizes[key]

    def _product(self, sizes: list[Size]) -> Size:
        fixed = prod(size for size in sizes if isinstance(size, int))
        factors = [size for size in sizes if isinstance(size, ir.Value)]
        if not factors:
            return fixed
        if fixed != 1:
            factors.append(self._vector([fixed]))
        return reduce(lambda a, b: self._op("Mul", a, b), factors)

    def _vector(self, sizes: list[Size]) -> ir.Value:
        if len(fixed := [size for size in sizes if isinstance(size, int)]) == len(sizes):
            return self._constant(fixed)
        parts = [self._constant([size]) if isinstance(size, int) else size for size in sizes]
        return parts[0] if len(parts) == 1 else self._op("Concat", *parts, axis=0)

    def _range(self, size: Size) -> ir.Value:
        stop = self._constant(size) if isinstance(size, int) else self._op("Squeeze", size)
        return self._op("Range", self._constant(0), stop, self._constant(1))

    def _reshape(self, value: ir.Value, sizes: list[Size]) -> ir.Value:
        allow_zero = 1 if self._reader.graph.opsets[""] >= 14 else None
        return self._op("Reshape", value, self._vector(sizes), allowzero=allow_zero)

    def _slice(self, value: ir.Value, start: Size, stop: Size, step: int = 1) -> ir.Value:
        return self._op("Slice", value, *(self._vector([each]) for each in (start, stop, -1, step)))

    def _cast(self, value: ir.Value, source: str | None, target: str | None) -> ir.Value:
        return self._op("Cast", value, to=elements.ELEMENTS[target].onnx) if target and source != target else value

    def _dtype(self, name: str) -> str | None:
        return self._reader.graph.value(name).dtype
