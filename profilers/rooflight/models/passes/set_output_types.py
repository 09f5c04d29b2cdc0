"""Declares the types and shapes of a model's outputs."""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from rooflight.execution.worker.values import Value, element_name
from rooflight.models.ir import set_tensor_type


class SetOutputTypesPass(ir.passes.InPlacePass):
    """Gives each tensor output the type and shape that it had in `results`, the outputs of one run."""

    def __init__(self, results: Mapping[str, Value]) -> None:
        super().__init__()
        self._results = results

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        for output in model.graph.outputs:
            if isinstance(result := self._results[str(output.name)], np.ndarray):
                set_tensor_type(output, element_name(result), result.shape)
        return ir.passes.PassResult(model, modified=True)
