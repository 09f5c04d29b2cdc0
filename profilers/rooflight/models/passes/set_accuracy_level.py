"""Lets MatMulNBits multiply in int8."""

import onnx_ir as ir

INT8_LEVEL = 4


class SetAccuracyLevelPass(ir.passes.InPlacePass):
    """Sets `accuracy_level`, so that each MatMulNBits quantizes its input instead of dequantizing its weights."""

    def __init__(self) -> None:
        super().__init__()
        self.changed = 0

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        for node in model.graph.all_nodes():
            if node.op_type == "MatMulNBits" and node.attributes.get_int("accuracy_level") != INT8_LEVEL:
                node.attributes.add(ir.AttrInt64("accuracy_level", INT8_LEVEL))
                self.changed += 1
        return ir.passes.PassResult(model, modified=self.changed > 0)
