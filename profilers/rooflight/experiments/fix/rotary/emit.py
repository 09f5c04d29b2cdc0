"""The nodes that take a decomposed rotary embedding's place.

The fused op turns x[batch, heads, sequence, size] by rows of [row, size / 2] tables, which position ids pick. So x
is viewed with the axes over which cos and sin are broadcast as its heads, and the tables get one row for each
place on the other axes. Sizes are read at run time; layers whose sizes have the same names share these nodes.
"""

from functools import reduce
from math import prod

from rooflight.analysis.patterns.cuts import cut_of
from rooflight.analysis.patterns.reader import Reader
from rooflight.experiments.fix.editor import Editor
from rooflight.experiments.fix.rotary.plan import Plan
from rooflight.records import elements

Size = int | str  # a number, or the name of a value of one int64
_END = 2**63 - 1


class Emitter:
    def __init__(self, editor: Editor, reader: Reader, standard: bool) -> None:
        """`standard` picks opset 23's op over ONNX Runtime's own."""
        self._editor, self._reader, self._standard = editor, reader, standard
        self._op = editor.op
        self._named_sizes: dict[tuple[int, str], str] = {}

    def emit(self, plan: Plan) -> None:
        self._editor.replace(plan.output)
        rotation, heads = plan.rotation, plan.heads
        sizes = [self._size(self._uncut(plan.x), axis) for axis in range(plan.leading)]
        half = plan.half or self._half(plan)
        width = self._size(plan.x, plan.leading) if plan.passes_rest else self._product([half, 2])
        groups = (sizes[: heads.start], sizes[heads.start : heads.stop], sizes[heads.stop :])
        viewed = [len(group) for group in groups] != [1, 1, 1] or (rotation.x.paired and not plan.passes_rest)

        x = self._cast(plan.x, plan.dtype)
        if rotation.x.width and not plan.passes_rest:
            x = self._slice(x, 0, rotation.x.width)
        if viewed:
            x = self._reshape(x, [*map(self._product, groups), width])
        turned = [self._turn(plan, x, sizes, half, side) for side in range(plan.passes)]
        result = turned[0] if plan.passes == 1 else self._merge(turned, half, rotation.interleaved)
        if rotation.output_paired and not plan.passes_rest:
            result = self._reshape(result, [*sizes, half, 2])
        elif viewed:
            result = self._reshape(result, [*sizes, width])
        if rotation.rest and not plan.passes_rest:
            result = self._op("Concat", result, *rotation.rest, axis=-1)
        result = self._cast(result, self._reader.graph.value(plan.output).dtype, rotation.output)
        self._editor.finish(result, plan.output)

    def _turn(self, plan: Plan, x: str, sizes: list[Size], half: Size, side: int) -> str:
        rotation, heads = plan.rotation, plan.heads
        cos, sin = (self._table(plan, table, sizes, half, side) for table in (rotation.cos, rotation.sin))
        if rotation.backwards:
            sin = self._op("Neg", sin)
        places = [self._product(sizes[: heads.start]), self._product(sizes[heads.stop :])]
        ids = self._reshape(self._count_to(self._product(places)), places)
        attributes: dict[str, Size] = {"interleaved": int(rotation.interleaved)}
        if plan.passes_rest:
            attributes |= {
                "num_heads": self._product(sizes[heads.start : heads.stop]),
                "rotary_embedding_dim": 2 * half,
            }
        module = self._reader.graph.producers[plan.output].name.rpartition("/")[0]
        name = f"{module}/RotaryEmbedding"
        if self._standard:
            return self._op("RotaryEmbedding", x, cos, sin, ids, name=name, **attributes)
        return self._op("RotaryEmbedding", x, ids, cos, sin, name=name, domain="com.microsoft", **attributes)

    def _table(self, plan: Plan, table: str, sizes: list[Size], half: Size, side: int) -> str:
        """The entries for one side of the pairs, with a row for each place."""
        rotation, entries = plan.rotation, self._cast(table, plan.dtype)
        if rotation.full_tables and (self._reader.shape(table) or (None,))[-1] != 1:
            bounds = (side, _END, 2) if rotation.interleaved else (half, _END, 1) if side else (0, half, 1)
            entries = self._slice(entries, *bounds)
        shape = [1 if axis in plan.heads else size for axis, size in enumerate(sizes)]
        tail = [half, 1] if rotation.x.layout == "columns" else [half]
        # Not Flatten: OpenVINO must see a fixed width.
        return self._reshape(self._op("Expand", entries, self._vector(shape + tail)), [self._product(shape), half])

    def _merge(self, turned: list[str], half: Size, interleaved: bool) -> str:
        """The first element of each pair from the first pass, and the second from the second."""
        if not interleaved:
            return self._op("Concat", self._slice(turned[0], 0, half), self._slice(turned[1], half, _END), axis=-1)
        odd = self._op("Mod", self._count_to(self._product([half, 2])), self._vector([2]))
        return self._op("Where", self._op("Cast", odd, to=elements.ELEMENTS["bool"].onnx), turned[1], turned[0])

    def _half(self, plan: Plan) -> Size:
        size = self._size(plan.x, plan.leading)
        return size if plan.rotation.x.paired else self._op("Div", self._vector([size]), self._vector([2]))

    def _uncut(self, name: str) -> str:
        """A value with the same leading sizes. Inference loses their names at a Slice with run-time bounds."""
        cut = cut_of(self._reader, name)
        return self._uncut(cut.whole) if cut and not cut.squeezed and self._reader.maker(name, "Slice") else name

    def _size(self, name: str, axis: int) -> Size:
        shape = self._reader.shape(name)
        dim = shape[axis] if shape else None
        if isinstance(dim, int):
            return dim
        key = (self._editor.scope, dim if dim and dim.isidentifier() else f"{name}[{axis}]")
        if key not in self._named_sizes:
            self._named_sizes[key] = self._op("Gather", self._op("Shape", name), self._vector([axis]))
        return self._named_sizes[key]

    def _product(self, sizes: list[Size]) -> Size:
        fixed = prod(size for size in sizes if isinstance(size, int))
        if not (names := [size for size in sizes if isinstance(size, str)]):
            return fixed
        return reduce(lambda a, b: self._op("Mul", a, b), names + ([self._vector([fixed])] if fixed != 1 else []))

    def _vector(self, sizes: list[Size]) -> str:
        if len(fixed := [size for size in sizes if isinstance(size, int)]) == len(sizes):
            return self._editor.integers(fixed)
        parts = [size if isinstance(size, str) else self._editor.integers([size]) for size in sizes]
        return parts[0] if len(parts) == 1 else self._op("Concat", *parts, axis=0)

    def _count_to(self, size: Size) -> str:
        scalar = self._editor.integers
        return self._op(
            "Range", scalar(0), self._op("Squeeze", size) if isinstance(size, str) else scalar(size), scalar(1)
        )

    def _reshape(self, name: str, sizes: list[Size]) -> str:
        return self._op("Reshape", name, self._vector(sizes), allowzero=1 if self._editor.opset >= 14 else None)

    def _slice(self, name: str, start: Size, stop: Size, step: int = 1) -> str:
        return self._op("Slice", name, *(self._vector([each]) for each in (start, stop, -1, step)))

    def _cast(self, name: str, dtype: str | None, like: str = "") -> str:
        """`like` names a value of the same type, for one that is new."""
        now = self._reader.graph.value(like or name).dtype
        return self._op("Cast", name, to=elements.ELEMENTS[dtype].onnx) if dtype and now != dtype else name
