"""Gives every node and value a name of its own."""

import onnx_ir as ir

from rooflight.models.passes.names import UniqueNames, defined_values


class MakeNamesUniquePass(ir.passes.InPlacePass):
    """Makes names unique in the whole model, because a trace does not say in which subgraph a node ran.

    onnx-ir's NameFixPass lets two branches share a name. The first holder of a name keeps it.
    """

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        names = UniqueNames(model)
        renamed = _rename_nodes(model, names) + _rename_values(model, names)
        return ir.passes.PassResult(model, modified=renamed > 0)


def _rename_nodes(model: ir.Model, names: UniqueNames) -> int:
    nodes = [node for graph in model.graphs() for node in graph]
    # A Constant never appears in a trace, so it needs no name, and it yields its name to any other node.
    operators = [node for node in nodes if node.op_type != "Constant"]
    constants = [node for node in nodes if node.op_type == "Constant" and node.name]
    seen: set[str | None] = set()
    renamed = 0
    for index, node in enumerate((*operators, *constants)):
        name = node.name if isinstance(node.name, str) else ""  # Protobuf gives bytes for a name that is not UTF-8.
        if not name or name in seen:
            node.name = names.new(f"{name or node.op_type}_{index}")
            renamed += 1
        seen.add(node.name)
    return renamed


def _rename_values(model: ir.Model, names: UniqueNames) -> int:
    seen: set[str | None] = set()
    renamed = 0
    for graph in model.graphs():
        for value in defined_values(graph):
            if value.name in seen:
                value.name = names.new(f"{value.name}_{len(seen)}")
                renamed += 1
            seen.add(value.name)
    return renamed
