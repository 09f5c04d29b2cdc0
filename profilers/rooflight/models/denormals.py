"""Looks for denormal numbers in a model's weights."""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from rooflight.models import walk, weights
from rooflight.models.describe import SMALL_SIZE
from rooflight.models.file import ModelFile

_MIN_SHARE = 0.001
_PIECES, _PIECE_BYTES = 32, 4096  # a large weight is sampled, as reading them all would slow every profile


def denormal_shares(model: ModelFile) -> dict[str, float]:
    """Returns the share of denormal values in each fp32 weight that has some."""
    shares = {}
    for graph in walk.graphs(model.proto.graph):
        constants = {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant" and n.attribute}
        for name, tensor in ({tensor.name: tensor for tensor in graph.initializer} | constants).items():
            if tensor.data_type == onnx.TensorProto.FLOAT and weights.stored_bytes(tensor) > 4 * SMALL_SIZE:
                magnitudes = _sample_bits(tensor, model.folder) & 0x7FFFFFFF
                # The bits are tested, not the numbers, which a CPU that flushes denormals would read as zero.
                share = np.count_nonzero((magnitudes > 0) & (magnitudes < 0x00800000)) / magnitudes.size
                if share >= _MIN_SHARE:
                    shares[name] = float(share)
    return shares


def _sample_bits(tensor: onnx.TensorProto, folder: Path) -> NDArray[np.uint32]:
    where = weights.extent(tensor)
    if not where or where.length <= _PIECES * _PIECE_BYTES:
        return weights.to_array(tensor, folder).ravel().view(np.uint32)
    # Evenly spaced pieces could all fall on the same channels, so they are drawn at random.
    starts = np.random.default_rng(0).integers((where.length - _PIECE_BYTES) // 4, size=_PIECES) * 4
    with (folder / where.location).open("rb", buffering=0) as file:
        pieces = []
        for start in sorted(starts.tolist()):
            file.seek(where.offset + start)
            pieces.append(file.read(_PIECE_BYTES))
    return np.frombuffer(b"".join(pieces), np.uint32)
