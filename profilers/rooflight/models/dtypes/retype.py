"""Moves a graph's arithmetic to another float type.

Each op's signature says which operands can move. A Cast goes wherever a value is wanted in a type that it lacks, and
constants are converted instead. ONNX Runtime's converter makes only fp16 from fp32, and needs every weight in memory.
"""

from collections import ChainMap
from collections.abc import Collection

import numpy as np
import onnx

from rooflight import units
from rooflight.models.dtypes import narrowing
from rooflight.models.dtypes.draft import Draft
from rooflight.models.dtypes.signatures import Signature, element_types, opsets, signature
from rooflight.records.elements import ELEMENTS

Forms = ChainMap[tuple[str, str], str]  # by a value's name and a type: the Cast output in scope that holds it so


def widen(draft: Draft) -> set[str]:
    """Makes fp32 of every other float in the graph, for the recipes that start from it. Gives the nodes' names."""
    retyping = Retyping(draft, element_types(draft.model), "float32")
    retyping.run()
    if retyping.converted:
        draft.notes.append(f"{units.count(len(retyping.converted), 'node')} in other float types went to fp32 first.")
    return retyping.converted


class Retyping:
    """Graphs and subgraphs keep the types of their inputs and outputs, except those named in `ends`."""

    def __init__(
        self, draft: Draft, types: dict[str, str], dtype: str, spared: Collection[str] = (), ends: Collection[str] = ()
    ) -> None:
        self.converted: set[str] = set()  # nodes
        self.clamped: set[str] = set()  # constants
        self._draft, self._was, self._dtype, self._spared = draft, types, dtype, spared
        self._sources = narrowing.WIDE_FLOATS - {dtype}
        self._ends = {name for name in ends if types.get(name) in self._sources}
        self._now = dict(types)
        self._renamed: dict[str, str] = {}
        self._constants: dict[tuple[str, str], str] = {}
        self._versions = opsets(draft.model)

    def run(self) -> None:
        graph = self._draft.model.graph
        for info in (*graph.input, *graph.output):
            if info.name in self._ends:
                info.type.tensor_type.elem_type = ELEMENTS[self._dtype].onnx
        for info in graph.input:
            if info.name in self._ends:
                self._now[info.name] = self._draft.input_types[info.name] = self._dtype
        self._convert(graph, ChainMap())
        self._draft.settle()

    def _convert(self, graph: onnx.GraphProto, forms: Forms) -> None:
        promised = {info.name: self._was.get(info.name) for info in graph.output}
        promised.update(dict.fromkeys(self._ends & promised.keys(), self._dtype))
        for node in graph.node if forms.maps[1:] else self._draft.tracked(graph.node):
            inputs, outputs = self._choose_types(node)
            node.input[:] = [self._as(node, *pair, forms) for pair in zip(node.input, inputs, strict=True)]
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    self._convert(attribute.g, forms.new_child())
            for place, (name, dtype) in enumerate(zip(list(node.output), outputs, strict=True)):
                if dtype:
                    self._now[name] = dtype
                if dtype and (wanted := promised.get(name)) and wanted != dtype:
                    self._renamed[name], forms[name, wanted] = self._draft.divert(node, dtype, place)
                    self._draft.after(node, "Cast", [self._renamed[name]], name, to=ELEMENTS[wanted].onnx)
        for info in graph.value_info:
            if dtype := promised.get(info.name) or self._now.get(info.name):
                info.type.tensor_type.elem_type = ELEMENTS[dtype].onnx

    def _choose_types(self, node: onnx.NodeProto) -> tuple[list[str | None], list[str | None]]:
        """Of its inputs and of its outputs."""
        inputs, outputs = ([self._was.get(name) for name in names] for names in (node.input, node.output))
        slots = signature(node, self._versions)
        if node.op_type in ("Shape", "Size", "Cast"):  # any type will do, so none needs a Cast
            inputs = [self._now.get(node.input[0])]
        if slots is None or node.name in self._spared or node.op_type in ("Shape", "Size"):
            return inputs, outputs
        if node.op_type == "Cast":
            if outputs[0] in self._sources and self._dtype in slots.outputs[0].allowed:
                next(each for each in node.attribute if each.name == "to").i = ELEMENTS[self._dtype].onnx
                return inputs, [self._dtype]
        elif moving := self._movable(node, slots):
            self.converted.add(node.name)
            for names, places, types in ((node.input, slots.inputs, inputs), (node.output, slots.outputs, outputs)):
                for index, (name, slot) in enumerate(zip(names, places, strict=True)):
                    if name and slot.variable in moving:
                        types[index] = self._dtype
        return inputs, outputs

    def _movable(self, node: onnx.NodeProto, slots: Signature) -> set[str]:
        """The type variables that can take the new type."""
        if _is_fixed(node):
            return set()
        pairs = [(self._was.get(name), slot) for name, slot in zip(node.input, slots.inputs, strict=True) if name]
        moving = {slot.variable for dtype, slot in pairs if dtype in self._sources and self._dtype in slot.allowed}
        moving -= {slot.variable for dtype, slot in pairs if dtype is None}
        # A float result with a variable of its own, like RandomNormalLike's, may follow an input unseen by us.
        bound = {slot.variable for _, slot in pairs}
        loose = [name for name, slot in zip(node.output, slots.outputs, strict=True) if slot.variable not in bound]
        return set() if any(self._was.get(name) in narrowing.WIDE_FLOATS for name in loose) else moving

    def _as(self, reader: onnx.NodeProto, name: str, dtype: str | None, forms: Forms) -> str:
        """The name of the value in this type."""
        if name in self._draft.constants and dtype in narrowing.WIDE_FLOATS:
            if (name, dtype) not in self._constants:
                self._constants[name, dtype] = self._constant_as(name, dtype)
            return self._constants[name, dtype]
        held = self._renamed.get(name, name)
        if dtype is None or dtype == self._now.get(name):
            return held
        if (name, dtype) not in forms:
            forms[name, dtype] = self._draft.fresh(f"{name}_{dtype}")
            self._draft.before(reader, "Cast", [held], forms[name, dtype], to=ELEMENTS[dtype].onnx)
        return forms[name, dtype]

    def _constant_as(self, name: str, dtype: str) -> str:
        if dtype == self._was[name] and narrowing.largest(dtype) <= narrowing.largest(self._dtype):
            return name
        array = self._draft.read(name)
        over = narrowing.overflows(array, self._dtype)
        if dtype != self._was[name]:
            array = narrowing.rounded(array, dtype)
        elif (over := over & (array < 0)).any():  # a mask is built in the old type, but meets the new one later
            array = np.where(over, np.array(-narrowing.largest(self._dtype), dtype), array)
        else:
            return name
        if over.any():
            self.clamped.add(name)
        return self._draft.derive(name, dtype, array)


def _is_fixed(node: onnx.NodeProto) -> bool:
    """Whether its types are tied to something besides its operands: a container, a body, an attribute or a width."""
    holds = "Sequence" in node.op_type or "Optional" in node.op_type or any(a.HasField("g") for a in node.attribute)
    return (holds and node.op_type != "ReverseSequence") or node.domain == "ai.onnx.ml" or node.op_type == "BitCast"
