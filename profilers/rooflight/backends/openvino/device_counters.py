"""Builds kernels from the counters of OpenVINO's GPU and NPU.

Their layers lack weights, or all operands. `analysis.layer_operands` takes those from the source nodes.
"""

from collections import Counter as Tally
from collections.abc import Sequence

from msgspec.structs import replace

from rooflight.backends.openvino.counters import COMPUTE_DTYPES, RESOLUTION_MS, window_means_ms
from rooflight.backends.openvino.layers import Counted, Counter, Layer, Reading
from rooflight.records import elements
from rooflight.records.kernel import OPENVINO_DOMAIN, ComputeDtype, Kernel, Tensor

# The CPU's names for the GPU's layer types, which are those that cost rules and source mapping know.
_AS_ON_CPU = {
    "Activation": "Eltwise",
    "Concat": "Concatenation",
    "Crop": "StridedSlice",
    "Gemm": "MatMul",
    "LRN": "Lrn",
    "LSTM_Cell": "RNNCell",
    "LSTM_Seq": "RNNSeq",
    "Normalize": "NormalizeL2",
    "Permute": "Transpose",
    "Quantize": "FakeQuantize",
    "Resample": "Interpolate",
    "SoftMax": "Softmax",
    "broadcast": "Broadcast",
    "gru_seq": "RNNSeq",
    "rms": "RMS",
    "scaled_dot_product_attention": "ScaledDotProductAttention",
    "select": "Eltwise",
    "slice": "StridedSlice",
}
_ENDS = ("Input", "Parameter", "Result")


def gpu_kernels(counted: Counted, provider: str) -> list[Kernel]:
    outputs = _outputs(counted.layers)
    kernels = [
        Kernel(
            layer.name,
            _AS_ON_CPU.get(layer.type, layer.type),
            provider,
            "kernel",
            samples_ms,
            OPENVINO_DOMAIN,
            {"primitiveType": layer.primitive},
            tuple(outputs[source] for source, _ in layer.inputs),
            (outputs[layer.id],),
            operands_complete=False,
            compute_dtype=COMPUTE_DTYPES.get(layer.precision, "other"),
            source_nodes=tuple(filter(None, layer.originals.split(","))),
            resolution_ms=RESOLUTION_MS,
        )
        for layer in sorted(counted.layers, key=lambda layer: layer.order)
        if layer.type not in _ENDS and (samples_ms := _gpu_samples_ms(layer, counted))
    ]
    return _with_unique_names(kernels)


def npu_kernels(counted: Counted, provider: str) -> list[Kernel]:
    """An NPU gives each layer's name and type, the unit that ran it, and its time in the last run.

    It computes floats in fp16. It does not say which layers of a quantized model it runs in integers.
    """
    is_quantized = any(tensor.dtype in ("i8", "u8", "i4", "u4") for tensor in counted.tensors)
    compute_dtype: ComputeDtype = "other" if is_quantized else "fp16"
    kernels = [
        Kernel(
            counter.name,
            _AS_ON_CPU.get(counter.type, counter.type),
            provider,
            "kernel",
            _last_runs_ms(counter, counted.readings),
            OPENVINO_DOMAIN,
            {"primitiveType": counter.primitive},
            operands_complete=False,
            compute_dtype=compute_dtype,
            source_nodes=(counter.name.partition("?")[0],),  # The compiler's own suffixes follow a question mark.
            resolution_ms=RESOLUTION_MS,
        )
        for counter in counted.counters
        if counter.type not in _ENDS
    ]
    return _with_unique_names(kernels)


def _gpu_samples_ms(layer: Layer, counted: Counted) -> tuple[float, ...]:
    """Returns no samples for a layer that did not run.

    The list of counters has one entry a name, and two layers can share a name. So times come from the graph, except
    for a layer that the optimiser added: the graph keeps its first run for ever, and the list has its last.
    """
    for counter in counted.counters:
        if counter.name.partition(":")[2] == layer.name and counter.type == layer.type:
            return _last_runs_ms(counter, counted.readings)
    if layer.mean_us is None:
        return ()
    # Each reading of the graph counts the last run once more.
    means = [
        (each.runs + extra, each.graph_means_us[str(layer.order)]) for extra, each in enumerate(counted.readings, 1)
    ]
    return window_means_ms(means)


def _last_runs_ms(counter: Counter, readings: Sequence[Reading]) -> tuple[float, ...]:
    return tuple(each.counters_us[counter.name] / 1000 for each in readings if counter.name in each.counters_us)


def _outputs(layers: Sequence[Layer]) -> dict[str, Tensor]:
    """Returns each layer's result. The graph repeats it for each consumer, and pads its shape with ones."""
    outputs: dict[str, Tensor] = {}
    for layer in layers:
        dtype, shape = layer.outputs[0]
        name = layer.name if layer.type == "Input" else f"{layer.name}:{layer.order}"
        if layer.type == "Reshape" and layer.mean_us is None and layer.inputs:  # a view shares its input's memory
            name = outputs[layer.inputs[0][0]].name
        outputs[layer.id] = Tensor(name, elements.from_spelling(dtype), None if shape is None else tuple(shape))
    return outputs


def _with_unique_names(kernels: Sequence[Kernel]) -> list[Kernel]:
    """The last layer of a name keeps it, as a reorder may bear the name of the layer that it feeds."""
    seen: Tally[str] = Tally()
    named = []
    for kernel in reversed(kernels):
        seen[kernel.name] += 1
        named.append(kernel if seen[kernel.name] == 1 else replace(kernel, name=f"{kernel.name} #{seen[kernel.name]}"))
    return named[::-1]
