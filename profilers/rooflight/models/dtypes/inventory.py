"""Lists a model's weight matrices and their types, and describes those that a recipe did not convert."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import onnx_ir as ir

from rooflight import units
from rooflight.models.dtypes.editing import constant_dtype, tensor_of
from rooflight.models.dtypes.rounding import COMPUTE_FLOATS
from rooflight.models.dtypes.wording import count_by_op

NON_DATA_TYPES = ("int64", "int32", "bool", "string")  # They hold indices, sizes and masks.
_LOOKUP_OPS = ("Gather", "GatherBlockQuantized")
_ROTARY_OPS = ("RotaryEmbedding", "GroupQueryAttention")  # Their constants are tables of cos and sin.
_QUANTIZED_OPS = ("DequantizeLinear", "MatMulNBits", "MatMulInteger", "ConvInteger", "QGemm", "QAttention")


class WeightMatrix(NamedTuple):
    value: ir.Value
    dtype: str
    consumers: Sequence[ir.Node]

    @property
    def is_lookup_table(self) -> bool:
        """A run reads only a few rows of a lookup table."""
        return all(node.op_type in (*_LOOKUP_OPS, *_ROTARY_OPS) for node in self.consumers)


def is_matrix(constant: ir.Value) -> bool:
    """Tells a matrix from a scalar, a bias or a vector of scales."""
    return sum(size > 1 for size in tensor_of(constant).shape.numpy()) > 1


def weight_matrices(model: ir.Model) -> list[WeightMatrix]:
    found = []
    for graph in model.graphs():
        for value in graph.initializers.values():
            dtype = constant_dtype(value)
            if dtype and dtype not in NON_DATA_TYPES and is_matrix(value) and value.uses():
                found.append(WeightMatrix(value, dtype, value.consumers()))
    return found


def main_weight_dtype(model: ir.Model) -> str | None:
    """Returns the element type of most of the weights. Lookup tables count only in a model that has nothing else."""
    matrices = weight_matrices(model)
    sizes: Counter[str] = Counter()
    for value, dtype, (consumer, *_) in [each for each in matrices if not each.is_lookup_table] or matrices:
        if consumer.op_type == "MatMulNBits" and consumer.inputs[1] is value:
            packing = consumer.attributes
            sizes[f"int{packing.get_int('bits', 4)}"] += packing["K"].as_int() * packing["N"].as_int()
        else:
            sizes[dtype] += tensor_of(value).size
    return max(sizes, key=lambda dtype: sizes[dtype], default=None)


def float_weights(model: ir.Model) -> list[WeightMatrix]:
    """Returns the matrices in floating point, except the scales of quantized ops."""
    matrices = weight_matrices(model)
    return [each for each in matrices if each.dtype in COMPUTE_FLOATS and not _is_quantized(each.consumers[0])]


def float_weight_notes(model: ir.Model) -> list[str]:
    """Returns a note on the weights that are still in floating point, if there are any."""
    if not (remaining := float_weights(model)):
        return []
    size = units.size(sum(tensor_of(each.value).nbytes for each in remaining))
    return [f"{size} of weights and tables stay in floating point, read by {_count_consumers(remaining)}."]


def why_nothing_converted(model: ir.Model, needed: str) -> str:
    """Returns the label for a recipe that did not find what it needs, such as a "MatMul with a constant weight"."""
    remaining = [each for each in float_weights(model) if not each.is_lookup_table]
    if remaining:
        return f"the model has no {needed}; its weights are read by {_count_consumers(remaining)}"
    if quantized := [node for node in model.graph.all_nodes() if _is_quantized(node)]:
        return f"the model is already quantized, with {count_by_op(quantized)}"
    return f"the model has no {needed}"


def _count_consumers(matrices: list[WeightMatrix]) -> str:
    return count_by_op(dict.fromkeys(node for each in matrices for node in each.consumers))


def _is_quantized(node: ir.Node) -> bool:
    return node.op_type.startswith(("QLinear", "GatherBlock")) or node.op_type in _QUANTIZED_OPS
