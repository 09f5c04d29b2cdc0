"""Checks that a model's tensors are whole, and that its weights files lie in its own folder."""

from pathlib import Path

import onnx

from rooflight import units
from rooflight.errors import RooflightError
from rooflight.models import identify, walk, weights
from rooflight.models.confine import inside
from rooflight.models.describe import SMALL_SIZE


def weights_files(model: onnx.ModelProto) -> dict[str, int]:
    """The least size of each file that the model refers to. Raises ValueError for a damaged tensor."""
    needed: dict[str, int] = {}
    for tensor in walk.tensors(model.graph):
        where, expected = weights.extent(tensor), weights.stored_bytes(tensor)
        held = where.length if where else len(tensor.raw_data) if tensor.HasField("raw_data") else expected
        if held < expected or min(tensor.dims, default=0) < 0 or (where and where.offset < 0):
            raise ValueError(f"tensor '{tensor.name}' of shape {list(tensor.dims)} holds {held} bytes")
        if where:
            needed[where.location] = max(needed.get(where.location, 0), where.offset + where.length)
    return needed


def check_weights(needed: dict[str, int], path: Path, name: str) -> None:
    for location in needed:
        if not inside(location) or not _is_confined(path.parent / location, path):
            raise RooflightError(
                f"{name} keeps its weights in '{location}', which leads outside the model's folder, so it is not read. "
                "Put the weights file itself beside the model, under a plain relative name."
            )
    if missing := [location for location in needed if not (path.parent / location).is_file()]:
        more = f" (and {len(missing) - 1} more)" if len(missing) > 1 else ""
        raise RooflightError(
            f"{name} keeps its weights in the file '{missing[0]}'{more}, which is missing. "
            "Put it beside the model, or upload the two together."
        )
    for location, size in needed.items():
        file = path.parent / location
        if (found := file.stat().st_size) < size:
            short = f"is truncated: it has {units.size(found)} of {units.size(size)}. Download it again."
            stub = identify.by_content(file) if identify.head(file).startswith((b"version ", b"<")) else None
            raise RooflightError(f"The weights file of {name}, '{location}', {stub or short}")


def embed_small(model: onnx.ModelProto, folder: Path) -> None:
    """Some exports put even shapes and axes in the weights file, and the graph cannot be read without them."""
    for tensor in walk.tensors(model.graph):
        if (where := weights.extent(tensor)) and where.length <= 8 * SMALL_SIZE:
            weights.embed(tensor, folder)


def _is_confined(file: Path, model: Path) -> bool:
    """In Hugging Face's cache, both model and weights are links into one folder of blobs."""
    real = file.resolve()
    return real.is_relative_to(model.parent.resolve()) or real.is_relative_to(model.resolve().parent)
