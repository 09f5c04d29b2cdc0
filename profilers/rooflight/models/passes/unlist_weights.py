"""Takes weights off a model's list of inputs."""

import onnx_ir as ir

MIN_IR_VERSION = 4  # Before it, every initializer had to be an input too.


class UnlistWeightsPass(ir.passes.InPlacePass):
    """Removes the inputs that have an initializer. A runtime folds and fuses only what a caller cannot replace."""

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        inputs = [value for value in model.graph.inputs if not value.is_initializer()]
        modified = len(inputs) < len(model.graph.inputs)
        model.graph.inputs.clear()
        model.graph.inputs.extend(inputs)
        model.ir_version = max(model.ir_version, MIN_IR_VERSION)
        return ir.passes.PassResult(model, modified)
