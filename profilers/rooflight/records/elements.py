"""Tensor element types, under the names that NumPy and ml_dtypes give them."""

from typing import NamedTuple


class Element(NamedTuple):
    name: str
    onnx: int  # TensorProto.DataType
    bits: int | None  # a string has no fixed size
    aliases: tuple[str, ...] = ()  # as ONNX Runtime, OpenVINO and msprof spell it


_ALL = (
    Element("float32", 1, 32, ("float", "f32", "fp32")),
    Element("uint8", 2, 8, ("u8",)),
    Element("int8", 3, 8, ("i8",)),
    Element("uint16", 4, 16, ("u16",)),
    Element("int16", 5, 16, ("i16",)),
    Element("int32", 6, 32, ("i32",)),
    Element("int64", 7, 64, ("i64",)),
    Element("string", 8, None),
    Element("bool", 9, 8, ("boolean",)),
    Element("float16", 10, 16, ("f16", "fp16", "mlfloat16", "half")),
    Element("float64", 11, 64, ("double", "f64", "fp64")),
    Element("uint32", 12, 32, ("u32",)),
    Element("uint64", 13, 64, ("u64",)),
    Element("complex64", 14, 64),
    Element("complex128", 15, 128),
    Element("bfloat16", 16, 16, ("bf16",)),
    Element("float8_e4m3fn", 17, 8, ("float8e4m3fn", "f8e4m3")),
    Element("float8_e4m3fnuz", 18, 8, ("float8e4m3fnuz",)),
    Element("float8_e5m2", 19, 8, ("float8e5m2", "f8e5m2")),
    Element("float8_e5m2fnuz", 20, 8, ("float8e5m2fnuz",)),
    Element("uint4", 21, 4, ("u4", "uint4x2")),
    Element("int4", 22, 4, ("i4", "int4x2")),
    Element("float4_e2m1fn", 23, 4, ("float4e2m1", "float4e2m1x2", "f4e2m1")),
    Element("float8_e8m0fnu", 24, 8, ("float8e8m0", "f8e8m0")),
    Element("uint2", 25, 2, ("u2", "uint2x4")),
    Element("int2", 26, 2, ("i2", "int2x4")),
)
ELEMENTS = {element.name: element for element in _ALL}
_BY_ONNX = {element.onnx: element.name for element in _ALL}
_BY_SPELLING = {spelling: element.name for element in _ALL for spelling in (element.name, *element.aliases)}


def from_onnx(code: int) -> str | None:
    return _BY_ONNX.get(code)


def from_spelling(spelling: str) -> str | None:
    """Our name for a runtime's name of an element type, or None if we don't know it."""
    return _BY_SPELLING.get(spelling.strip().lower())


def bits(dtype: str | None) -> int | None:
    return ELEMENTS[dtype].bits if dtype in ELEMENTS else None


def is_float(dtype: str | None) -> bool:
    return dtype is not None and "float" in dtype
