"""Finds values for a subgraph's inputs: real ones from a run of the model, or synthetic ones of the same shape."""

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import ml_dtypes  # noqa: F401  # registers bfloat16 and float8 with NumPy
import numpy as np
from numpy.typing import NDArray

from rooflight.backends.context import ExecutionContext
from rooflight.errors import RooflightError
from rooflight.execution.worker.values import Value, load_values
from rooflight.models.describe import SMALL_SIZE
from rooflight.models.prepared import PreparedModel
from rooflight.models.subgraphs import Subgraph
from rooflight.records import elements
from rooflight.records.kernel import Kernel, Tensor

if TYPE_CHECKING:  # A plain profile imports this module, and must not pay for importing onnx-ir.
    from rooflight.models.extraction import SubgraphExtractor

# The work of these depends on the values of their data, not only on its shape.
_DATA_DEPENDENT = {"NonZero", "Unique", "NonMaxSuppression", "TopK", "RoiAlign", "GridSample", "DeformConv"}


def needs_real_values(kernel: Kernel, tensor: Tensor) -> bool:
    """Returns whether the tensor's values decide what the kernel does: indices, masks, lengths, shapes and scales."""
    is_data_type = elements.is_float(tensor.dtype) or tensor.dtype in ("int8", "uint8", "int4", "uint4")
    return not is_data_type or (tensor.size or 0) <= SMALL_SIZE or kernel.op in _DATA_DEPENDENT


def capture(
    prepared: PreparedModel, context: ExecutionContext, model: "SubgraphExtractor", names: Collection[str]
) -> dict[str, Value]:
    """Returns these tensors' values in one inference. Those inside an If or a Loop are out of reach, and left out."""
    feeds = load_values(prepared.feeds)
    captured = {name: feeds[name] for name in names if name in feeds}
    wanted = [name for name in names if name in model.top_level_outputs]
    if not wanted:
        return captured
    subgraph = model.extract_subgraph(wanted, feeds, keep_memcpy=False)  # The runtime inserts its own copies.
    return captured | run_subgraph(prepared, context, subgraph)


def run_subgraph(prepared: PreparedModel, context: ExecutionContext, subgraph: Subgraph) -> dict[str, Value]:
    """Returns the subgraph's outputs from the CPU provider or, if that lacks its ops, from the context's own."""
    saved = subgraph.save(context.new_folder(), "subgraph")
    alone = replace(prepared, path=saved.model, feeds=saved.feeds, shared_buffers={})
    context = context.within("Capturing operands")
    try:
        return context.on(context.cpu_target("none")).outputs(alone)[0]
    except RooflightError:
        return context.on(context.unoptimized_target()).outputs(alone)[0]


def value_for(kernel: Kernel, tensor: Tensor, captured: dict[str, Value]) -> Value:
    """Returns a value in the traced type and shape. A captured one is resized, as lengths may vary from run to run."""
    value = captured.get(tensor.name)
    if isinstance(value, np.ndarray) and tensor.shape is not None and elements.bits(tensor.dtype):
        resized = value if value.shape == tensor.shape else np.resize(value, tensor.shape)
        return resized.astype(tensor.dtype, copy=False)
    if value is not None:
        return value
    if tensor.data is None and not elements.is_float(tensor.dtype) and needs_real_values(kernel, tensor):
        raise RooflightError(
            "operand-not-captured",
            "The values of '{name}', which decide its work, could not be captured.",
            name=tensor.name,
        )
    return synthetic_value(tensor)


def synthetic_value(tensor: Tensor) -> NDArray[Any]:
    """Returns synthetic values. Floats are positive and near 1, to avoid NaNs, denormals and overflows."""
    dtype, shape = type_of(tensor)
    if tensor.data is not None:
        return np.array(tensor.data, dtype).reshape(shape)
    period = np.random.default_rng(0).uniform(0.1, 1, 4099) * (1 if elements.is_float(dtype) else 8)
    return np.resize(period.astype(dtype), shape)


def type_of(tensor: Tensor) -> tuple[str, tuple[int, ...]]:
    if tensor.shape is None or tensor.dtype is None or elements.bits(tensor.dtype) is None:
        raise RooflightError("operand-type-unknown", "The shape or type of '{name}' is not known.", name=tensor.name)
    return tensor.dtype, tensor.shape
