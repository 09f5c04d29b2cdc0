"""How much activation memory is live as an inference goes on."""

import itertools

from rooflight.analysis.buffers import assign_buffers
from rooflight.analysis.results import Analysis


def live_activations(analysis: Analysis) -> list[int]:
    """Bytes live while each of `analysis.kernels` runs; empty if the trace does not name its tensors.

    It is the least that this order of execution needs: the inputs, and each result from when it is written until
    its last use. Weights, a kernel's scratch memory and tensors of unknown size are left out.
    """
    results = analysis.kernels
    outputs = frozenset(analysis.run.graph.outputs)
    operands = assign_buffers([each.kernel for each in results], [each.cost for each in results], outputs)
    changes = [0] * (len(results) + 1)
    for buffer in set(itertools.chain.from_iterable(operands)):
        if buffer and buffer.nbytes and not buffer.constant:
            first, last = (0, len(results) - 1) if buffer.born is None else (buffer.born, buffer.last)
            changes[first] += buffer.nbytes
            changes[last + 1] -= buffer.nbytes
    return list(itertools.accumulate(changes[:-1])) if any(changes) else []
