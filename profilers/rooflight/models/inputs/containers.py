"""Wraps tensors in the sequences, maps and optionals that an input's type asks for."""

from collections.abc import Callable
from typing import Any

import onnx
from numpy.typing import NDArray

from rooflight.errors import RooflightError
from rooflight.records import elements

Value = NDArray[Any] | list[Any] | dict[Any, Any] | None
ITEMS_PER_CONTAINER = 4  # in a sequence, or in a map whose keys are unknown


def unwrap_type(name: str, declared: onnx.TypeProto) -> tuple[str, tuple[str, ...]]:
    """Returns the element type inside a type, and the containers around it, outermost first."""
    kind = declared.WhichOneof("value")
    if kind in ("sequence_type", "optional_type", "map_type"):
        inner = declared.map_type.value_type if kind == "map_type" else getattr(declared, kind).elem_type
        dtype, containers = unwrap_type(name, inner)
        return dtype, (kind.removesuffix("_type"), *containers)
    if kind == "tensor_type" and (found := elements.from_onnx(declared.tensor_type.elem_type)):
        return found, ()
    if kind == "sparse_tensor_type":
        raise RooflightError(
            "sparse-input",
            "Input '{input}' is a sparse tensor, which is not supported. Export the model with a dense tensor there.",
            input=name,
        )
    raise RooflightError(
        "untyped-input",
        "Input '{input}' has no type that ONNX defines. Export the model with an ordinary tensor there.",
        input=name,
    )


def wrap(declared: onnx.TypeProto, make_tensor: Callable[[], NDArray[Any]], keys: tuple[float | str, ...]) -> Value:
    """Builds a value of the declared type from new tensors. A map uses those of `keys` that have its key type."""
    match declared.WhichOneof("value"):
        case "optional_type":
            return wrap(declared.optional_type.elem_type, make_tensor, keys)
        case "sequence_type":
            return [wrap(declared.sequence_type.elem_type, make_tensor, keys) for _ in range(ITEMS_PER_CONTAINER)]
        case "map_type":
            as_key = str if declared.map_type.key_type == onnx.TensorProto.STRING else int
            known = [key for key in keys if isinstance(key, as_key)]
            return {as_key(key): make_tensor().item(0) for key in known or range(ITEMS_PER_CONTAINER)}
    return make_tensor()
