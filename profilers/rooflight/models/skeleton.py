"""Reads an ONNX file without its weights.

Parsing a model takes twice its size in memory. Instead, we walk the protobuf framing and turn each large tensor
into an external-data reference to the place in the file where its bytes already are. The result is a *skeleton*.
Protobuf has no public call that finds a field without reading it, so the framing is decoded here.
"""

import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

LARGE_BYTES = 4096
MAX_MESSAGE_DEPTH = 100  # protobuf's own limit
# The fields that can lead to a tensor, by message type and field number.
_FIELDS_TO_TENSORS: dict[type, dict[int, str]] = {
    onnx.ModelProto: {7: "graph", 25: "functions"},
    onnx.FunctionProto: {7: "node"},
    onnx.GraphProto: {1: "node", 5: "initializer"},
    onnx.NodeProto: {5: "attribute"},
    onnx.AttributeProto: {5: "t", 6: "g"},
}
# Packed float_data has the same bytes as raw_data.
_DATA_FIELDS = (onnx.TensorProto.FLOAT_DATA_FIELD_NUMBER, onnx.TensorProto.RAW_DATA_FIELD_NUMBER)
_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5


class TruncatedError(DecodeError):  # type: ignore[misc]
    """The file ends in the middle of a field."""


class TooDeepError(DecodeError):  # type: ignore[misc]
    """The file's messages are nested deeper than protobuf allows."""


def read_skeleton(path: Path) -> onnx.ModelProto:
    """Returns the model in the file, as a skeleton. Raises DecodeError if it is not a whole protobuf message."""
    model = onnx.ModelProto()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            _parse_into(model, data, 0, len(data), path.name, depth=0)
        except IndexError as error:
            raise TruncatedError from error
        except DecodeError as error:
            if "depth" in str(error).lower():  # Protobuf has one error type for every failure.
                raise TooDeepError from error
            raise
    return model


def reference(location: str, offset: int, length: int) -> onnx.TensorProto:
    """Returns the fields that make a tensor external."""
    tensor = onnx.TensorProto(data_location=onnx.TensorProto.EXTERNAL)
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def _parse_into(message: Any, data: mmap.mmap, start: int, end: int, location: str, depth: int) -> None:
    """Has protobuf parse all of `data[start:end]` but the bytes of large tensors."""
    if depth > MAX_MESSAGE_DEPTH:
        raise TooDeepError
    unparsed, external = start, None
    for number, field_start, content_start, field_end in _fields(data, start, end):
        if field_end - content_start < LARGE_BYTES:
            continue
        if isinstance(message, onnx.TensorProto) and number in _DATA_FIELDS:
            message.MergeFromString(data[unparsed:field_start])
            external, unparsed = reference(location, content_start, field_end - content_start), field_end
        elif name := _FIELDS_TO_TENSORS.get(type(message), {}).get(number):
            message.MergeFromString(data[unparsed:field_start])
            field = getattr(message, name)
            child = field.add() if hasattr(field, "add") else field
            _parse_into(child, data, content_start, field_end, location, depth + 1)
            unparsed = field_end
    message.MergeFromString(data[unparsed:end])
    if external is not None:  # This comes last, or the file's own `data_location` would override it.
        message.MergeFrom(external)


def _fields(data: mmap.mmap, at: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Yields each field's number, and the offsets at which it starts, its content starts, and it ends."""
    while at < end:
        field_start = at
        tag, at = _read_varint(data, at)
        number, wire_type = tag >> 3, tag & 7
        if wire_type == _DELIMITED:
            length, at = _read_varint(data, at)
        elif wire_type == _VARINT:
            length = _read_varint(data, at)[1] - at
        elif wire_type in (_FIXED64, _FIXED32):
            length = 8 if wire_type == _FIXED64 else 4
        else:
            raise DecodeError("unknown wire type")
        if not number:
            raise DecodeError("a field has no number")
        if at + length > end:
            raise (TruncatedError if end == len(data) else DecodeError)("a field runs past the end of its message")
        yield number, field_start, at, at + length
        at += length


def _read_varint(data: mmap.mmap, at: int) -> tuple[int, int]:
    """Returns the integer that starts at this offset, and the offset after it."""
    value = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
    raise DecodeError("overlong integer")
