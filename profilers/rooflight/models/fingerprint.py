"""What a run remembers of its model, to know it again."""

import hashlib
import zlib
from contextlib import suppress

from rooflight.errors import RooflightError
from rooflight.models.file import ModelFile, open_model
from rooflight.models.weights import weight_bytes
from rooflight.records.run import ModelInfo
from rooflight.store import cache

_CHUNK_BYTES = 1 << 20
_LARGE_BYTES = 32 << 20


def model_info(model: ModelFile, read_again: bool = False) -> ModelInfo:
    """A large model's checksum is cached for each version of its files, unless `read_again` is set."""
    structure = repr([(node.name, node.op, node.inputs) for node in model.graph.nodes])
    fingerprint = hashlib.sha256(structure.encode(errors="replace")).hexdigest()[:16]
    nbytes = weight_bytes(model.proto)
    is_large = nbytes >= _LARGE_BYTES
    checksum = cache.load("checksums", model.stamp, str) if is_large and not read_again else None
    if checksum is None:
        checksum = _checksum(model)
        if is_large:
            with suppress(RooflightError):  # On a full disk, the next profile only takes longer.
                cache.save("checksums", model.stamp, checksum)
    return ModelInfo(model.name, fingerprint, nbytes, checksum)


def check_unchanged(source: str, measured: ModelInfo) -> None:
    """Raises an error unless the model at `source` is still the one that was measured.

    A run from before checksums were stored can be checked only by its structure and the size of its weights.
    """
    try:
        now = model_info(open_model(source), read_again=True)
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
    """CRC-32 is four times as fast as SHA-256, and is enough to notice a change."""
    total = 0
    for name in (model.path.name, *model.weights_files):
        with (model.folder / name).open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                total = zlib.crc32(chunk, total)
    return f"{total:08x}"
