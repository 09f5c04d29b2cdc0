"""Joins an imported run to its model. A trace names no tensors, so only the kernels' names connect the two."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from rooflight.analysis.attribution import attribute_sources
from rooflight.experiments.import_trace.restore import Restorer
from rooflight.models.file import ModelFile
from rooflight.models.fingerprint import model_info
from rooflight.models.shapes import with_shapes
from rooflight.records.diagnostics import diagnostic
from rooflight.records.graph import Graph, Value
from rooflight.records.kernel import Kernel, Tensor
from rooflight.records.run import InputInfo, Run

_PARTITION = re.compile(r"DmlFusedNode_|.*(subgraph|ExecutionProvider|TRTKernel)_")
_QUOTED = re.compile(r"\(#\d+ '(.*?)'\)")  # DirectML names a fusion "fused op (#0 'conv') + (#1 'relu')"
_WITH_BIAS = "/MatMulAddFusion"


def join_model(run: Run, model: ModelFile) -> Run:
    kernels = attribute_sources([_with_hints(kernel, model.graph) for kernel in run.kernels], model.graph)
    partitions = [kernel for kernel in kernels if _PARTITION.match(kernel.op)]
    if len(partitions) != 1 and not any(kernel.source_nodes for kernel in kernels):
        warning = diagnostic(
            "model-does-not-match",
            "No op in the trace bears the name of a node in {model}, so the model was not used.",
            model=model.name,
        )
        return replace(run, warnings=(*run.warnings, warning))
    inputs = _inputs(kernels, partitions, model.graph)
    graph = with_shapes(model, {info.name: info.shape for info in inputs})
    restorer, opaque = Restorer(graph), {kernel.name for kernel in partitions}
    joined = [kernel if kernel.name in opaque else restorer.restore(kernel) for kernel in kernels]
    if len(partitions) == 1:
        joined[kernels.index(partitions[0])] = _only_partition(partitions[0], kernels, graph)
    return replace(run, model=model_info(model), graph=graph, inputs=inputs, kernels=tuple(joined))


def _with_hints(kernel: Kernel, graph: Graph) -> Kernel:
    names = _QUOTED.findall(kernel.name)
    stem, fused, _ = kernel.name.partition(_WITH_BIAS)
    if fused and (product := graph.by_name.get(stem)):
        names += [stem, *(reader.name for reader in graph.consumers.get(product.outputs[0], ()))]
    return replace(kernel, source_nodes=tuple(names))


def _only_partition(partition: Kernel, kernels: Sequence[Kernel], graph: Graph) -> Kernel:
    """A trace does not say what is in a partition. If there is only one, it holds what no other op does."""
    elsewhere = {name for kernel in kernels if not kernel.partition for name in kernel.source_nodes}
    return replace(partition, source_nodes=tuple(node.name for node in graph.nodes if node.name not in elsewhere))


def _inputs(kernels: Sequence[Kernel], partitions: Sequence[Kernel], graph: Graph) -> tuple[InputInfo, ...]:
    """Those whose shapes the trace shows: at a node that reads them, or as the only shape that fits at a partition."""
    restored = map(Restorer(graph).restore, kernels)
    seen = {t.name: t.shape for kernel in restored for t in kernel.inputs if t and t.shape is not None}
    nameless = {tensor for kernel in partitions for tensor in kernel.inputs if tensor}
    infos = []
    for name in graph.inputs:
        value = graph.value(name)
        shapes = [seen[name]] if name in seen else [tensor.shape for tensor in nameless if _fits(tensor, value)]
        if len(shapes) == 1 and shapes[0] is not None:
            infos.append(InputInfo(name, value.dtype or "", shapes[0], "given", "as traced"))
    return tuple(infos)


def _fits(tensor: Tensor, value: Value) -> bool:
    if tensor.dtype != value.dtype or tensor.shape is None or len(tensor.shape) != len(value.shape or ()):
        return False
    return all(
        dim == size or not isinstance(dim, int) for dim, size in zip(value.shape or (), tensor.shape, strict=True)
    )
