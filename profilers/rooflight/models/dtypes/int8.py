"""What the two int8 recipes share: symmetric int8 weights, suited to the provider."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rooflight.models.dtypes.draft import Draft
from rooflight.models.dtypes.layers import Layer, as_matmul, scaled, store
from rooflight.records.elements import ELEMENTS


class Style(NamedTuple):
    per_channel: bool
    largest: int  # of a weight
    followers: tuple[str, ...]  # the ops after a convolution that stay in int8
    words: str


# An x86 CPU without VNNI adds pairs of products in 16 bits. With 7-bit weights, those sums cannot saturate.
_PORTABLE = Style(
    True, 63, ("MaxPool", "Add", "Concat", "AveragePool", "GlobalAveragePool"), "7-bit weights per channel"
)
_DIRECTML = Style(False, 127, ("MaxPool",), "weights per tensor, for DirectML")


def style_for(draft: Draft) -> Style:
    return _DIRECTML if draft.order.int8_per_tensor else _PORTABLE


def quantised(
    weight: NDArray[np.float32], axis: int, style: Style, least_scale: ArrayLike = 0
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """With its scales."""
    stretched, scales = scaled(weight, axis if style.per_channel else None, style.largest, least_scale)
    return np.rint(stretched).astype(np.int8), scales


def quantise_dynamically(draft: Draft, layers: list[Layer]) -> None:
    """Gives each layer the form that runtimes fuse: DynamicQuantizeLinear, MatMulInteger, Cast and Mul."""
    weights: dict[tuple[str, int], list[str]] = {}
    activations: dict[tuple[str, int], list[str]] = {}
    for layer in draft.tracked(layers):
        node, weight, source = layer.node, as_matmul(draft, layer), layer.node.input[0]
        if (layer.weight, layer.axis) not in weights:
            integers, scales = quantised(weight, 1, style_for(draft))
            weights[layer.weight, layer.axis] = store(draft, layer.weight, integers, scales)
        if (source, layer.scope) not in activations:
            activations[source, layer.scope] = [draft.fresh(f"{source}_{part}") for part in ("uint8", "scale", "zero")]
            draft.before(node, "DynamicQuantizeLinear", [source], *activations[source, layer.scope])
        (a, a_scale, a_zero), (b, b_scale, b_zero) = activations[source, layer.scope], weights[layer.weight, layer.axis]
        node.op_type, node.input[:] = "MatMulInteger", [a, b, a_zero, b_zero]
        sums, result = draft.divert(node, "int32")
        scale = draft.before(node, "Mul", [a_scale, b_scale], draft.fresh(f"{result}_scale"))
        floats = draft.after(node, "Cast", [sums], draft.fresh(f"{result}_unscaled"), to=ELEMENTS["float32"].onnx)
        draft.after(node, "Mul", [floats, scale], result)
