"""Keeps ONNX Runtime from fusing a residual Add with the layer norm after it."""

import onnx_ir as ir

from rooflight.models.passes.queries import constant_tensor, producer

_BROADCASTING_SUM_OPSET = 8


class KeepResidualsApartPass(ir.passes.InPlacePass):
    """Writes each such Add as a Sum, which computes the same and which the runtime's SkipLayerNormFusion leaves alone.

    On a CPU the fused kernel is slower than its parts. The runtime makes it wherever it knows the operands' shapes,
    and fusing attention makes them known.
    """

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        norms = [node for node in model.graph.all_nodes() if node.op_type == "LayerNormalization"]
        adds = [add for norm in norms if (add := producer(norm.inputs[0], "Add"))]
        residuals = [add for add in adds if all(constant_tensor(each) is None for each in add.inputs)]
        if model.opset_imports.get("", 0) < _BROADCASTING_SUM_OPSET:
            residuals = []
        for add in residuals:
            add.op_type = "Sum"
        return ir.passes.PassResult(model, modified=bool(residuals))
