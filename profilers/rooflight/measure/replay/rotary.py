"""Estimates rotary embedding inside attention, where it has no kernel: the node is timed with and without it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from rooflight.backends.context import ExecutionContext
from rooflight.errors import RooflightError
from rooflight.execution.worker.side_by_side import GroupTimes, TimeSideBySide
from rooflight.execution.worker.subgraph import SavedSubgraph
from rooflight.measure.replay.isolated import signature
from rooflight.measure.replay.operands import synthetic_value
from rooflight.models import walk
from rooflight.models.prepared import PreparedModel
from rooflight.models.skeleton import read_skeleton
from rooflight.models.subgraphs import node_alone
from rooflight.records.kernel import Kernel, Tensor
from rooflight.records.run import RotaryProbe

_ROTARY_ATTRIBUTE = "do_rotary"
_SAMPLING_S = 0.25  # for all the shapes together
_MAX_SHAPES = 4


def rotary_probes(
    prepared: PreparedModel, context: ExecutionContext, kernels: Sequence[Kernel]
) -> tuple[RotaryProbe, ...]:
    """Returns a probe for each distinct shape. A node that cannot run alone has none, so its time is unknown."""
    by_signature: dict[str, list[Kernel]] = {}
    for kernel in kernels:  # OpenVINO splits the rotation off as a layer, whose time is known
        if (
            kernel.attributes.get(_ROTARY_ATTRIBUTE)
            and kernel.domain == "com.microsoft"
            and kernel.provider == context.provider.name
        ):
            by_signature.setdefault(signature(kernel), []).append(kernel)
    if not by_signature:
        return ()
    groups = sorted(by_signature.values(), key=len, reverse=True)[:_MAX_SHAPES]
    try:
        results = _time(prepared, context, [group[0] for group in groups])
    except RooflightError:
        return ()
    return tuple(
        RotaryProbe(_attention_nodes(prepared, group), tuple(times["with"]), tuple(times["without"]))
        for group, times in zip(groups, (result.warm_ms for result in results), strict=True)
        if times.keys() == {"with", "without"}
    )


def _attention_nodes(prepared: PreparedModel, kernels: list[Kernel]) -> tuple[str, ...]:
    nodes = prepared.model.graph.by_name
    return tuple(
        name for kernel in kernels for name in kernel.source_nodes if nodes[name].attributes.get(_ROTARY_ATTRIBUTE)
    )


def _time(prepared: PreparedModel, context: ExecutionContext, kernels: list[Kernel]) -> list[GroupTimes]:
    folder, model = context.new_folder(), read_skeleton(prepared.path)
    groups = [_save_pair(model, kernel, folder, index) for index, kernel in enumerate(kernels)]
    stage = "Timing attention with and without its rotary embedding"
    return context.run(TimeSideBySide(stage, context.unoptimized_target(), groups, _SAMPLING_S / len(groups))).result


def _save_pair(model: onnx.ModelProto, kernel: Kernel, folder: Path, index: int) -> dict[str, SavedSubgraph]:
    """Saves the executed node with and without its rotation. Its operands' names and types are the trace's."""
    names = (kernel.name, *kernel.source_nodes)
    source = next((node for node in walk.nodes(model.graph) if node.name in names and node.op_type == kernel.op), None)
    if source is None:
        raise RooflightError("kernel-not-in-graph", "{name} is not in the model.", name=kernel.name)
    inputs = [tensor.name if tensor else "" for tensor in kernel.inputs]
    outputs = [tensor.name if tensor else "" for tensor in kernel.outputs]
    feeds = {tensor.name: _operand(kernel, position, tensor) for position, tensor in enumerate(kernel.inputs) if tensor}
    return {
        name: node_alone(model, source, inputs, outputs, feeds, attributes).save(folder, f"{name}{index}")
        for name, attributes in (("with", {}), ("without", {_ROTARY_ATTRIBUTE: 0}))
    }


def _operand(kernel: Kernel, position: int, tensor: Tensor) -> NDArray[Any]:
    """Returns a synthetic operand, with lengths that mean no padding. Real ones would need another model load."""
    if tensor.dtype not in ("int32", "int64") or tensor.data is not None or tensor.shape is None:
        return synthetic_value(tensor)
    query, present = kernel.inputs[0], (*kernel.outputs, None)[1]
    new = query.shape[1] if query and query.shape else 1
    total = present.shape[-2] if present and present.shape else new
    if kernel.op == "GroupQueryAttention":
        # Input 5 is seqlens_k and input 6 is total_sequence_length. Any other integer input is position_ids.
        values = {5: total - 1, 6: total}.get(position, np.arange(total - new, total))
    else:
        values = total if len(tensor.shape) == 1 else 1  # a mask: lengths, or a flag for each token
    return np.resize(np.asarray(values, tensor.dtype), tensor.shape)
