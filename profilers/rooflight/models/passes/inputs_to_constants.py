"""Turns some of a model's inputs into initializers."""

from collections.abc import Mapping
from typing import Any

import onnx_ir as ir
from numpy.typing import NDArray


class InputsToConstantsPass(ir.passes.InPlacePass):
    """Replaces each input that `arrays` names with an initializer that holds the array."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        super().__init__()
        self._arrays = arrays

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        inputs = {value.name: value for value in model.graph.inputs}
        for name, array in self._arrays.items():
            value = inputs[name]
            model.graph.inputs.remove(value)
            value.const_value = ir.tensor(array, name=name)
            model.graph.register_initializer(value)
        return ir.passes.PassResult(model, modified=bool(self._arrays))
