"""The element types that each op accepts, from ONNX's schemas and ONNX Runtime's, and the type of each value."""

import logging
from functools import cache
from typing import Any, NamedTuple

import onnx
import onnx_ir as ir
from onnxruntime.capi import _pybind_state

from rooflight.models import walk
from rooflight.models.dtypes.editing import subgraphs
from rooflight.models.ir import to_proto
from rooflight.records import elements

ElementTypes = dict[ir.Value | None, str]  # It lacks None, an omitted input, so any input can be looked up in it.
_log = logging.getLogger(__name__)


class Parameter(NamedTuple):
    """An input or output in an op's schema. Those that share a type variable must have the same type."""

    type_variable: str
    allowed: frozenset[str | None]  # None stands for any type that is not a tensor.


class Signature(NamedTuple):
    inputs: list[Parameter]
    outputs: list[Parameter]


def signature(node: ir.Node, opsets: dict[str, int]) -> Signature | None:
    """Returns one parameter for each of the node's inputs and outputs, or None for an unknown op."""
    known = _op_signature(node.domain, node.op_type, opsets.get(node.domain, 1))
    if known is None:
        return None
    return Signature(_repeat_last(known.inputs, len(node.inputs)), _repeat_last(known.outputs, len(node.outputs)))


def element_types(model: ir.Model) -> ElementTypes:
    """Returns the type of every tensor that has a known one. The model is left as it is.

    ONNX's own inference stops at the first com.microsoft op, so the ops' signatures fill in the rest.
    """
    inferred = _infer_with_onnx(model)
    types: ElementTypes = {}
    for graph in model.graphs():
        for value in (*graph.inputs, *graph.initializers.values(), *(each for node in graph for each in node.outputs)):
            if value.name and (dtype := inferred.get(value.name)):
                types[value] = dtype
    for node in model.graph.all_nodes():
        if (parameters := signature(node, model.opset_imports)) and not subgraphs(node):
            _infer_outputs(node, parameters, types)
    return types


def _infer_with_onnx(model: ir.Model) -> dict[str, str | None]:
    proto = to_proto(model)
    try:
        proto = onnx.shape_inference.infer_shapes(proto)
    except Exception as error:  # It raises many kinds of error, and the signatures alone give nearly every type.
        _log.info("ONNX could not infer the model's types: %s", error)
    types = {}
    for graph in walk.graphs(proto.graph):
        for info in (*graph.value_info, *graph.input, *graph.output):
            types[info.name] = elements.from_onnx(info.type.tensor_type.elem_type)
        types.update((tensor.name, elements.from_onnx(tensor.data_type)) for tensor in graph.initializer)
    return types


def _infer_outputs(node: ir.Node, parameters: Signature, types: ElementTypes) -> None:
    inputs = zip(node.inputs, parameters.inputs, strict=True)
    bound = {parameter.type_variable: types[value] for value, parameter in inputs if value in types}
    attribute = node.attributes.get("to") or node.attributes.get("dtype")
    stated = elements.from_onnx(attribute.value) if attribute and attribute.type == ir.AttributeType.INT else None
    for value, parameter in zip(node.outputs, parameters.outputs, strict=True):
        only_choice = next(iter(parameter.allowed)) if len(parameter.allowed) == 1 else None
        dtype = bound.get(parameter.type_variable) or only_choice or (stated if stated in parameter.allowed else None)
        if value.name and dtype:
            types.setdefault(value, dtype)


def _repeat_last(parameters: list[Parameter], count: int) -> list[Parameter]:
    """Returns `count` parameters. The last parameter of a variadic op stands for all that follow."""
    if not parameters:
        return [Parameter("", frozenset())] * count
    return [parameters[min(index, len(parameters) - 1)] for index in range(count)]


@cache
def _op_signature(domain: str, op: str, version: int) -> Signature | None:
    if onnx.defs.has(op, version, domain):
        schema: Any = onnx.defs.get_schema(op, version, domain)
    elif (schema := _runtime_schemas().get((domain, op))) is None:
        return None
    return Signature(list(map(_parameter, schema.inputs)), list(map(_parameter, schema.outputs)))


def _parameter(formal: Any) -> Parameter:
    spellings = (each.removeprefix("tensor(").removesuffix(")") for each in formal.types)
    type_variable = getattr(formal, "type_str", None) or formal.typeStr  # ONNX and ONNX Runtime name it differently.
    return Parameter(type_variable, frozenset(map(elements.from_spelling, spellings)))


@cache
def _runtime_schemas() -> dict[tuple[str, str], Any]:
    oldest_first = sorted(_pybind_state.get_all_operator_schema(), key=lambda schema: schema.since_version)
    return {(schema.domain, schema.name): schema for schema in oldest_first}
