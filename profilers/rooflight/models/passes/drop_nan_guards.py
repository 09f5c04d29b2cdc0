"""Drops the Where(IsNaN(p), 0, p) that PyTorch puts after attention's softmax, where p cannot be NaN."""

import onnx_ir as ir

from rooflight.models.passes.mask_bounds import MaskBounds
from rooflight.models.passes.queries import operand, producer


class DropNanGuardsPass(ir.passes.InPlacePass):
    """Drops each guard whose softmax can have no wholly masked row, and counts those that it drops and keeps.

    It needs types, to know where a sum overflows.
    """

    def __init__(self) -> None:
        super().__init__()
        self.dropped = self.kept = 0

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        bounds = MaskBounds()
        for node in list(model.graph.all_nodes()):
            if softmax := guarded_softmax(node):
                if bounds.no_row_is_wholly_masked(softmax):
                    _drop(node)
                    self.dropped += 1
                else:
                    self.kept += 1
        return ir.passes.PassResult(model, modified=self.dropped > 0)


def guarded_softmax(node: ir.Node) -> ir.Node | None:
    """Returns the softmax that the node guards, if it is a NaN guard."""
    test = producer(node.inputs[0], "IsNaN") if node.op_type == "Where" else None
    if test is None or test.inputs[0] is not node.inputs[2] or node.outputs[0].is_graph_output():
        return None
    return producer(node.inputs[2], "Softmax")


def _drop(guard: ir.Node) -> None:
    is_nan = operand(guard, 0)
    guard.outputs[0].replace_all_uses_with(operand(guard, 2))
    assert guard.graph is not None
    guard.graph.remove(guard, safe=True)
    if (test := is_nan.producer()) and test.graph is not None and not is_nan.uses() and not is_nan.is_graph_output():
        test.graph.remove(test, safe=True)
