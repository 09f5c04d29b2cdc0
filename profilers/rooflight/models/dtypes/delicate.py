"""Finds the nodes that a 16-bit float would break rather than blur.

Those are the ones that compute sizes, positions and masks (bf16 cannot count past 256), and the ones that scale a
quantised op's sums (fp16 ends at 65,504). They are told from the rest by where their inputs come from.
"""

import onnx

from rooflight.models import walk
from rooflight.models.dtypes.census import is_matrix
from rooflight.models.dtypes.draft import Draft

_QUANTIZERS = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear")
_INTEGER_SUMS = ("MatMulInteger", "ConvInteger")
_MEASURES = ("Shape", "Size")


def delicate_nodes(draft: Draft, types: dict[str, str]) -> set[str]:
    """Their names."""
    data = _sources(draft, types)
    sums: set[str] = set()
    delicate = set()
    for node in draft.nodes():
        carries_data = _makes_data(node) or not data.isdisjoint(node.input)
        scales_sums = not sums.isdisjoint(node.input)
        if not carries_data or scales_sums or node.op_type in _QUANTIZERS:
            delicate.add(node.name)
        if node.op_type in _INTEGER_SUMS or (scales_sums and node.op_type != "Mul"):
            sums.update(node.output)
        if carries_data and node.op_type not in _MEASURES:
            data.update(filter(None, node.output[: 1 if node.op_type in _QUANTIZERS else None]))
    return delicate


def _sources(draft: Draft, types: dict[str, str]) -> set[str]:
    """Where the model's real data enters: inputs and weight matrices, of floats or of bytes."""
    inputs = [info.name for graph in walk.graphs(draft.model.graph) for info in graph.input]
    matrices = [name for name, tensor in draft.constants.items() if is_matrix(tensor)]
    return {name for name in (*inputs, *matrices) if types.get(name) not in ("int64", "int32", "bool", "string")}


def _makes_data(node: onnx.NodeProto) -> bool:
    return node.op_type.startswith("Random") or any(each.HasField("g") for each in node.attribute)
