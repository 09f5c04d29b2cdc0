"""Reads an ONNX file without its weights.

Parsing a model takes twice its size in memory. Instead, we walk the protobuf framing and turn each large tensor
into an external-data reference to the place in the file where its bytes already lie.
"""

import mmap
from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

LARGE_BYTES = 4096
# The fields, by message, that can lead to a tensor.
_PATHS = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
}
_PAYLOADS = (4, 9)  # packed float_data has the same bytes as raw_data
_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5


class TruncatedError(DecodeError):  # type: ignore[misc]
    """The file ends in the middle of a field."""


class TooDeepError(DecodeError):  # type: ignore[misc]
    """Its messages nest deeper than protobuf follows."""


def read_skeleton(path: Path) -> onnx.ModelProto:
    """Raises DecodeError if the file is not a whole protobuf message."""
    model = onnx.ModelProto()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            model.ParseFromString(_strip(data, 0, len(data), "model", path.name))
        except IndexError as error:
            raise TruncatedError from error
        except (RecursionError, DecodeError) as error:
            if "depth" in str(error).lower():
                raise TooDeepError from error
            raise
    return model


def _strip(data: mmap.mmap, start: int, end: int, message: str, location: str) -> bytes:
    parts = []
    for number, head, body, tail in _fields(data, start, end):
        if tail - body < LARGE_BYTES:
            parts.append(data[head:tail])
        elif message == "tensor" and number in _PAYLOADS:
            parts.append(reference(location, body, tail - body).SerializeToString())
        elif inner := _PATHS.get(message, {}).get(number):
            stripped = _strip(data, body, tail, inner, location)
            parts += [_encode(number << 3 | _DELIMITED), _encode(len(stripped)), stripped]
        else:
            parts.append(data[head:tail])
    if message == "tensor":  # a later field would override ours, so ours go last
        parts.sort(key=lambda part: part[0] >> 3 == onnx.TensorProto.EXTERNAL_DATA_FIELD_NUMBER)
    return b"".join(parts)


def reference(location: str, offset: int, length: int) -> onnx.TensorProto:
    """The fields that make a tensor external."""
    tensor = onnx.TensorProto(data_location=onnx.TensorProto.EXTERNAL)
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def _fields(data: mmap.mmap, at: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Each field's number, and where it starts, its content starts, and it ends."""
    while at < end:
        head = at
        tag, at = _decode(data, at)
        if tag & 7 == _DELIMITED:
            length, at = _decode(data, at)
        elif tag & 7 == _VARINT:
            length = _decode(data, at)[1] - at
        elif tag & 7 in (_FIXED64, _FIXED32):
            length = 8 if tag & 7 == _FIXED64 else 4
        else:
            raise DecodeError("unknown wire type")
        if tag < 8:
            raise DecodeError("a field has no number")
        if at + length > end:
            raise (TruncatedError if end == len(data) else DecodeError)("a field runs past the end of its message")
        yield tag >> 3, head, at, at + length
        at += length


def _decode(data: mmap.mmap, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
    raise DecodeError("overlong integer")


def _encode(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])
