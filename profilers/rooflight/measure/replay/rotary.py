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
from rooflight.measure.replay.operands import stand_in
from rooflight.models.prepared import PreparedModel
from rooflight.models.skeleton import read_skeleton
from rooflight.models.subgraphs import Subgraph, SubgraphExtractor
from rooflight.records.kernel import Kernel, Tensor
from rooflight.records.run import RotaryProbe

_SWITCH = "do_rotary"
_SAMPLING_S = 0.25  # for all the shapes together
_MAX_SHAPES = 4


def rotary_probes(
    prepared: PreparedModel, context: ExecutionContext, kernels: Sequence[Kernel]
) -> tuple[RotaryProbe, ...]:
    """One probe for each distinct shape. A node that cannot run alone has none, and its rotary time stays unknown."""
    alike: dict[str, list[Kernel]] = {}
    for kernel in kernels:  # OpenVINO splits the rotation off as a layer, whose time is known
        if (
            kernel.attributes.get(_SWITCH)
            and kernel.domain == "com.microsoft"
            and kernel.provider == context.provider.name
        ):
            alike.setdefault(signature(kernel), []).append(kernel)
    if not alike:
        return ()
    groups = sorted(alike.values(), key=len, reverse=True)[:_MAX_SHAPES]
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
    return tuple(name for kernel in kernels for name in kernel.source_nodes if nodes[name].attributes.get(_SWITCH))


def _time(prepared: PreparedModel, context: ExecutionContext, kernels: list[Kernel]) -> list[GroupTimes]:
    folder, model = context.new_folder(), SubgraphExtractor(read_skeleton(prepared.path), prepared.path.parent)
    groups = [_pair(_subgraph(model, kernel), folder, index) for index, kernel in enumerate(kernels)]
    stage = "Timing attention with and without its rotary embedding"
    return context.run(TimeSideBySide(stage, context.verbatim_target(), groups, _SAMPLING_S / len(groups))).result


def _subgraph(model: SubgraphExtractor, kernel: Kernel) -> Subgraph:
    """The executed node, whose operands may have other names and types than the model's. All are made up."""
    source = next(
        (
            node
            for node in model.nodes
            if node.name in (kernel.name, *kernel.source_nodes) and node.op_type == kernel.op
        ),
        None,
    )
    if source is None:
        raise RooflightError("kernel-not-in-graph", "{name} is not in the model.", name=kernel.name)
    node = onnx.NodeProto(name=kernel.name, op_type=kernel.op, domain=kernel.domain, attribute=source.attribute)
    node.input[:], node.output[:] = ([t.name if t else "" for t in ends] for ends in (kernel.inputs, kernel.outputs))
    graph = onnx.helper.make_graph([node], "attention", [], [])
    alone = onnx.helper.make_model(graph, opset_imports=model.proto.opset_import, ir_version=model.proto.ir_version)
    feeds = {t.name: _operand(kernel, position, t) for position, t in enumerate(kernel.inputs) if t}
    return SubgraphExtractor(alone, model.folder).cut([name for name in node.output if name], feeds)


def _operand(kernel: Kernel, position: int, tensor: Tensor) -> NDArray[Any]:
    """Integers say that nothing is padded. Capturing the real ones would take a second load of the whole model."""
    if tensor.dtype not in ("int32", "int64") or tensor.data is not None or tensor.shape is None:
        return stand_in(tensor)
    query, present = kernel.inputs[0], (*kernel.outputs, None)[1]
    new = query.shape[1] if query and query.shape else 1
    total = present.shape[-2] if present and present.shape else new
    if kernel.op == "GroupQueryAttention":
        values = {5: total - 1, 6: total}.get(position, np.arange(total - new, total))  # the last one is positions
    else:
        values = total if len(tensor.shape) == 1 else 1  # a mask: lengths, or a flag for each token
    return np.resize(np.asarray(values, tensor.dtype), tensor.shape)


def _pair(subgraph: Subgraph, folder: Path, index: int) -> dict[str, SavedSubgraph]:
    plain = subgraph.edited()
    next(attribute for attribute in plain.proto.graph.node[0].attribute if attribute.name == _SWITCH).i = 0
    return {"with": subgraph.save(folder, f"with{index}"), "without": plain.save(folder, f"without{index}")}
