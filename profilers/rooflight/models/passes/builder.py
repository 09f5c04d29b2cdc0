"""Builds the nodes that take the place of others."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from rooflight.models.passes.names import UniqueNames

MICROSOFT_DOMAIN = "com.microsoft"


class NodeBuilder:
    """Adds nodes to one graph of a model, and builds a node that is asked for twice only once.

    Make replacements in the order of the graph, so that a shared node comes before all that read it.
    """

    def __init__(self, model: ir.Model, graph: ir.Graph, names: UniqueNames, prefix: str) -> None:
        self._model, self._graph, self._names, self._prefix = model, graph, names, prefix
        self._built: dict[tuple[object, ...], ir.Value] = {}
        self._pending: list[ir.Node] = []

    def op(
        self, op_type: str, *inputs: ir.Value | None, name: str = "", domain: str = "", **attributes: Any
    ) -> ir.Value:
        """Returns the output of a node. One that is given a `name` is never shared. None leaves an attribute out."""
        key = (name, domain, op_type, inputs, tuple(attributes.items()))
        if name or key not in self._built:
            self._built[key] = self._add(op_type, inputs, attributes, name, domain)
        return self._built[key]

    def int64_constant(self, numbers: int | Sequence[int]) -> ir.Value:
        return self.constant(np.array(numbers, np.int64))

    def constant(self, array: NDArray[Any]) -> ir.Value:
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._built:
            self._built[key] = self._add("Constant", (), {"value": ir.tensor(array)})
        return self._built[key]

    def replace(self, old: ir.Value, new: ir.Value, source: ir.Node | None = None) -> None:
        """Puts the nodes built since the last call in the place of `old`'s producer. `new` takes `old`'s name.

        The nodes take the metadata of `source`, or else of that producer, which holds their module and source line.
        """
        producer = old.producer()
        assert producer is not None
        for node in self._pending:
            node.metadata_props.update((source or producer).metadata_props)
        ir.convenience.replace_nodes_and_values(self._graph, producer, [producer], self._pending, [old], [new])
        self._pending = []

    def _add(
        self,
        op_type: str,
        inputs: Sequence[ir.Value | None],
        attributes: dict[str, Any],
        name: str = "",
        domain: str = "",
    ) -> ir.Value:
        name = self._names.new(name or f"{self._prefix}/{op_type}")
        output = ir.Value(name=self._names.new(f"{name}_output"))
        self._pending.append(ir.node(op_type, inputs, attributes, domain=domain, outputs=[output], name=name))
        self._model.opset_imports.setdefault(domain, 1)
        return output
