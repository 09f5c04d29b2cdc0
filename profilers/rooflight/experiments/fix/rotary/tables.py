"""Checks whether a full-width cos or sin gives both elements of a pair the same value, as the fused op assumes.

The unfused form does not require it, so it has to be shown from the table's own values or from how it is made.
"""

import numpy as np

from rooflight.analysis.patterns.halves import joined
from rooflight.analysis.patterns.reader import VIEWS, Reader, integer, operand
from rooflight.models import walk, weights
from rooflight.models.file import ModelFile
from rooflight.records.graph import Node

_ELEMENTWISE = frozenset({"Cos", "Sin", "Neg", "Add", "Sub", "Mul", "Div", "Where"})
MAX_STEPS = 32  # nodes to follow back from a table


class Tables:
    def __init__(self, reader: Reader, model: ModelFile) -> None:
        self._reader, self._folder = reader, model.folder
        self._known: dict[tuple[str, bool], bool] = {}
        self._tensors = {each.name: each for graph in walk.graphs(model.proto.graph) for each in graph.initializer}
        for node in walk.nodes(model.proto.graph):
            if node.op_type == "Constant" and node.attribute and node.attribute[0].HasField("t"):
                self._tensors[node.output[0]] = node.attribute[0].t

    def has_equal_halves(self, name: str, interleaved: bool, steps: int = MAX_STEPS) -> bool:
        if (name, interleaved) not in self._known:
            self._known[name, interleaved] = steps > 0 and self._prove(name, interleaved, steps - 1)
        return self._known[name, interleaved]

    def _prove(self, name: str, interleaved: bool, steps: int) -> bool:
        reader = self._reader
        if (shape := reader.shape(name)) is not None and shape[-1:] in ((), (1,)):
            return True
        if tensor := self._tensors.get(reader.source(name)):
            table = weights.to_array(tensor, self._folder)
            a, b = (table[..., ::2], table[..., 1::2]) if interleaved else np.array_split(table, 2, axis=-1)
            return np.array_equal(a, b)
        if not (node := reader.maker(name)):
            return False
        if self._repeats_each_element(node) if interleaved else self._repeats_whole(node):
            return True
        sources = self._last_axis_sources(node)
        return bool(sources) and all(self.has_equal_halves(source, interleaved, steps) for source in sources)

    def _repeats_whole(self, node: Node) -> bool:
        """Returns whether the node puts a tensor twice in a row on the last axis."""
        if node.op == "Tile":
            return (self._reader.numbers(node.inputs[1]) or (1,))[-1] == 2
        parts = joined(self._reader, node) if node.op == "Concat" and len(node.inputs) == 2 else None
        return parts is not None and self._reader.source(parts[0]) == self._reader.source(parts[1])

    def _repeats_each_element(self, node: Node) -> bool:
        """Returns whether the node flattens pairs that each hold one value twice."""
        reader = self._reader
        pairs = reader.maker(node.inputs[0], "Expand", "Tile", "Concat") if node.op == "Reshape" else None
        if not pairs or (reader.shape(pairs.inputs[0]) or (None,))[-1] != 1:
            return False
        return (
            (reader.shape(pairs.outputs[0]) or (None,))[-1] == 2 if pairs.op == "Expand" else self._repeats_whole(pairs)
        )

    def _last_axis_sources(self, node: Node) -> tuple[str, ...]:
        """Returns the operands whose last axis the node carries through, position by position."""
        reader, data = self._reader, node.inputs[0]
        if node.op in _ELEMENTWISE:
            return node.inputs
        if node.op == "MatMul":
            return node.inputs[1:] if (reader.rank(node.inputs[1]) or 0) > 1 else ()
        if node.op == "Concat":
            return () if reader.is_last(integer(node, "axis"), data) else node.inputs
        return (data,) if self._keeps_last_axis(node) else ()

    def _keeps_last_axis(self, node: Node) -> bool:
        reader, data, output = self._reader, node.inputs[0], node.outputs[0]
        before, after = ((reader.shape(name) or (None,))[-1] for name in (data, output))
        match node.op:
            case "Gather" | "Split":
                return not reader.is_last(integer(node, "axis", 0), data)
            case "Slice" | "Squeeze" | "Unsqueeze" if axes := reader.integers(
                node, "axes", 3 if node.op == "Slice" else 1
            ):
                return not any(reader.is_last(axis, output if node.op == "Unsqueeze" else data) for axis in axes)
            case "Transpose":
                order = reader.integers(node, "perm", 1) or (1,)
                return order[-1] == len(order) - 1
            case "GatherND":
                depth, rank = (reader.shape(operand(node, 1)) or (None,))[-1], reader.rank(data) or 0
                return isinstance(depth, int) and depth + (integer(node, "batch_dims") or 0) < rank
        return node.op == "Expand" or (node.op in VIEWS and before is not None and before == after)
