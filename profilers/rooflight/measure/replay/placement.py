"""Works out where ops run: their partitions, the reasons for CPU fallbacks, and the host-device copies."""

from collections.abc import Collection, Sequence
from contextlib import suppress

import onnx
from msgspec.structs import replace

from rooflight.backends.provider import Provider
from rooflight.backends.registry import is_fallback_provider
from rooflight.models.describe import SMALL_SIZE
from rooflight.records.graph import Graph
from rooflight.records.kernel import Kernel, Tensor

_COMMON_TYPES = {"float32", "float16", "int32", "uint32", "int8", "uint8", "bool", None}
_DIRECTIONS = {"MemcpyFromHost": "to the device", "MemcpyToHost": "back to the host"}


def in_partitions(kernels: Sequence[Kernel], normal: Sequence[Kernel], provider: str) -> list[Kernel]:
    """Infers the partition of each kernel that is hidden in one. `normal` is the trace with fusion turned on.

    The runtime does not report it. But a kernel's partition must run after the visible kernels that feed it, and before
    those that it feeds. It must also take the kernel's inputs that no hidden kernel makes. Where that leaves
    several, all are named.
    """
    ops = {kernel.op for kernel in kernels}
    partitions = {position: k for position, k in enumerate(normal) if k.provider == provider and k.op not in ops}
    positions = {kernel.name: position for position, kernel in enumerate(normal)}
    after: dict[str, int] = {}  # by tensor, the last visible kernel that it depends on
    before: dict[str, int] = {}  # by tensor, the first visible kernel that depends on it
    for kernel in kernels:
        latest = positions.get(kernel.name, max((after.get(name, -1) for name in _names(kernel.inputs)), default=-1))
        after |= dict.fromkeys(_names(kernel.outputs), latest)
    hidden_outputs = {name for kernel in kernels if kernel.name not in positions for name in _names(kernel.outputs)}
    placed = []
    for kernel in reversed(kernels):
        outputs = _names(kernel.outputs)
        end = positions.get(kernel.name, min((before.get(name, len(normal)) for name in outputs), default=len(normal)))
        before |= {name: min(end, before.get(name, end)) for name in _names(kernel.inputs)}
        hidden = (
            outputs and kernel.name not in positions and kernel.provider == provider and kernel.op not in _DIRECTIONS
        )
        between = [each for position, each in partitions.items() if hidden and after[outputs[0]] < position < end]
        outer_inputs = {
            (t.dtype, t.shape) for t in kernel.inputs if t and not t.constant and t.name not in hidden_outputs
        }
        matching = [each for each in between if outer_inputs <= {(t.dtype, t.shape) for t in each.inputs if t}]
        found = [each.name for each in matching or between]
        placed.append(with_possible_partitions(kernel, found))
    return placed[::-1]


def with_possible_partitions(kernel: Kernel, partitions: Sequence[str]) -> Kernel:
    """Records the partitions that the kernel may be in."""
    if len(partitions) == 1:
        return replace(kernel, partition=partitions[0])
    return replace(kernel, possible_partitions=tuple(partitions))


def with_boundary_copies(
    kernels: Sequence[Kernel], graph: Graph, provider: str, resident: Collection[str] = ()
) -> list[Kernel]:
    """Adds the copies of the model's inputs and outputs, which are part of a call but of no node.

    Those in `resident` stay on the device.
    """
    on_device = [kernel for kernel in kernels if kernel.provider == provider and kernel.op not in _DIRECTIONS]
    read = {t.name: t for k in on_device if k.op not in ("Shape", "Size") for t in k.inputs if t and not t.constant}
    written = {t.name: t for k in on_device if k.op not in ("Shape", "Size") for t in k.outputs if t}

    def copy(op: str, tensor: Tensor) -> Kernel:
        name = f"{tensor.name} {_DIRECTIONS[op]}"
        inputs, outputs = (tensor,), (replace(tensor, name=name),)
        return Kernel(name, op, provider, "host", (), inputs=inputs, outputs=outputs, added="copy")

    ins = [copy("MemcpyFromHost", read[name]) for name in graph.inputs if name in read and name not in resident]
    outs = [copy("MemcpyToHost", written[name]) for name in graph.outputs if name in written and name not in resident]
    return [*ins, *kernels, *outs]


def with_reasons(kernels: Sequence[Kernel], graph: Graph, provider: Provider) -> list[Kernel]:
    """Notes why each CPU kernel is not on the device, and why each copy is made."""
    on_cpu = [kernel for kernel in kernels if is_fallback_provider(kernel.provider)]
    neighbours = {name: kernel for kernel in on_cpu for name in _names((*kernel.inputs, *kernel.outputs))}

    def reason(kernel: Kernel) -> str | None:
        if is_fallback_provider(kernel.provider):
            return _why_on_cpu(kernel, graph, provider)
        if kernel.op not in _DIRECTIONS:
            return None
        host_side = _names(kernel.outputs if kernel.op == "MemcpyToHost" else kernel.inputs)
        if neighbour := next((neighbours[name] for name in host_side if name in neighbours), None):
            return f"Copies {_DIRECTIONS[kernel.op]}, because {neighbour.op} '{neighbour.name}' runs on the CPU."
        if {*graph.inputs, *graph.outputs} & {*_names(kernel.inputs), *_names(kernel.outputs)}:
            return f"Copies one of the model's own tensors {_DIRECTIONS[kernel.op]}; I/O binding would spare that."
        return f"Copies {_DIRECTIONS[kernel.op]}."

    return [replace(k, note=" ".join(filter(None, (reason(k), k.note))) or None) for k in kernels]


def _why_on_cpu(kernel: Kernel, graph: Graph, provider: Provider) -> str:
    tensors = [tensor for tensor in (*kernel.inputs, *kernel.outputs) if tensor]
    if tensors and all(t.size is not None and t.size <= SMALL_SIZE for t in tensors) and "int64" in _dtypes(tensors):
        return "Shape arithmetic, which ONNX Runtime keeps on the CPU by design."
    with suppress(onnx.defs.SchemaError, KeyError):
        version = onnx.defs.get_schema(kernel.op, graph.opsets[kernel.domain], kernel.domain).since_version
        if provider.max_opset and not kernel.domain and version > provider.max_opset:
            return f"{kernel.op} is at opset {version}, and {provider.title} has no kernels above {provider.max_opset}."
    unusual_types = sorted(map(str, _dtypes(tensors) - _COMMON_TYPES))
    types = f", perhaps for its {' and '.join(unusual_types)} operands" if unusual_types else ""
    return f"{provider.title} did not take this {kernel.op}{types}. The runtime gives no reason."


def _names(tensors: Sequence[Tensor | None]) -> list[str]:
    return [tensor.name for tensor in tensors if tensor and tensor.name]


def _dtypes(tensors: Sequence[Tensor]) -> set[str | None]:
    return {tensor.dtype for tensor in tensors}
