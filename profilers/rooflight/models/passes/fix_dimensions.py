"""Writes fixed sizes into a model's inputs, so that a runtime can fold the arithmetic on shapes."""

from collections.abc import Mapping, Sequence

import onnx_ir as ir


class FixDimensionsPass(ir.passes.InPlacePass):
    """Gives each input that `shapes` names that shape."""

    def __init__(self, shapes: Mapping[str, Sequence[int]]) -> None:
        super().__init__()
        self._shapes = shapes

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        for value in model.graph.inputs:
            if value.name and value.name in self._shapes:
                value.shape = ir.Shape(self._shapes[value.name])
        # Exporters reuse a name for sizes that differ, so the other values' sizes are left for the runtime to infer.
        for node in model.graph.all_nodes():
            for value in node.outputs:
                if not value.is_graph_output() and _has_named_dimension(value):
                    value.shape = None
        return ir.passes.PassResult(model, modified=True)


def _has_named_dimension(value: ir.Value) -> bool:
    return any(isinstance(dim, ir.SymbolicDim) and dim.value for dim in value.shape or ())
