"""Builds kernels from the executed graph and the counters of OpenVINO's CPU."""

from collections.abc import Sequence
from itertools import pairwise

from rooflight.backends.openvino.layers import Layer, Reading
from rooflight.records import elements
from rooflight.records.kernel import OPENVINO_DOMAIN, ComputeDtype, Kernel, Tensor

RESOLUTION_MS = 0.002  # of a difference between two running means in whole µs
COMPUTE_DTYPES: dict[str, ComputeDtype] = {
    "f64": "fp64", "f32": "fp32", "f16": "fp16", "bf16": "bf16", "f8e4m3": "fp8", "f8e5m2": "fp8",
    "i8": "int8", "u8": "int8", "i32": "int32", "i64": "int64",
}  # fmt: skip
_IN_PLACE = ("Reshape", "Reorder", "Concatenation", "Split")


def build_kernels(layers: Sequence[Layer], readings: Sequence[Reading], provider: str) -> list[Kernel]:
    """Builds a kernel for each layer. Its `source_nodes` are OpenVINO's incomplete list, until attribution."""
    timed = set(readings[-1].counters_us)
    tensors = _tensors(layers, timed)
    kernels = []
    for layer in sorted(layers, key=lambda layer: layer.order):
        outputs = tuple(tensors[layer.id, port] for port in range(len(layer.outputs)))
        if layer.type in ("Input", "Output") or _is_in_place(layer, timed) or all(t.constant for t in outputs):
            continue
        kernel = Kernel(
            layer.name,
            layer.type,
            provider,
            "kernel",
            window_means_ms([(each.runs, each.counters_us.get(layer.name, 0)) for each in readings]),
            OPENVINO_DOMAIN,
            {"primitiveType": layer.primitive},
            tuple(tensors[source, port] for source, port in layer.inputs),
            outputs,
            compute_dtype=COMPUTE_DTYPES.get(layer.precision, "other"),
            source_nodes=tuple(layer.originals.split(",")),
            resolution_ms=RESOLUTION_MS,
        )
        kernels.append(kernel)
    return kernels


def window_means_ms(running_means: Sequence[tuple[int, float]]) -> tuple[float, ...]:
    """Turns counts of runs, each with the mean in µs so far, into the mean between each two. The first is warm-up."""
    totals = [(runs, runs * mean_us) for runs, mean_us in running_means]
    return tuple((later_us - us) / (later - runs) / 1000 for (runs, us), (later, later_us) in pairwise(totals))


def _is_in_place(layer: Layer, timed: set[str]) -> bool:
    """Tells whether a layer is a view. OpenVINO reports views, but also layers under 1 µs, as not executed."""
    return layer.name not in timed and layer.type in _IN_PLACE and layer.primitive.startswith(("unknown", "undef"))


def _tensors(layers: Sequence[Layer], timed: set[str]) -> dict[tuple[str, int], Tensor]:
    """Returns every layer's outputs. An in-place reshape takes its input's name, because they share memory."""
    results = {layer.inputs[0]: layer.name for layer in layers if layer.type == "Output"}
    views = {layer.id for layer in layers if _is_in_place(layer, timed) and layer.type in ("Reshape", "Reorder")}
    for layer in reversed(layers):
        if layer.id in views and (layer.id, 0) in results:
            results.setdefault(layer.inputs[0], results[layer.id, 0])
    tensors: dict[tuple[str, int], Tensor] = {}
    for layer in layers:
        inputs = [tensors[source, port] for source, port in layer.inputs]
        folded = layer.name not in timed and bool(inputs) and all(tensor.constant for tensor in inputs)
        constant = layer.type == "Const" or folded
        for port, (dtype, shape) in enumerate(layer.outputs):
            name = layer.name if layer.type == "Input" else f"{layer.name}:{port}"
            if result := results.get((layer.id, port)):
                name = result.rpartition("/sink_port")[0] or result
            elif layer.id in views:
                name = inputs[0].name
            size = None if shape is None else tuple(shape)
            tensors[layer.id, port] = Tensor(name, elements.from_spelling(dtype), size, constant)
    return tensors
