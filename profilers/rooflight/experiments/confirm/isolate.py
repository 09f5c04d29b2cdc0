"""Opens a stored run's model again, and extracts kernels from it with the values that they really read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import onnx_ir as ir

from rooflight.backends.context import ExecutionContext
from rooflight.backends.onnxruntime.tasks import WriteExecutedGraph
from rooflight.backends.static_dims import with_static_dims
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.measure.prepare import open_context, prepare
from rooflight.measure.replay.operands import capture, synthetic_value, value_for
from rooflight.models.extraction import SubgraphExtractor, input_names, output_names
from rooflight.models.fingerprint import check_unchanged
from rooflight.models.prepared import PreparedModel
from rooflight.models.skeleton import read_skeleton
from rooflight.models.subgraphs import Subgraph
from rooflight.records.kernel import Kernel, Tensor
from rooflight.records.run import Run


@contextmanager
def reopened(run: Run, control: Control) -> Iterator[tuple[PreparedModel, ExecutionContext]]:
    if run.imported_from:
        raise RooflightError(
            "run-is-imported", "This run was recorded elsewhere, so it cannot be replayed. Profile its model here."
        )
    check_unchanged(run.spec.model, run.model)
    with open_context(run.spec, control) as context:
        prepared = prepare(context)
        if [(info.name, info.shape) for info in prepared.plan.infos] != [
            (info.name, info.shape) for info in run.inputs
        ]:
            raise RooflightError(
                "inputs-changed", "The model's inputs have changed shape since this run. Profile it again."
            )
        yield prepared, context


def as_executed(
    prepared: PreparedModel, context: ExecutionContext, groups: Sequence[Sequence[Kernel]]
) -> list[Subgraph]:
    """Returns each group of kernels in the runtime's own ops and layouts, or nothing if it does not write those out."""
    kernels = [kernel for group in groups for kernel in group]
    if not context.provider.backend.writes_executed_graph or not all(kernel.operands_complete for kernel in kernels):
        return []
    try:
        target = with_static_dims(prepared, context).unfused_target()
        path = context.run(WriteExecutedGraph(target, prepared.path)).result
    except RooflightError:  # a graph with compiled partitions cannot be written out
        return []
    model = SubgraphExtractor(read_skeleton(path), path.parent)
    if not all(
        model.producer_op(tensor.name) == kernel.op for kernel in kernels for tensor in kernel.outputs if tensor
    ):
        return []
    captured = capture(prepared, context, model, {name for group in groups for name in _fed_tensors(group)})
    subgraphs = []
    for group in groups:
        read = {tensor.name for kernel in group for tensor in kernel.inputs if tensor}
        outputs = [tensor.name for kernel in group for tensor in kernel.outputs if tensor and tensor.name not in read]
        feeds = {name: value_for(kernel, tensor, captured) for name, (kernel, tensor) in _fed_tensors(group).items()}
        subgraphs.append(model.extract_subgraph(outputs, feeds))
    return subgraphs


def _fed_tensors(kernels: Sequence[Kernel]) -> dict[str, tuple[Kernel, Tensor]]:
    """Returns what the kernels read from outside, apart from constants, each with a kernel that reads it."""
    written = {tensor.name for kernel in kernels for tensor in kernel.outputs if tensor}
    read = ((kernel, tensor) for kernel in kernels for tensor in kernel.inputs if tensor)
    return {
        tensor.name: (kernel, tensor) for kernel, tensor in read if tensor.name not in written and not tensor.constant
    }


def as_written(prepared: PreparedModel, context: ExecutionContext, kernels: Sequence[Kernel]) -> Subgraph | None:
    """Returns the model's nodes that the kernels come from, or None if the runtime added them all."""
    model = SubgraphExtractor(read_skeleton(prepared.path), prepared.path.parent)
    sources = {name for kernel in kernels for name in kernel.source_nodes}
    nodes = _with_quantize_nodes([node for node in model.nodes if node.name in sources])
    if not nodes:
        return None
    written = [name for node in nodes for name in output_names(node)]
    read = dict.fromkeys(name for node in nodes for name in input_names(node))
    known = model.constant_names().union(written)
    fed = [name for name in read if name not in known]
    feeds = capture(prepared, context, model, fed)
    traced = {tensor.name: tensor for kernel in kernels for tensor in kernel.inputs if tensor}
    feeds |= {name: synthetic_value(traced.get(name) or Tensor(name)) for name in fed if name not in feeds}
    return model.extract_subgraph([name for name in written if name not in read], feeds)


def _with_quantize_nodes(nodes: list[ir.Node]) -> list[ir.Node]:
    """Adds the DequantizeLinear and QuantizeLinear nodes around these, without which no runtime runs them in int8."""
    before = [other for node in nodes for other in node.predecessors() if other.op_type == "DequantizeLinear"]
    after = [other for node in nodes for other in node.successors() if before and other.op_type == "QuantizeLinear"]
    return list(dict.fromkeys([*nodes, *before, *after]))
