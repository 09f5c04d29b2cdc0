"""Keeps what one profile learned of a model and its configuration, so that a repeat need not learn it again.

No latency or kernel time is kept: every profile makes all of its timed and traced runs.
"""

import hashlib
import json
import platform
import zipfile
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from rooflight.backends.context import ExecutionContext
from rooflight.backends.onnxruntime.trace.kernels import TracerOverhead
from rooflight.errors import RooflightError
from rooflight.execution import machine
from rooflight.execution.worker.memory_use import FirstRun
from rooflight.models.prepared import PreparedModel
from rooflight.records.graph import Graph
from rooflight.records.kernel import Kernel
from rooflight.store import cache

KIND = "profiles"
_VERSION = 1  # Raise it when a field changes its meaning, or `describe` what it reads from a graph.
# Up to this share of the kernel time, a tracer's cost that has drifted by a third moves their sum by 2% at most.
_MAX_TRACER_SHARE = 0.06


class PlainMemory(msgspec.Struct):
    """The memory of a session that neither traces nor writes out its graph."""

    first_run: FirstRun
    peak_bytes: int


class Remembered(msgspec.Struct):
    """What is known from earlier profiles. The defaults say that nothing is."""

    runtime: str = ""  # with its version
    kernel_digest: str = ""  # of the kernels that ran when the executed graph was written
    executed: Graph | None = None
    kernels_vary: bool = False  # Two loads ran different kernels, so each profile must write its own graph.
    tracer: TracerOverhead | None = None
    memory: PlainMemory | None = None


def load(prepared: PreparedModel, context: ExecutionContext) -> Remembered:
    return cache.load(KIND, _key(prepared, context), Remembered) or Remembered()


def save(prepared: PreparedModel, context: ExecutionContext, remembered: Remembered) -> None:
    with suppress(RooflightError):  # On a full disk, the next profile only takes longer.
        cache.save(KIND, _key(prepared, context), remembered)


def without_stale(known: Remembered, runtime: str, kernels: Sequence[Kernel]) -> Remembered | None:
    """Gives what still holds, if a profile on this runtime, with these kernels, shows that something does not."""
    if known.runtime and known.runtime != runtime:
        return Remembered()
    if known.executed and known.kernel_digest != kernel_digest(kernels):
        return msgspec.structs.replace(known, executed=None, kernels_vary=True)
    return None


def kernel_digest(kernels: Sequence[Kernel]) -> str:
    return hashlib.sha256(json.dumps([(kernel.name, kernel.op) for kernel in kernels]).encode()).hexdigest()


def tracer_cost_is_small(kernels: Sequence[Kernel]) -> bool:
    """Tells whether the tracer's cost is so small beside the kernels' own time that its drift cannot matter."""
    tracer_ms = sum(abs(kernel.tracer_ms) for kernel in kernels)
    own_ms = sum(min(kernel.samples_ms) - kernel.tracer_ms for kernel in kernels if kernel.samples_ms)
    return 0 < tracer_ms <= _MAX_TRACER_SHARE * own_ms


def _key(prepared: PreparedModel, context: ExecutionContext) -> str:
    model = [prepared.model.stamp, context.spec.dtype, prepared.conversion.path]
    with zipfile.ZipFile(prepared.feeds) as feeds:  # Its directory has a checksum of each input, which costs nothing.
        inputs: list[object] = [[member.CRC for member in feeds.infolist()], prepared.shared_buffers]
    if context.spec.interval_ms:  # Cold kernels make the tracer's cost look small, which it may not be back to back.
        inputs.append(context.spec.interval_ms)
    return json.dumps([_VERSION, model, inputs, repr(context.target), platform.node(), repr(machine.environment())])
