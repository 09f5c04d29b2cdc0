"""Gives operands to the layers of a profile that lists only names and times, from their nodes in the model."""

from collections.abc import Sequence

from msgspec.structs import replace

from rooflight.analysis.layer_operands import boundary, shared_nodes
from rooflight.records import elements
from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.graph import Graph, Node
from rooflight.records.kernel import OPENVINO_DOMAIN, Kernel, Tensor
from rooflight.records.ops import FOLDABLE_OPS, LAYER_DOMAIN, PARTITION_DOMAIN, PRODUCT_OPS

_UNKNOWN_OP = "Layer"


def describe_layers(kernels: Sequence[Kernel], graph: Graph) -> tuple[list[Kernel], list[Diagnostic]]:
    """Returns the kernels, and warnings about what had to be assumed or stays unknown."""
    layers = {kernel.name: kernel for kernel in kernels if _lacks_operands(kernel)}
    shared = shared_nodes(list(layers.values()))
    described = {name: _describe(k, graph) for name, k in layers.items() if shared.isdisjoint(k.source_nodes)}
    warnings = []
    dynamic = [name for name in graph.inputs if _tensor(name, graph, None).shape is None]
    if described and dynamic:
        template = (
            "The profile has no shapes, and the model's input '{input}' has dynamic dimensions, so most bytes and "
            "FLOPs are unknown. Give a model whose inputs have the shapes that were profiled."
        )
        warnings.append(diagnostic("layer-shapes-unknown", template, input=dynamic[0]))
    elif any(kernel.compute_dtype is None for kernel in described.values()):
        template = (
            "The profile has no dtypes, so bytes and peaks are those of the model's own. "
            "If the runtime lowered the precision, it moved fewer bytes than are shown."
        )
        warnings.append(diagnostic("layer-dtypes-assumed", template))
    return [described.get(kernel.name, kernel) for kernel in kernels], warnings


def _lacks_operands(kernel: Kernel) -> bool:
    is_layer = kernel.domain in (OPENVINO_DOMAIN, LAYER_DOMAIN, PARTITION_DOMAIN)
    return is_layer and bool(kernel.source_nodes) and not kernel.inputs and not kernel.outputs


def _describe(kernel: Kernel, graph: Graph) -> Kernel:
    nodes = [graph.by_name[name] for name in kernel.source_nodes]
    read, leaving = boundary(nodes, graph)
    return replace(
        kernel,
        op=_main_op(nodes) if kernel.op == _UNKNOWN_OP else kernel.op,
        domain=PARTITION_DOMAIN if kernel.domain == PARTITION_DOMAIN else LAYER_DOMAIN,
        inputs=tuple(_tensor(name, graph, kernel.compute_dtype) for name in read),
        outputs=tuple(_tensor(name, graph, kernel.compute_dtype) for name in leaving),
        operands_complete=True,
    )


def _main_op(nodes: Sequence[Node]) -> str:
    return max(nodes, key=lambda node: (node.op in PRODUCT_OPS, node.op not in FOLDABLE_OPS)).op


def _tensor(name: str, graph: Graph, compute_dtype: str | None) -> Tensor:
    value = graph.value(name)
    sizes = tuple(size for size in value.shape or () if isinstance(size, int))
    dtype = value.dtype
    if elements.is_float(dtype) and compute_dtype in ("fp32", "fp16", "bf16"):
        dtype = elements.from_spelling(compute_dtype)
    elif elements.is_float(dtype) and compute_dtype == "int8":
        dtype = None  # an integer layer may read or write floats or integers, and the profile does not say which
    return Tensor(name, dtype, sizes if sizes == value.shape else None)
