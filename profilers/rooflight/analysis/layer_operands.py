"""Gives operands to layers whose runtime lists few or none, from their source nodes.

Such a layer is then costed as the sum of its nodes, with only what crosses its edge counted as traffic.
"""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from rooflight.analysis.attribution import folded_nodes
from rooflight.analysis.costs.context import Context
from rooflight.records import elements
from rooflight.records.graph import Graph, Node
from rooflight.records.kernel import OPENVINO_DOMAIN, Kernel, Tensor
from rooflight.records.ops import LAYER_DOMAIN, PRODUCT_OPS

# These read no weights to speak of, so the tensors that other layers hand them are all their operands.
_WEIGHTLESS = {"Reorder", "Eltwise", "Transpose", "Concatenation", "StridedSlice", "Softmax", "MVN", "Reduce"}
_WEIGHTLESS |= {"Broadcast", "Tile", "Pad", "FakeQuantize", "RMS", "Reshape", "ScaledDotProductAttention"}
_PRODUCTS = {"Convolution", "Deconvolution", "FullyConnected"}


def with_layer_operands(kernels: Sequence[Kernel], context: Context) -> tuple[Kernel, ...]:
    """Completes the layers of a run that has its model's shapes. The kernels already have their source nodes."""
    if not context.run or not context.run.model_tensors:
        return tuple(kernels)
    layers = [kernel for kernel in kernels if kernel.domain == OPENVINO_DOMAIN and not kernel.operands_complete]
    shared, folded = shared_nodes(layers), folded_nodes(context.graph)
    split_products = shared_nodes([layer for layer in layers if layer.op in _PRODUCTS])

    def complete(layer: Kernel) -> Kernel:
        # Of a node that became several layers, the one product among them does nearly all the work.
        is_product = layer.op in _PRODUCTS and any(node.op in PRODUCT_OPS for node in context.sources(layer))
        if layer.source_nodes and (split_products if is_product else shared).isdisjoint(layer.source_nodes):
            return _from_source_nodes(layer, context, folded)
        if layer.op in _WEIGHTLESS or (layer.op == "MatMul" and len(layer.inputs) >= 2):
            return replace(layer, operands_complete=True)
        return replace(layer, inputs=(), outputs=())

    completed = {layer.name: complete(layer) for layer in layers}
    return tuple(completed.get(kernel.name, kernel) for kernel in kernels)


def shared_nodes(layers: Sequence[Kernel]) -> set[str]:
    """Returns the nodes that were split into several layers. No layer's part of their work is known."""
    owners: dict[tuple[str | None, str], str] = {}
    return {
        name
        for layer in layers
        for name in layer.source_nodes
        if owners.setdefault((layer.partition, name), layer.name) != layer.name
    }


def boundary(nodes: Sequence[Node], graph: Graph) -> tuple[list[str], list[str]]:
    """Returns the values that these nodes read from outside, without constants, and those that they hand on."""
    members = {node.name for node in nodes}
    written = dict.fromkeys(name for node in nodes for name in node.outputs if name)
    read = dict.fromkeys(name for node in nodes for name in node.inputs if name and name not in written)
    leaving = [
        name
        for name in written
        if name in graph.output_names or any(reader.name not in members for reader in graph.consumers.get(name, ()))
    ]
    # The cost rule counts the weights, and only the rows that are read of a table.
    return [name for name in read if not graph.value(name).constant], leaving


def _from_source_nodes(layer: Kernel, context: Context, folded: set[str]) -> Kernel:
    graph = context.graph
    read, leaving = boundary(context.sources(layer), graph)

    def is_folded(node: Node | None) -> bool:
        return node is not None and node.name in folded

    def is_only_measured(name: str) -> bool:
        """Once the shapes are fixed, nothing is left of the nodes that read only a value's shape."""
        outside = (node for node in graph.consumers.get(name, ()) if node.name not in layer.source_nodes)
        return name not in graph.output_names and all(map(is_folded, outside))

    inputs = [
        _as_weight(context.tensor(name), layer, context, is_folded)
        if is_folded(graph.producers.get(name))
        else _as_held(context.tensor(name), layer.inputs, layer)
        for name in read
    ]
    results = [name for name in leaving if not is_only_measured(name)] or leaving
    outputs = [_as_held(context.tensor(name), layer.outputs, layer) for name in results]
    return replace(layer, domain=LAYER_DOMAIN, inputs=tuple(inputs), outputs=tuple(outputs), operands_complete=True)


def _as_held(tensor: Tensor, listed: Sequence[Tensor | None], layer: Kernel) -> Tensor:
    """Gives the tensor the type of the listed operand of its size, or else the type that the layer computes in."""
    same_size = [each for each in listed if each and each.size == tensor.size]
    return replace(tensor, dtype=same_size[0].dtype if same_size else _computed_type(tensor.dtype, layer))


def _as_weight(tensor: Tensor, layer: Kernel, context: Context, is_folded: Callable[[Node | None], bool]) -> Tensor:
    """Describes a value that was worked out at load time. Dequantized weights stay as they are stored."""
    source = tensor
    while is_folded(node := context.graph.producers.get(source.name)) and node and node.inputs:
        source = context.tensor(node.inputs[0])
    is_quantized = source.constant and source.size == tensor.size and not elements.is_float(source.dtype)
    return replace(tensor, dtype=source.dtype if is_quantized else _computed_type(tensor.dtype, layer), constant=True)


def _computed_type(dtype: str | None, layer: Kernel) -> str | None:
    is_known = elements.is_float(dtype) and layer.compute_dtype in ("fp32", "fp16", "bf16")
    return elements.from_spelling(layer.compute_dtype or "") if is_known else dtype
