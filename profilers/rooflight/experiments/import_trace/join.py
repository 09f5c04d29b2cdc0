"""Joins an imported run to its model. A trace names no tensors, so only the kernels' names connect the two."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from rooflight.analysis.attribution import attribute_sources, shares_a_name
from rooflight.experiments.import_trace.branches import TracedGraph, can_have_shape, find_traced_graph
from rooflight.experiments.import_trace.layers import describe_layers
from rooflight.experiments.import_trace.restore import Restorer
from rooflight.models.file import ModelFile
from rooflight.models.fingerprint import model_info
from rooflight.models.shapes import with_shapes
from rooflight.records.diagnostics import diagnostic
from rooflight.records.graph import Graph, Value
from rooflight.records.kernel import Kernel, Tensor
from rooflight.records.ops import PARTITION_DOMAIN
from rooflight.records.run import InputInfo, Run

_QUOTED = re.compile(r"\(#\d+ '(.*?)'\)")  # DirectML names a fusion "fused op (#0 'conv') + (#1 'relu')"
_EXPORTED_NAME = re.compile(r"/|node_")  # as PyTorch's two exporters name nodes, and no runtime does
_MAX_UNKNOWN_SHARE = 0.1
_WITH_BIAS = "/MatMulAddFusion"


def join_model(run: Run, model: ModelFile) -> Run | None:
    """Returns the run with its model's graph and what that tells of each kernel, or None if it is another model."""
    traced = find_traced_graph(model, run.kernels)
    hinted = [_with_hints(kernel, traced) for kernel in run.kernels]
    mapped = _attribute(hinted, traced.graph)
    if not _is_same_model(hinted, mapped, traced.graph):
        return None
    kernels = [replace(k, source_nodes=tuple(traced.model_names[name] for name in k.source_nodes)) for k in mapped]
    inputs = _inputs([kernel for kernel in kernels if traced.uncertain.isdisjoint(kernel.source_nodes)], model.graph)
    graph = with_shapes(model, {info.name: info.shape for info in inputs})
    joined, warnings = describe_layers(kernels, graph)
    restorer = Restorer(graph)
    joined = [restorer.restore(kernel) for kernel in joined]
    if traced.uncertain:
        template = "The trace fits both branches of an If equally well, so source nodes may be those of the other one."
        warnings.append(diagnostic("branch-unknown", template))
    run = replace(run, model=model_info(model), graph=graph, inputs=inputs, kernels=tuple(joined))
    return replace(run, warnings=(*run.warnings, *warnings))


def _with_hints(kernel: Kernel, traced: TracedGraph) -> Kernel:
    names = [*kernel.source_nodes, *_QUOTED.findall(kernel.name)]
    if kernel.name in traced.namesakes:
        names.append(traced.namesakes[kernel.name])
    stem, fused, _ = kernel.name.partition(_WITH_BIAS)
    if fused and (product := traced.graph.by_name.get(stem)):
        names += [stem, *(reader.name for reader in traced.graph.consumers.get(product.outputs[0], ()))]
    return replace(kernel, source_nodes=tuple(names))


def _attribute(kernels: Sequence[Kernel], graph: Graph) -> list[Kernel]:
    """Maps the layers inside partitions apart from the other kernels, as they do their partitions' work again."""
    outer, inner = ([k for k in kernels if bool(k.partition) == inside] for inside in (False, True))
    mapped = {kernel.name: kernel for each in (outer, inner) for kernel in attribute_sources(each, graph)}
    return [mapped[kernel.name] for kernel in kernels]


def _is_same_model(hinted: Sequence[Kernel], mapped: Sequence[Kernel], graph: Graph) -> bool:
    """One kernel must bear the name of a node that can account for it, unless all are partitions and fusions."""
    if _names_other_nodes(hinted, graph):
        return False
    if any(after.source_nodes and shares_a_name(before, graph) for before, after in zip(hinted, mapped, strict=True)):
        return True
    model_ops = {node.op for node in graph.nodes}
    unnamed = [kernel for kernel in mapped if not kernel.added and not kernel.partition]
    return bool(unnamed) and all(kernel.source_nodes and kernel.op not in model_ops for kernel in unnamed)


def _names_other_nodes(kernels: Sequence[Kernel], graph: Graph) -> bool:
    """Tells whether many kernels bear names that an exporter gave, and that the model lacks.

    One exporter gives any two models a few names in common, such as "/Cast", so those prove nothing.
    """
    model_ops = {node.op for node in graph.nodes}
    named = [k for k in kernels if k.op in model_ops and not k.added and _EXPORTED_NAME.match(k.name)]
    unknown = sum(not shares_a_name(kernel, graph) for kernel in named)
    return unknown > max(2, _MAX_UNKNOWN_SHARE * len(named))


def _inputs(kernels: Sequence[Kernel], graph: Graph) -> tuple[InputInfo, ...]:
    """Returns the inputs whose shapes show at a node that reads them, or as the only one that fits at a partition."""
    partitions = [kernel for kernel in kernels if kernel.domain == PARTITION_DOMAIN]
    restored = map(Restorer(graph).restore, kernels)
    seen = {t.name: t.shape for kernel in restored for t in kernel.inputs if t and t.shape is not None}
    nameless = {tensor for kernel in partitions for tensor in kernel.inputs if tensor}
    infos = []
    for name in graph.inputs:
        value = graph.value(name)
        shapes = [seen[name]] if name in seen else [tensor.shape for tensor in nameless if _fits(tensor, value)]
        if len(shapes) == 1 and shapes[0] is not None and can_have_shape(value, shapes[0]):
            infos.append(InputInfo(name, value.dtype or "", shapes[0], "given", "as traced"))
    return tuple(infos)


def _fits(tensor: Tensor, value: Value) -> bool:
    return tensor.dtype == value.dtype and value.shape is not None and can_have_shape(value, tensor.shape)
