"""Inputs and outputs on their way between processes, without pickle.

NumPy has no bfloat16 or float8, and the worker may lack ml_dtypes. Such an array travels as raw bits in a
one-field structured array, whose field is named after the element type.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rooflight.records import elements

Value: TypeAlias = "NDArray[Any] | list[Value] | dict[Any, Any] | None"
NARROW = frozenset(
    name
    for name, e in elements.ELEMENTS.items()
    if name == "bfloat16" or name.startswith("float8") or (e.bits or 8) < 8
)


def raw_dtype(name: str) -> np.dtype[Any]:
    """The dtype in which the worker holds elements of this type."""
    return np.dtype([(name, "u2" if name == "bfloat16" else "u1")]) if name in NARROW else np.dtype(name)


def element_name(array: NDArray[Any]) -> str:
    return array.dtype.names[0] if array.dtype.names else "string" if array.dtype.kind in "OU" else array.dtype.name


def save_values(path: Path, values: Mapping[str, Value]) -> None:
    arrays: list[NDArray[Any]] = []

    def pack(value: Any) -> Any:
        if isinstance(value, list):
            return [pack(item) for item in value]
        if isinstance(value, dict):
            return {"items": [[key, np.asarray(item).tolist()] for key, item in value.items()]}
        if value is None:
            return None
        array = np.asarray(value, order="C")  # ONNX Runtime ignores the strides of narrow arrays
        name = element_name(array)
        arrays.append(array.astype(str) if name == "string" else array.view(raw_dtype(name)))
        return len(arrays) - 1

    layout = json.dumps({name: pack(value) for name, value in values.items()})
    with path.open("wb") as file:
        np.savez(file, *arrays, layout=np.frombuffer(layout.encode(), np.uint8))


def load_values(path: Path, raw: bool = False) -> dict[str, Value]:
    """Narrow arrays come back as ml_dtypes arrays, unless `raw`."""

    def unpack(layout: Any) -> Value:
        if isinstance(layout, list):
            return [unpack(item) for item in layout]
        if isinstance(layout, dict):
            return dict(layout["items"])
        if layout is None:
            return None
        array: NDArray[Any] = archive[f"arr_{layout}"]
        if array.dtype.names and not raw:
            import ml_dtypes

            array = array.view(getattr(ml_dtypes, element_name(array)))
        return array.astype(object) if array.dtype.kind == "U" else array

    with np.load(path) as archive:
        return {name: unpack(layout) for name, layout in json.loads(archive["layout"].tobytes()).items()}
