"""Lists the ops inside a compiled partition.

A provider that compiles never runs them one by one, so their shapes come from a run on the CPU provider, of the graph
as ONNX Runtime hands it over. What that run adds or splits for the CPU's sake is undone here.
"""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from rooflight.backends.registry import is_fallback_provider
from rooflight.records.kernel import Kernel, Tensor
from rooflight.records.ops import PRODUCT_OPS

# ONNX Runtime gives this prefix to the Casts that it puts around an fp16 op, and to their fp32 values.
INSERTED_CAST_PREFIX = "InsertedPrecisionFreeCast_"


def without_cpu_casts(kernels: Sequence[Kernel]) -> list[Kernel]:
    """Removes the Casts that the CPU provider inserted, and restores fp16 on the kernels between them."""
    constants = {tensor.name: tensor for kernel in kernels for tensor in kernel.inputs if tensor and tensor.constant}

    def as_float16(tensor: Tensor | None) -> Tensor | None:
        # A Cast of the model's own next to one of the runtime's is dropped with it, and leaves a plain fp32 operand.
        if not tensor or tensor.constant or tensor.dtype != "float32":
            return tensor
        name = tensor.name.removeprefix(INSERTED_CAST_PREFIX)
        return constants.get(name) or replace(tensor, name=name, dtype="float16")

    def restored(kernel: Kernel) -> Kernel:
        if not any(
            tensor and tensor.name.startswith(INSERTED_CAST_PREFIX) for tensor in (*kernel.inputs, *kernel.outputs)
        ):
            return kernel
        return replace(
            kernel, inputs=tuple(map(as_float16, kernel.inputs)), outputs=tuple(map(as_float16, kernel.outputs))
        )

    return [restored(kernel) for kernel in kernels if not kernel.name.startswith(INSERTED_CAST_PREFIX)]


def as_quantized_units(kernels: Sequence[Kernel], graph_outputs: Sequence[str]) -> list[Kernel]:
    """Fuses each op with the DequantizeLinears before it and the QuantizeLinear after it, as compilers do."""
    consumer_counts = Counter([*graph_outputs, *(t.name for kernel in kernels for t in kernel.inputs if t)])
    inside = [
        kernel for kernel in kernels if not is_fallback_provider(kernel.provider) and kernel.inputs and kernel.outputs
    ]
    before = {
        _first(k.outputs): k for k in inside if k.op == "DequantizeLinear" and consumer_counts[_first(k.outputs)] == 1
    }
    after = {_first(k.inputs): k for k in inside if k.op == "QuantizeLinear" and consumer_counts[_first(k.inputs)] == 1}
    units: dict[str, Kernel] = {}
    joined: set[str] = set()
    for kernel in inside:
        dequantizers = [before.get(tensor.name) if tensor else None for tensor in kernel.inputs]
        if any(dequantizers) and kernel.op not in ("QuantizeLinear", "DequantizeLinear"):
            quantizers = [after.get(tensor.name) if tensor else None for tensor in kernel.outputs]
            joined.update(step.name for step in (*dequantizers, *quantizers) if step)
            inputs = tuple(dq.inputs[0] if dq else t for dq, t in zip(dequantizers, kernel.inputs, strict=True))
            outputs = tuple(q.outputs[0] if q else t for q, t in zip(quantizers, kernel.outputs, strict=True))
            units[kernel.name] = replace(kernel, inputs=inputs, outputs=outputs)
    return [units.get(kernel.name, kernel) for kernel in kernels if kernel.name not in joined]


def timed_by_layers(kernels: Sequence[Kernel], layers: Sequence[Kernel]) -> list[Kernel]:
    """Puts OpenVINO's own layers in place of the ops inside partitions.

    The plug-in times each layer but gives no shapes. A layer is named after the last op fused into it, and takes that
    op's outputs. The ops before that one which have no layer are fused too. Its inputs are those of the MatMul or Conv
    among them, if there is one.
    """
    inside = {kernel.name: kernel for kernel in kernels if kernel.partitions}
    named = {layer.name for layer in layers}
    unclaimed = {t.name: kernel for kernel in inside.values() if kernel.name not in named for t in kernel.outputs if t}
    timed = []
    for layer in layers:
        if last := inside.get(layer.name):
            fused = [last]
            for kernel in fused:  # The list grows during the loop, which makes this a breadth-first search.
                fused += [unclaimed.pop(t.name) for t in kernel.inputs if t and t.name in unclaimed]
            main = next((kernel for kernel in fused if kernel.op in PRODUCT_OPS), last)
            layer = replace(
                layer,
                op=main.op,
                domain=main.domain,
                attributes=main.attributes,
                inputs=main.inputs,
                outputs=last.outputs,
                operands_complete=True,
                source_nodes=tuple(kernel.name for kernel in reversed(fused)),
            )
        timed.append(layer)
    return [*(kernel for kernel in kernels if not kernel.partitions), *timed]


def _first(tensors: Sequence[Tensor | None]) -> str:
    return tensors[0].name if tensors[0] else ""
