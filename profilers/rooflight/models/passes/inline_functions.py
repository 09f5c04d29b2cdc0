"""Replaces each call of a local function with the function's nodes."""

from collections.abc import Iterable, Mapping
from itertools import count, zip_longest

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedOpsetsPass

from rooflight import limits
from rooflight.errors import RooflightError
from rooflight.models.passes.names import defined_values


class InlineFunctionsPass(ir.passes.InPlacePass):
    """Inlines every function, and names each new node `<caller>/<inner>`. The functions must be sorted.

    onnx-ir's InlinePass drops the caller's name, by which a report groups nodes into modules. It also has no limit
    on the size of the result, and refuses a function whose opset version differs from the model's.
    """

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        if not model.functions:
            return ir.passes.PassResult(model, modified=False)
        _check_expanded_size(model)
        call_numbers = count(1)

        def inline_calls(graph: ir.Graph) -> None:
            for node in graph:  # This also visits the nodes that take a call's place.
                if (function := model.functions.get(node.op_identifier())) is not None:
                    _inline(graph, node, function, next(call_numbers))
                else:
                    for body in _bodies(node):
                        inline_calls(body)

        inline_calls(model.graph)
        for function in model.functions.values():
            for domain, version in function.opset_imports.items():
                model.opset_imports.setdefault(domain, version)
        model.functions.clear()
        RemoveUnusedOpsetsPass()(model)
        return ir.passes.PassResult(model, modified=True)


def _bodies(node: ir.Node) -> list[ir.Graph]:
    return [attribute.value for attribute in node.attributes.values() if isinstance(attribute.value, ir.Graph)]


def _check_expanded_size(model: ir.Model) -> None:
    """Counts the nodes that inlining would make, without making them."""
    function_sizes: dict[tuple[ir.OperatorIdentifier, int], int] = {}

    def count_nodes(nodes: Iterable[ir.Node], depth: int) -> int:
        if depth > limits.NESTING_DEPTH:
            raise RooflightError(
                "functions-too-deep",
                "The model's functions call themselves, or are nested more than {limit} deep, which is the limit. "
                "Export it with less nesting.",
                limit=limits.NESTING_DEPTH,
            )
        total = 0
        for node in nodes:
            total += 1 + sum(count_nodes(body, depth + 1) for body in _bodies(node))
            if (callee := node.op_identifier()) in model.functions:
                if (callee, depth) not in function_sizes:
                    function_sizes[callee, depth] = count_nodes(model.functions[callee], depth + 1)
                total += function_sizes[callee, depth]
        return total

    if (total := count_nodes(model.graph, depth=0)) > limits.INLINED_NODES:
        raise RooflightError(
            "too-many-nodes",
            "The model's functions expand to {nodes:count} nodes, and the limit is {limit:count}. "
            "Profile a part of it.",
            nodes=total,
            limit=limits.INLINED_NODES,
        )


def _inline(graph: ir.Graph, call: ir.Node, function: ir.Function, number: int) -> None:
    caller = call.name or f"{call.op_type}_{number}"
    instance = function.graph.clone()
    for value in defined_values(instance):
        value.type = value.shape = None  # What the function declares may hold for one of its calls only.
    for scope in (instance, *instance.subgraphs()):
        for value in defined_values(scope):
            value.name = f"{caller}/{value.name}__{number}"
    for node in list(instance.all_nodes()):
        node.name = f"{caller}/{(node.name or '').lstrip('/') or node.op_type}"
        _bind_attributes(node, {**function.attributes, **call.attributes})

    results: dict[ir.Value, ir.Value] = {}  # The call's output, by the value that takes its place.
    for output, result in zip(call.outputs, instance.outputs, strict=False):
        if output.name:
            if result.producer() is None or result in results:  # Each output needs a node of its own.
                instance.append(identity := ir.node("Identity", [result], name=f"{caller}/Identity"))
                result = identity.outputs[0]
            results[result] = output
    for parameter, argument in zip_longest(instance.inputs, call.inputs[: len(instance.inputs)]):
        for user, index in parameter.uses():
            user.replace_input_with(index, argument)

    nodes = list(instance)
    instance.outputs.clear()
    instance.remove(nodes)
    ir.convenience.replace_nodes_and_values(graph, call, [call], nodes, list(results.values()), list(results))


def _bind_attributes(node: ir.Node, arguments: Mapping[str, ir.Attr]) -> None:
    """Gives the attributes that refer to the function's their values, and drops those that are given none."""
    for name, attribute in list(node.attributes.items()):
        if attribute.ref_attr_name:
            argument = arguments.get(attribute.ref_attr_name)
            if argument is None or argument.value is None:
                del node.attributes[name]
            elif isinstance(argument.value, ir.Graph):
                node.attributes[name] = ir.AttrGraph(name, argument.value.clone(allow_outer_scope_values=True))
            else:
                node.attributes[name] = ir.Attr(name, argument.type, argument.value)
