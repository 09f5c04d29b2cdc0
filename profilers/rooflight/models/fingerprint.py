"""What a run remembers of its model, to know it again."""

import hashlib
import zlib

from rooflight.errors import RooflightError
from rooflight.models.file import ModelFile, open_model
from rooflight.models.weights import weight_bytes
from rooflight.records.run import ModelInfo

_CHUNK_BYTES = 1 << 20


def model_info(model: ModelFile) -> ModelInfo:
    structure = repr([(node.name, node.op, node.inputs) for node in model.graph.nodes])
    fingerprint = hashlib.sha256(structure.encode(errors="replace")).hexdigest()[:16]
    return ModelInfo(model.name, fingerprint, weight_bytes(model.proto), _checksum(model))


def check_unchanged(source: str, measured: ModelInfo) -> None:
    """Raises an error unless the model at `source` is still the one that was measured.

    A run from before checksums were stored can be checked only by its structure and the size of its weights.
    """
    try:
        now = model_info(open_model(source))
    except RooflightError as error:
        raise RooflightError(
            "model-gone",
            "The model that was measured is gone from {path}. Put it back, or profile it again. {cause}",
            path=source,
            cause=error,
        ) from None
    same_structure = (now.fingerprint, now.weight_bytes) == (measured.fingerprint, measured.weight_bytes)
    if not (now.checksum == measured.checksum if measured.checksum else same_structure):
        raise RooflightError(
            "model-changed", "{path} has changed since it was measured. Profile it again.", path=source
        )


def _checksum(model: ModelFile) -> str:
    """Every profile pays for this. CRC-32 is four times as fast as SHA-256, and is enough to notice a change."""
    total = 0
    for name in (model.path.name, *model.weights_files):
        with (model.folder / name).open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                total = zlib.crc32(chunk, total)
    return f"{total:08x}"
