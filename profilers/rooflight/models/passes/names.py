"""Finds unique names for the nodes and values that a pass adds."""

import onnx_ir as ir


class UniqueNames:
    """Hands out names that no node or value of a model has, at any depth."""

    def __init__(self, model: ir.Model) -> None:
        self._taken: set[str | None] = set()
        self._last_number: dict[str, int] = {}
        for graph in model.graphs():
            self._taken.update(graph.initializers, (value.name for value in graph.inputs))
            for node in graph:
                self._taken.update([node.name], (value.name for value in node.outputs))

    def new(self, stem: str) -> str:
        """Returns `stem` if it is free, or else `stem` with a number after it."""
        name, count = stem, self._last_number.get(stem, 0)
        while name in self._taken:
            count += 1
            name = f"{stem}_{count}"
        self._taken.add(name)
        self._last_number[stem] = count
        return name


def defined_values(graph: ir.Graph) -> list[ir.Value]:
    """Returns the graph's inputs, initializers and named node outputs, without those of its subgraphs."""
    outputs = (value for node in graph for value in node.outputs if value.name)
    return list(dict.fromkeys([*graph.inputs, *graph.initializers.values(), *outputs]))


def name_beside(node: ir.Node, op_type: str) -> str:
    """Returns a name for a new node in the same module as `node`."""
    module, slash, _ = (node.name or "").rpartition("/")
    return f"{module}{slash}{op_type}"
