"""Finds the nodes whose results would be wrong in a 16-bit float, and not just less exact.

Those are the ones that compute sizes, positions and masks (bf16 cannot count past 256), and the ones that scale a
quantized op's sums (fp16 ends at 65,504). They are told from the rest by where their inputs come from.
"""

import onnx_ir as ir

from rooflight.models.dtypes.editing import subgraphs
from rooflight.models.dtypes.inventory import NON_DATA_TYPES, is_matrix
from rooflight.models.dtypes.signatures import ElementTypes

_QUANTIZE_OPS = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear")
_INTEGER_SUM_OPS = ("MatMulInteger", "ConvInteger")
_SHAPE_OPS = ("Shape", "Size")


def precision_sensitive_nodes(model: ir.Model, types: ElementTypes) -> set[ir.Node]:
    data = _data_sources(model, types)
    unscaled_sums: set[ir.Value] = set()
    sensitive = set()
    for node in model.graph.all_nodes():
        carries_data = _creates_data(node) or not data.isdisjoint(node.inputs)
        reads_sums = not unscaled_sums.isdisjoint(node.inputs)
        if not carries_data or reads_sums or node.op_type in _QUANTIZE_OPS:
            sensitive.add(node)
        if node.op_type in _INTEGER_SUM_OPS or (reads_sums and node.op_type != "Mul"):
            unscaled_sums.update(node.outputs)
        if carries_data and node.op_type in _QUANTIZE_OPS:
            data.add(node.outputs[0])  # Any other outputs are a scale and a zero point.
        elif carries_data and node.op_type not in _SHAPE_OPS:
            data.update(node.outputs)
    return sensitive


def _data_sources(model: ir.Model, types: ElementTypes) -> set[ir.Value]:
    """Returns where the model's real data enters: inputs and weight matrices, of floats or of bytes."""
    sources: list[ir.Value] = []
    for graph in model.graphs():
        sources += [*graph.inputs, *filter(is_matrix, graph.initializers.values())]
    return {value for value in sources if types.get(value) not in NON_DATA_TYPES}


def _creates_data(node: ir.Node) -> bool:
    return node.op_type.startswith("Random") or bool(subgraphs(node))
