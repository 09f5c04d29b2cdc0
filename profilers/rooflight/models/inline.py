"""Replaces each call of a local function by its nodes, named `<caller>/<inner>`."""

from collections.abc import Iterable, Iterator

import onnx

from rooflight import limits
from rooflight.errors import RooflightError
from rooflight.models import walk

Key = tuple[str, str, str]


def inline_functions(model: onnx.ModelProto) -> bool:
    """Says whether there was anything to inline."""
    functions = {(each.domain, each.name, each.overload): each for each in model.functions}
    if not functions or not any(_key(node) in functions for node in walk.nodes(model.graph)):
        return False
    inliner = _Inliner(functions)
    if (count := inliner.count(model.graph.node, 0)) > limits.INLINED_NODES:
        raise RooflightError(
            f"The model's functions expand to {count:,} nodes, and the limit is {limits.INLINED_NODES:,}. "
            "Profile a part of it."
        )
    inliner.expand(model.graph)
    imported = {opset.domain: opset.version for each in (*model.functions, model) for opset in each.opset_import}
    model.ClearField("functions")
    model.ClearField("opset_import")
    used = {node.domain for node in walk.nodes(model.graph)} | {"", "ai.onnx"}
    model.opset_import.extend(onnx.helper.make_opsetid(*pair) for pair in imported.items() if pair[0] in used)
    return True


def too_deep(what: str) -> RooflightError:
    return RooflightError(
        f"The model's {what} are nested more than {limits.NESTING_DEPTH} deep, which is the limit. Export it flatter."
    )


def _key(node: onnx.NodeProto) -> Key:
    return node.domain, node.op_type, node.overload


class _Inliner:
    def __init__(self, functions: dict[Key, onnx.FunctionProto]) -> None:
        self.functions = functions
        self._counts: dict[tuple[Key, int], int] = {}
        self._calls = 0

    def count(self, nodes: Iterable[onnx.NodeProto], depth: int) -> int:
        """How many nodes these expand to, found without expanding them."""
        if depth > limits.NESTING_DEPTH:
            raise too_deep("functions call themselves, or")
        total = 0
        for node in nodes:
            total += 1 + sum(self.count(body.node, depth + 1) for body in walk.bodies(node))
            if function := self.functions.get(key := _key(node)):
                if (key, depth) not in self._counts:
                    self._counts[key, depth] = self.count(function.node, depth + 1)
                total += self._counts[key, depth]
        return total

    def expand(self, graph: onnx.GraphProto) -> None:
        nodes = list(self._expanded(graph.node))
        graph.ClearField("node")
        graph.node.extend(nodes)

    def _expanded(self, nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
        for node in nodes:
            if function := self.functions.get(_key(node)):
                yield from self._expanded(self._instance(function, node).node)
            else:
                for body in walk.bodies(node):
                    self.expand(body)
                yield node

    def _instance(self, function: onnx.FunctionProto, call: onnx.NodeProto) -> onnx.GraphProto:
        self._calls += 1
        caller, number = call.name or f"{call.op_type}_{self._calls}", self._calls
        actual = dict.fromkeys(function.input, "") | dict(zip(function.input, call.input, strict=False))
        instance = onnx.GraphProto(node=function.node)
        passed_on = []
        for formal, name in zip(function.output, call.output, strict=False):
            if name and formal in actual:
                passed_on.append(onnx.helper.make_node("Identity", [actual[formal]], [name], f"{caller}/Identity"))
            elif name:
                actual[formal] = name
        for graph in walk.graphs(instance):
            walk.rename_values(graph, lambda name: actual.get(name, name and f"{caller}/{name}__{number}"))
        arguments = {attribute.name: attribute for attribute in (*function.attribute_proto, *call.attribute)}
        for node in list(walk.nodes(instance)):
            node.name = f"{caller}/{node.name.lstrip('/') or node.op_type}"
            _bind(node, arguments)
        instance.node.extend(passed_on)
        return instance


def _bind(node: onnx.NodeProto, arguments: dict[str, onnx.AttributeProto]) -> None:
    for index, attribute in reversed(list(enumerate(node.attribute))):
        if attribute.ref_attr_name in arguments:
            name = attribute.name
            attribute.CopyFrom(arguments[attribute.ref_attr_name])
            attribute.name = name
        elif attribute.ref_attr_name:
            del node.attribute[index]
