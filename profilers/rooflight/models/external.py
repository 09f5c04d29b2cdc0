"""Checks that a model's tensors are complete, and that its weights files are in its own folder."""

from pathlib import Path

import onnx

from rooflight.errors import RooflightError
from rooflight.models import identify, walk, weights
from rooflight.models.confine import safe_relative_path
from rooflight.models.describe import SMALL_SIZE
from rooflight.records.diagnostics import diagnostic


def weights_files(model: onnx.ModelProto) -> dict[str, int]:
    """Returns the minimum size of each file that the model refers to. Raises ValueError for a damaged tensor."""
    needed: dict[str, int] = {}
    for tensor in walk.model_tensors(model):
        where, expected = weights.extent(tensor), weights.stored_bytes(tensor)
        held = where.length if where else len(tensor.raw_data) if tensor.HasField("raw_data") else expected
        if held < expected or min(tensor.dims, default=0) < 0 or (where and where.offset < 0):
            raise ValueError(f"tensor '{tensor.name}' of shape {list(tensor.dims)} holds {held} bytes")
        if where:
            needed[where.location] = max(needed.get(where.location, 0), where.offset + where.length)
    return needed


def check_weights(needed: dict[str, int], path: Path, name: str) -> None:
    """Refuses a weights file that is outside the model's folder, missing, or shorter than `needed` says."""
    for location in needed:
        if not safe_relative_path(location) or not _is_confined(path.parent / location, path):
            raise RooflightError(
                "weights-outside-folder",
                "{name} keeps its weights in '{file}', which leads outside the model's folder, so it is not read. "
                "Put the weights file itself beside the model, under a plain relative name.",
                name=name,
                file=location,
            )
    if missing := [location for location in needed if not (path.parent / location).is_file()]:
        raise RooflightError(
            "missing-weights",
            "{name} keeps its weights in the file '{file}'{others}, which is missing. "
            "Put it beside the model, or upload the two together.",
            name=name,
            file=missing[0],
            others=f" (and {len(missing) - 1} more)" if len(missing) > 1 else "",
        )
    for location, size in needed.items():
        file = path.parent / location
        if (found := file.stat().st_size) < size:
            # A failed download leaves a Git LFS pointer or a web page.
            kind = identify.kind_by_content(file) if identify.head(file).startswith((b"version ", b"<")) else None
            kind = kind or diagnostic(
                "truncated-weights",
                "is truncated: it has {found:size} of {needed:size}. Download it again.",
                found=found,
                needed=size,
            )
            raise RooflightError(
                kind.code, "The weights file of {name}, '{file}', {kind}", name=name, file=location, kind=kind
            )


def embed_small_tensors(model: onnx.ModelProto, folder: Path) -> None:
    """Loads the shapes and axes that some exports put in the weights file. The graph cannot be read without them."""
    for tensor in walk.tensors(model.graph):
        if (where := weights.extent(tensor)) and where.length <= 8 * SMALL_SIZE:
            weights.embed(tensor, folder)


def _is_confined(file: Path, model: Path) -> bool:
    """Returns whether the file lies in the model's folder, or in that of its target, as in Hugging Face's cache."""
    real = file.resolve()
    return real.is_relative_to(model.parent.resolve()) or real.is_relative_to(model.resolve().parent)
