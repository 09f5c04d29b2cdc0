"""Zeroes the weights that are too small to be normal floating-point numbers."""

import numpy as np
import onnx_ir as ir

# A denormal float16 is far from zero, and is a normal number once a CPU has widened it.
_DTYPES = (ir.DataType.FLOAT, ir.DataType.DOUBLE)


class ZeroDenormalsPass(ir.passes.InPlacePass):
    """Zeroes denormal numbers in initializers and Constant nodes, reading one tensor at a time.

    A scalar is left alone, because it may be an epsilon that keeps a divisor from being zero.
    """

    def __init__(self) -> None:
        super().__init__()
        self.zeroed: list[int] = []  # how many numbers, for each tensor that had any

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        for graph in model.graphs():
            for value in graph.initializers.values():
                if value.const_value is not None:
                    value.const_value = self._without_denormals(value.const_value)
            for node in graph:
                if node.op_type == "Constant" and "value" in node.attributes:
                    tensor = self._without_denormals(node.attributes["value"].as_tensor())
                    node.attributes["value"] = ir.AttrTensor("value", tensor)
        return ir.passes.PassResult(model, modified=bool(self.zeroed))

    def _without_denormals(self, tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if tensor.dtype not in _DTYPES or tensor.size <= 1:
            return tensor
        array = tensor.numpy()
        is_denormal = (np.abs(array) < np.finfo(array.dtype).smallest_normal) & (array != 0)
        if not (count := int(np.count_nonzero(is_denormal))):
            return tensor
        self.zeroed.append(count)
        return ir.tensor(np.where(is_denormal, array.dtype.type(0), array), name=tensor.name)
