"""The element types that each op takes, from ONNX's schemas and ONNX Runtime's, and the type of each value."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import onnx
from onnxruntime.capi import _pybind_state

from rooflight.models import walk
from rooflight.records import elements


class Slot(NamedTuple):
    """An operand's place. Operands that share a type variable must have one type."""

    variable: str
    allowed: frozenset[str | None]  # None stands for any type that is not a tensor


class Signature(NamedTuple):
    inputs: list[Slot]
    outputs: list[Slot]


def opsets(model: onnx.ModelProto) -> dict[str, int]:
    return {each.domain.removesuffix("ai.onnx"): each.version for each in model.opset_import}


def signature(node: onnx.NodeProto, versions: dict[str, int]) -> Signature | None:
    """One slot for each of the node's operands, or None for an op that we do not know."""
    domain = node.domain.removesuffix("ai.onnx")
    known = _signature(domain, node.op_type, versions.get(domain, 1))
    return known and Signature(_stretch(known.inputs, node.input), _stretch(known.outputs, node.output))


def element_types(model: onnx.ModelProto) -> dict[str, str]:
    """The type of every tensor that has a known one. ONNX's own inference stops at the first com.microsoft op."""
    with suppress(Exception):  # the signatures alone settle nearly everything
        model = onnx.shape_inference.infer_shapes(model)
    types: dict[str, str | None] = {}
    for graph in walk.graphs(model.graph):
        for info in (*graph.value_info, *graph.input, *graph.output):
            types[info.name] = elements.from_onnx(info.type.tensor_type.elem_type)
        types.update((tensor.name, elements.from_onnx(tensor.data_type)) for tensor in graph.initializer)
    versions = opsets(model)
    for node in walk.nodes(model.graph):
        if (slots := signature(node, versions)) and not any(each.HasField("g") for each in node.attribute):
            _propagate(node, slots, types)
    return {name: dtype for name, dtype in types.items() if name and dtype}


def _propagate(node: onnx.NodeProto, slots: Signature, types: dict[str, str | None]) -> None:
    bound = {slot.variable: types[name] for name, slot in zip(node.input, slots.inputs, strict=True) if types.get(name)}
    stated = next((elements.from_onnx(each.i) for each in node.attribute if each.name in ("to", "dtype")), None)
    for name, slot in zip(node.output, slots.outputs, strict=True):
        only = next(iter(slot.allowed)) if len(slot.allowed) == 1 else None
        if name and not types.get(name):
            types[name] = bound.get(slot.variable) or only or (stated if stated in slot.allowed else None)


def _stretch(slots: list[Slot], names: Sequence[str]) -> list[Slot]:
    """The last slot of a variadic op serves all the remaining operands."""
    return [slots[min(index, len(slots) - 1)] if slots else Slot("", frozenset()) for index in range(len(names))]


@cache
def _signature(domain: str, op: str, version: int) -> Signature | None:
    if onnx.defs.has(op, version, domain):
        schema: Any = onnx.defs.get_schema(op, version, domain)
    elif (schema := _runtime_schemas().get((domain, op))) is None:
        return None
    return Signature(list(map(_slot, schema.inputs)), list(map(_slot, schema.outputs)))


def _slot(formal: Any) -> Slot:
    spellings = (each.removeprefix("tensor(").removesuffix(")") for each in formal.types)
    return Slot(getattr(formal, "type_str", None) or formal.typeStr, frozenset(map(elements.from_spelling, spellings)))


@cache
def _runtime_schemas() -> dict[tuple[str, str], Any]:
    oldest_first = sorted(_pybind_state.get_all_operator_schema(), key=lambda schema: schema.since_version)
    return {(schema.domain, schema.name): schema for schema in oldest_first}
