"""Reads the bytes that a skeleton's references point to, and writes whole models."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import onnx
from numpy.typing import NDArray

from rooflight.models import walk
from rooflight.models.skeleton import LARGE_BYTES, reference
from rooflight.records import elements

SINGLE_FILE_BYTES = 1_900_000_000  # protobuf stops at 2 GiB
_ALIGNMENT = 4096
_CHUNK_BYTES = 1 << 24


class Extent(NamedTuple):
    """A range of bytes in a file."""

    location: str
    offset: int
    length: int


def stored_bytes(tensor: onnx.TensorProto) -> int:
    return -(-math.prod(tensor.dims) * (elements.bits(elements.from_onnx(tensor.data_type)) or 0) // 8)


def weight_bytes(model: onnx.ModelProto) -> int:
    return sum(map(stored_bytes, walk.tensors(model.graph)))


def extent(tensor: onnx.TensorProto) -> Extent | None:
    """Returns where on disk the tensor's bytes are, or None if it holds them itself."""
    if tensor.data_location != onnx.TensorProto.EXTERNAL:
        return None
    entries = {entry.key: entry.value for entry in tensor.external_data}
    length = int(entries.get("length") or 0) or stored_bytes(tensor)
    return Extent(entries.get("location", ""), int(entries.get("offset") or 0), length)


def chunks(where: Extent, folder: Path) -> Iterator[bytes]:
    with (folder / where.location).open("rb") as file:
        file.seek(where.offset)
        for done in range(0, where.length, _CHUNK_BYTES):
            yield file.read(min(_CHUNK_BYTES, where.length - done))


def embed(tensor: onnx.TensorProto, folder: Path) -> None:
    """Makes the tensor hold its own bytes."""
    if where := extent(tensor):
        tensor.raw_data = b"".join(chunks(where, folder))
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")


def loaded_copy(tensor: onnx.TensorProto, folder: Path) -> onnx.TensorProto:
    """Returns a copy of the tensor that holds its own bytes."""
    copy = onnx.TensorProto()
    copy.CopyFrom(tensor)
    embed(copy, folder)
    return copy


def to_array(tensor: onnx.TensorProto, folder: Path) -> NDArray[Any]:
    return onnx.numpy_helper.to_array(loaded_copy(tensor, folder))


def save_model(model: onnx.ModelProto, folder: Path, path: Path, single_file: bool = True) -> None:
    """Writes a model whose references point into `folder`, so that it stands alone at `path`.

    Its weights go to `<path>.data` if they are too large for one file, or if `single_file` is false. They are
    then copied in chunks, whereas a single file is built in memory. `model` is left as it is.
    """
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    if single_file and weight_bytes(copy) < SINGLE_FILE_BYTES:
        for tensor in walk.tensors(copy.graph):
            embed(tensor, folder)
    else:
        _move_weights(copy, folder, path.with_name(f"{path.name}.data"))
    path.write_bytes(copy.SerializeToString())


def _move_weights(model: onnx.ModelProto, folder: Path, data_path: Path) -> None:
    moved: dict[Extent | None, onnx.TensorProto] = {}  # Tensors that share their bytes go on doing so.
    with data_path.open("wb") as file:
        for tensor in walk.tensors(model.graph):
            where = extent(tensor)
            if stored_bytes(tensor) < LARGE_BYTES:
                embed(tensor, folder)  # Shape inference cannot read external tensors.
            elif where or tensor.HasField("raw_data"):
                if where is None or where not in moved:
                    file.write(bytes(-file.tell() % _ALIGNMENT))
                    offset = file.tell()
                    file.writelines(chunks(where, folder) if where else [tensor.raw_data])
                    moved[where] = reference(data_path.name, offset, file.tell() - offset)
                tensor.ClearField("raw_data")
                tensor.ClearField("external_data")
                tensor.MergeFrom(moved[where])
