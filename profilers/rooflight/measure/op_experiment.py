"""Times ops alone, to settle whether moving fewer bytes would make them faster."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from rooflight.backends.context import ExecutionContext
from rooflight.errors import RooflightError
from rooflight.execution.failures import explain
from rooflight.execution.worker.op_experiment import OpModels, OpTimes, TimeOps, Times
from rooflight.execution.worker.target import Target
from rooflight.measure.ceilings import probes
from rooflight.measure.ceilings.memory import cache_capacities
from rooflight.models import subgraphs
from rooflight.models.slicing import input_bytes, sliced
from rooflight.models.subgraphs import Subgraph
from rooflight.records.experiment import OpExperiment, Timings

_DEVICE_SWEEP_BYTES = 256 << 20  # a device's caches are not known; the largest hold about 100 MB
_CPU_SWEEP_FACTOR = 3  # times all the caches together


@dataclass(frozen=True)
class Op:
    """One call of a kernel, as a model of its own."""

    model: Subgraph
    read_bytes: int
    written_bytes: int
    unfused: Subgraph | None = None
    try_one_thread: bool = False


@dataclass(frozen=True)
class Effort:
    seconds: float  # for each warm timing
    cold_calls: int
    budget_s: float


def time_ops(
    context: ExecutionContext, ops: Sequence[Op], effort: Effort
) -> tuple[list[OpExperiment | RooflightError], bool]:
    """Gives a result for each op that the budget reached, in order, and whether the machine was busy."""
    # A compiler is left to optimise, so that it makes the same kernel of the op's nodes as it did in the model.
    target = context.unoptimized_target().with_entries(context.provider.no_fallback_entries)
    one_thread = replace(
        target, threads=1, options=context.provider.configure(structs.replace(context.spec, threads=1)).options
    )
    folder, capacities = context.new_folder(), cache_capacities(target)
    slices = [_near_slice(op, capacities) for op in ops]
    models = [
        OpModels(
            op=op.model.save(folder, f"op{index}"),
            stream=_as_subgraph(_stream_like(op, target)).save(folder, f"stream{index}"),
            near=near.save(folder, f"near{index}") if near else None,
            unfused=op.unfused.save(folder, f"unfused{index}") if op.unfused else None,
            try_one_thread=op.try_one_thread,
        )
        for index, (op, near) in enumerate(zip(ops, slices, strict=True))
    ]
    sweep_bytes = _CPU_SWEEP_FACTOR * sum(capacities.values()) or _DEVICE_SWEEP_BYTES
    evictor = _as_subgraph(probes.copy(sweep_bytes)).save(folder, "evictor")
    trivial = subgraphs.trivial().save(folder, "trivial")
    task = TimeOps(target, one_thread, models, trivial, evictor, effort.seconds, effort.cold_calls, effort.budget_s)
    reply = context.executor.with_default_limits().run(task, target)
    call, times = reply.result
    results = [_as_experiment(op, near, each, call, target) for op, near, each in zip(ops, slices, times, strict=False)]
    return results, reply.machine_was_busy


def _stream_like(op: Op, target: Target) -> probes.Probe:
    """Chooses the streaming kernel whose mix of reads and writes is nearest to the op's."""
    nbytes = op.read_bytes + op.written_bytes
    written_share = op.written_bytes / nbytes
    if written_share > 5 / 12:  # half way between an Add's third and a copy's half
        return probes.copy(nbytes)
    return probes.read(nbytes) if written_share < 1 / 6 and target.on_cpu else probes.add(nbytes)


def _near_slice(op: Op, capacities: dict[str, int]) -> Subgraph | None:
    """Gives a slice of the op that fits half of L2, if it is much larger than that and mostly moves activations."""
    nbytes = op.read_bytes + op.written_bytes
    if "L2" not in capacities or nbytes < 2 * capacities["L2"] or 2 * input_bytes(op.model) < op.read_bytes:
        return None
    return sliced(op.model, capacities["L2"] / 2 / nbytes)


def _as_experiment(
    op: Op, near: Subgraph | None, times: OpTimes, call: Times, target: Target
) -> OpExperiment | RooflightError:
    if not times.op or not times.stream:
        assert times.failure
        return explain("timing an op alone", times.failure)
    stream = _stream_like(op, target)
    # The streaming kernel's shape is rounded, so its time is taken by the byte.
    scale = (op.read_bytes + op.written_bytes) / (stream.read_bytes + stream.written_bytes)

    def timings(op_ms: float, stream_ms: float, call_ms: float) -> Timings:
        return Timings(op_ms - call_ms, (stream_ms - call_ms) * scale, call_ms)

    near_ms = None
    if near and times.near_ms and times.near_ms > 2 * call.warm_ms:
        whole_bytes, near_bytes = input_bytes(op.model) + op.written_bytes, input_bytes(near) + times.near_output_bytes
        near_ms = (times.near_ms - call.warm_ms) * whole_bytes / near_bytes
    return OpExperiment(
        warm=timings(times.op.warm_ms, times.stream.warm_ms, call.warm_ms),
        cold=timings(times.op.cold_ms, times.stream.cold_ms, call.cold_ms),
        near_ms=near_ms,
        one_thread_ms=times.one_thread_ms and times.one_thread_ms - call.warm_ms,
        unfused_ms=times.unfused_ms and times.unfused_ms - call.warm_ms,
    )


def _as_subgraph(probe: probes.Probe) -> Subgraph:
    return Subgraph(probe.model, Path(), {})
