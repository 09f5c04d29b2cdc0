"""Works out how many channels a model's feature maps have, where its graph gives no shapes for them."""

from rooflight.records.graph import Graph, Node
from rooflight.records.ops import ACTIVATION_OPS, POOL_OPS

_WEIGHT_CONVERSIONS = {"Cast", "DequantizeLinear", "QuantizeLinear", "Identity"}
SAME_CHANNEL_OPS = (
    ACTIVATION_OPS
    | POOL_OPS
    | {"Add", "Sum", "Sub", "Mul", "Div", "Erf", "Gelu", "QuickGelu", "BatchNormalization", "Resize", "Upsample"}
    | _WEIGHT_CONVERSIONS
)


def weight_shape(graph: Graph, product: Node) -> tuple[int, ...] | None:
    """Returns the shape of a product's weights, which may be stored in another dtype and converted."""
    name = product.inputs[1] if len(product.inputs) > 1 else ""
    while (source := graph.producers.get(name)) and source.op in _WEIGHT_CONVERSIONS and source.inputs:
        name = source.inputs[0]
    declared = graph.value(name).shape or ()
    sizes = tuple(size for size in declared if isinstance(size, int))
    return sizes if sizes and sizes == declared else None


def count_channels(graph: Graph, seen: dict[str, tuple[int, ...]]) -> dict[str, int]:
    """Returns the channels of each feature map that has a known number. `seen` has the shapes that kernels showed."""
    channels = {name: shape[1] for name, shape in seen.items() if len(shape) == 4}
    for name, value in graph.values.items():
        if value.shape and len(value.shape) == 4 and isinstance(value.shape[1], int):
            channels[name] = value.shape[1]
    for node in graph.nodes:
        if node.op == "Conv" and (weights := weight_shape(graph, node)):
            channels.update(dict.fromkeys(node.outputs, weights[0]))
        elif node.op in SAME_CHANNEL_OPS:
            maps = [name for name in node.inputs if name and not graph.value(name).constant]
            if known := [channels[name] for name in maps if name in channels]:
                channels.update(dict.fromkeys(node.outputs, max(known)))
    return channels
