"""Removes the Casts to the type that a value already has, which exporters leave inside norms and attention."""

import onnx_ir as ir

from rooflight.models.passes.queries import operand


class RemoveIdleCastsPass(ir.passes.InPlacePass):
    """Removes those Casts, unless they make one of the graph's outputs. It needs types."""

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        casts = [node for node in model.graph.all_nodes() if node.op_type == "Cast" and _is_idle(node)]
        for cast in casts:
            cast.outputs[0].replace_all_uses_with(operand(cast, 0))
            assert cast.graph is not None
            cast.graph.remove(cast, safe=True)
        return ir.passes.PassResult(model, modified=bool(casts))


def _is_idle(cast: ir.Node) -> bool:
    return operand(cast, 0).dtype == cast.attributes.get_int("to") and not cast.outputs[0].is_graph_output()
