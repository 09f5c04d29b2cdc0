"""Which weights a model has, in what types, and which of them a recipe left alone."""

import math
from collections import Counter
from typing import NamedTuple

import onnx

from rooflight import units
from rooflight.models.dtypes.draft import Draft, attribute
from rooflight.models.dtypes.narrowing import WIDE_FLOATS
from rooflight.models.dtypes.wording import tally
from rooflight.models.weights import stored_bytes
from rooflight.records import elements

_LOOKUPS = ("Gather", "GatherBlockQuantized")
_ROTARY = ("RotaryEmbedding", "GroupQueryAttention")  # their constants are tables of cos and sin
_NOT_WEIGHTS = ("int64", "int32", "bool", "string")
_QUANTISED = ("DequantizeLinear", "MatMulNBits", "MatMulInteger", "ConvInteger", "QGemm", "QAttention")


class Matrix(NamedTuple):
    tensor: onnx.TensorProto
    dtype: str
    readers: list[onnx.NodeProto]

    @property
    def is_table(self) -> bool:
        """A run reads only a few of its rows."""
        return all(node.op_type in (*_LOOKUPS, *_ROTARY) for node in self.readers)


def is_matrix(tensor: onnx.TensorProto) -> bool:
    """Not a scalar, a bias or a vector of scales."""
    return sum(size > 1 for size in tensor.dims) > 1


def matrices(draft: Draft) -> list[Matrix]:
    readers, found = draft.readers(), []
    for name, tensor in draft.constants.items():
        dtype = elements.from_onnx(tensor.data_type)
        if (
            dtype
            and dtype not in _NOT_WEIGHTS
            and is_matrix(tensor)
            and (nodes := list(filter(None, readers.get(name, []))))
        ):
            found.append(Matrix(tensor, dtype, nodes))
    return found


def stored_type(draft: Draft) -> str | None:
    """The element type of most of the weights. Tables count only in a model that has nothing else."""
    every = matrices(draft)
    sizes: Counter[str] = Counter()
    for tensor, dtype, (reader, *_) in [each for each in every if not each.is_table] or every:
        if reader.op_type == "MatMulNBits" and reader.input[1] == tensor.name:
            sizes[f"int{attribute(reader, 'bits', 4)}"] += attribute(reader, "K") * attribute(reader, "N")
        else:
            sizes[dtype] += math.prod(tensor.dims)
    return max(sizes, key=sizes.__getitem__, default=None)


def floats_left(draft: Draft) -> list[Matrix]:
    return [each for each in matrices(draft) if each.dtype in WIDE_FLOATS and not _is_quantised(each.readers[0])]


def note_floats_left(draft: Draft) -> None:
    draft.settle()
    if left := floats_left(draft):
        size = units.size(sum(stored_bytes(each.tensor) for each in left))
        draft.notes.append(f"{size} of weights and tables stay in floating point, read by {_readers(left)}.")


def why_nothing(draft: Draft, needs: str) -> str:
    """The label of a recipe that found nothing to convert."""
    left = [each for each in floats_left(draft) if not each.is_table]
    if not left and (quantised := [node for node in draft.nodes() if _is_quantised(node)]):
        return f"the model is already quantised, with {tally(quantised)}"
    lacks = f"the model has no {needs}"
    return f"{lacks}; its weights are read by {_readers(left)}" if left else lacks


def _readers(found: list[Matrix]) -> str:
    return tally({node.name: node for each in found for node in each.readers}.values())


def _is_quantised(node: onnx.NodeProto) -> bool:
    return node.op_type.startswith(("QLinear", "GatherBlock")) or node.op_type in _QUANTISED
