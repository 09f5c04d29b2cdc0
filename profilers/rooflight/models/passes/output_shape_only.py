"""Makes a model return the shape of its first output, in place of the output itself."""

import onnx_ir as ir

from rooflight.models.passes.names import UniqueNames


class OutputShapeOnlyPass(ir.passes.InPlacePass):
    """Puts a Shape node after the first output, so that the runtime need not give that output memory of its own."""

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        output = model.graph.outputs[0]
        shape = ir.Value(name=UniqueNames(model).new(f"{output.name}.shape"))
        model.graph.append(ir.node("Shape", [output], outputs=[shape], name=shape.name))
        model.graph.outputs[0] = shape
        return ir.passes.PassResult(model, modified=True)
