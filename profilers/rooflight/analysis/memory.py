"""How much activation memory is live as an inference goes on."""

import itertools
from dataclasses import dataclass

from rooflight.analysis.buffers import Buffer, assign_buffers
from rooflight.analysis.results import Analysis, KernelResult
from rooflight.records.kernel import Tensor


@dataclass(frozen=True)
class LiveTensor:
    tensor: Tensor  # It is the first to use its buffer. Views of it are not listed.
    nbytes: int
    writer: KernelResult | None  # It is None for an input of the model.
    steps: range  # These are the kernels during which it is live.


@dataclass(frozen=True)
class Peak:
    kernel: KernelResult
    nbytes: int
    tensors: tuple[LiveTensor, ...]  # The largest come first.


def live_activations(analysis: Analysis) -> list[int]:
    """Bytes live while each of `analysis.kernels` runs; empty if the trace does not name its tensors.

    It is the least that this order of execution needs: the inputs, and each result from when it is written until
    its last use. Weights, a kernel's scratch memory and tensors of unknown size are left out.
    """
    return _bytes_by_step(_live_tensors(analysis), len(analysis.kernels))


def find_peak(analysis: Analysis) -> Peak | None:
    """Finds the first kernel during which the most bytes are live, and the tensors that hold them."""
    tensors = _live_tensors(analysis)
    if not (by_step := _bytes_by_step(tensors, len(analysis.kernels))):
        return None
    step = by_step.index(max(by_step))
    live = sorted((each for each in tensors if step in each.steps), key=lambda each: -each.nbytes)
    return Peak(analysis.kernels[step], by_step[step], tuple(live))


def measured_in_use(analysis: Analysis) -> dict[int, int]:
    """Gives the bytes in use in the runtime's arena as each kernel ends, by the kernel's index."""
    arena = analysis.run.memory.arena
    by_name = arena.in_use_bytes if arena else {}
    return {result.index: by_name[result.kernel.name] for result in analysis.kernels if result.kernel.name in by_name}


def _live_tensors(analysis: Analysis) -> list[LiveTensor]:
    results = analysis.kernels
    outputs = frozenset(analysis.run.graph.outputs)
    operands = assign_buffers([each.kernel for each in results], [each.cost for each in results], outputs)
    found: dict[Buffer, LiveTensor] = {}
    for result, buffers in zip(results, operands, strict=True):
        for tensor, buffer in zip((*result.kernel.inputs, *result.kernel.outputs), buffers, strict=True):
            if tensor and buffer and buffer.nbytes and not buffer.constant and buffer not in found:
                if buffer.born is None:
                    found[buffer] = LiveTensor(tensor, buffer.nbytes, None, range(len(results)))
                else:
                    found[buffer] = LiveTensor(tensor, buffer.nbytes, result, range(buffer.born, buffer.last + 1))
    return list(found.values())


def _bytes_by_step(tensors: list[LiveTensor], steps: int) -> list[int]:
    changes = [0] * (steps + 1)
    for live in tensors:
        changes[live.steps.start] += live.nbytes
        changes[live.steps.stop] -= live.nbytes
    return list(itertools.accumulate(changes[:-1])) if tensors else []
