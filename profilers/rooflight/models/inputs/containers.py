"""Wraps tensors in the sequences, maps and optionals that an input's type asks for."""

from collections.abc import Callable
from typing import Any

import onnx
from numpy.typing import NDArray

from rooflight.errors import RooflightError
from rooflight.records import elements

Value = NDArray[Any] | list[Any] | dict[Any, Any] | None
ITEMS = 4  # in a sequence, or in a map whose keys are unknown


def leaf(name: str, declared: onnx.TypeProto) -> tuple[str, tuple[str, ...]]:
    """The element type at the bottom of a type, and the containers around it, outermost first."""
    kind = declared.WhichOneof("value")
    if kind in ("sequence_type", "optional_type", "map_type"):
        inner = declared.map_type.value_type if kind == "map_type" else getattr(declared, kind).elem_type
        dtype, containers = leaf(name, inner)
        return dtype, (kind.removesuffix("_type"), *containers)
    if kind == "tensor_type" and (found := elements.from_onnx(declared.tensor_type.elem_type)):
        return found, ()
    what = "is a sparse tensor" if kind == "sparse_tensor_type" else "has no type that ONNX defines"
    raise RooflightError(f"Input '{name}' {what}, so it cannot be fed. Export the model with an ordinary tensor there.")


def wrap(declared: onnx.TypeProto, tensor: Callable[[], NDArray[Any]], keys: tuple[float | str, ...]) -> Value:
    match declared.WhichOneof("value"):
        case "optional_type":
            return wrap(declared.optional_type.elem_type, tensor, keys)
        case "sequence_type":
            return [wrap(declared.sequence_type.elem_type, tensor, keys) for _ in range(ITEMS)]
        case "map_type":
            as_key = str if declared.map_type.key_type == onnx.TensorProto.STRING else int
            known = [key for key in keys if isinstance(key, as_key)]
            return {as_key(key): tensor().item(0) for key in known or range(ITEMS)}
    return tensor()
