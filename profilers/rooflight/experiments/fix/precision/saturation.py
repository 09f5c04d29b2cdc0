"""Finds out by experiment whether the target multiplies full 8-bit weights exactly.

An x86 CPU without VNNI adds pairs of products in 16 bits, which saturates unless the weights have only 7.
"""

from pathlib import Path

import numpy as np
import onnx_ir as ir

from rooflight.backends.context import ExecutionContext
from rooflight.execution.worker.outputs import ComputeOutputs
from rooflight.execution.worker.session import SessionSpec
from rooflight.execution.worker.values import load_values
from rooflight.models.dtypes import int8
from rooflight.models.dtypes.qdq import MIN_OPSET, quantize_static
from rooflight.models.ir import to_proto
from rooflight.models.subgraphs import Subgraph

_CHANNELS, _WIDTH = 64, 8
_TOLERANCE = 0.02  # Saturation halves the result.
_IR_VERSION = 8


def choose_int8_scheme(context: ExecutionContext) -> int8.Int8Scheme:
    if context.provider.int8_per_tensor:
        return int8.PER_TENSOR
    saved = _largest_products().save(context.new_folder(), "saturation")
    (outputs,) = context.run(ComputeOutputs(SessionSpec(context.target, saved.model, saved.feeds), 1)).result
    sums = [np.asarray(each) for each in load_values(outputs).values()]
    is_exact = all(np.allclose(each, _CHANNELS, rtol=_TOLERANCE) for each in sums)
    return int8.FULL_RANGE if is_exact else int8.PER_CHANNEL


def _largest_products() -> Subgraph:
    """Returns a dynamic MatMul and a static Conv whose operands are all ones, and so become 255 and 127."""
    shapes = {
        "MatMul": ((_WIDTH, _CHANNELS), (_CHANNELS, _CHANNELS)),
        "Conv": ((1, _CHANNELS, _WIDTH, _WIDTH), (_CHANNELS, _CHANNELS, 1, 1)),
    }
    graph = ir.Graph([], [], nodes=[], opset_imports={"": MIN_OPSET}, name="saturation")
    for op, (input_shape, weight_shape) in shapes.items():
        source = ir.val(f"{op}_input", ir.DataType.FLOAT, input_shape)
        weight = ir.val(f"{op}_weight", const_value=ir.tensor(np.ones(weight_shape, np.float32)))
        result = ir.val(f"{op}_output", ir.DataType.FLOAT, input_shape)
        graph.inputs.append(source)
        graph.register_initializer(weight)
        graph.append(ir.node(op, [source, weight], outputs=[result], name=op))
        graph.outputs.append(result)
    model = ir.Model(graph, ir_version=_IR_VERSION)
    int8.quantize_dynamic(model, int8.FULL_RANGE)
    quantize_static(model, {"Conv_input": (0, 1), "Conv_output": (0, _CHANNELS)}, int8.FULL_RANGE)
    feeds = {f"{op}_input": np.ones(shape, np.float32) for op, (shape, _) in shapes.items()}
    return Subgraph(to_proto(model), Path(), dict(feeds))
