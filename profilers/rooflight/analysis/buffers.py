"""Assigns each operand a buffer, with its lifetime. A view shares its input's buffer."""

from collections.abc import Sequence
from dataclasses import dataclass

from rooflight.analysis.costs.cost import Cost
from rooflight.records.kernel import Kernel, Tensor


@dataclass(eq=False, slots=True)
class Buffer:
    nbytes: int | None
    constant: bool
    born: int | None  # the step that writes it; None for weights and the model's inputs, which outlive an inference
    last: int  # the last step that needs it
    returned: bool = False  # it is one of the model's outputs, so it is not recycled


def assign_buffers(
    kernels: Sequence[Kernel], costs: Sequence[Cost], outputs: frozenset[str]
) -> list[tuple[Buffer | None, ...]]:
    """Returns, for each kernel, the buffers of its inputs and then of its outputs. An unnamed operand has none."""
    by_name: dict[str, Buffer] = {}

    def use(tensor: Tensor | None, step: int, written: bool, shared: Buffer | None = None) -> Buffer | None:
        if tensor is None or not tensor.name:
            return None
        if tensor.name not in by_name:
            by_name[tensor.name] = shared or Buffer(tensor.nbytes, tensor.constant, step if written else None, step)
        buffer = by_name[tensor.name]
        buffer.returned |= tensor.name in outputs
        buffer.last = len(kernels) - 1 if buffer.returned else step
        return buffer

    operands = []
    for step, (kernel, cost) in enumerate(zip(kernels, costs, strict=True)):
        reads = [use(tensor, step, False) for tensor in kernel.inputs]
        shared = {output: reads[source] for output, source in cost.aliases if source < len(reads)}
        operands.append((*reads, *(use(t, step, True, shared.get(i)) for i, t in enumerate(kernel.outputs))))
    return operands
