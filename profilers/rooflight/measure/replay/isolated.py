"""Replays each distinct op and shape alone on the device, the largest first, within a time budget."""

import json
import math
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from rooflight import limits
from rooflight.backends.context import ExecutionContext
from rooflight.errors import RooflightError
from rooflight.execution.failures import shorten_message
from rooflight.execution.worker import codec
from rooflight.execution.worker.replay import RESULTS, Copies, Replay, ReplayedOp, ReplayResult
from rooflight.execution.worker.target import HOST
from rooflight.execution.worker.task import Failure
from rooflight.execution.worker.values import Value
from rooflight.measure.replay.operands import capture, needs_real_values, type_of, value_for
from rooflight.models import subgraphs
from rooflight.models.prepared import PreparedModel
from rooflight.models.subgraphs import Subgraph
from rooflight.records.kernel import Kernel, Tensor
from rooflight.records.ops import VIEW_OPS

if TYPE_CHECKING:  # A plain profile imports this module, and must not pay for importing onnx-ir.
    from rooflight.models.extraction import SubgraphExtractor

_MAX_REPEATED_BYTES = 4 << 20  # an op with smaller operands is also timed as many copies in one graph
_FEW_COPIES = 16
_ROTATED_BYTES = 256 << 20  # a device's caches are not known; the largest hold about 100 MB
_MAX_COPIES = 64  # An op that still fits such a cache moves its bytes in about the time that a launch takes.
_LAUNCH_BOUND = "The host takes longer to launch it than the device takes to run it, so its time is an upper bound."
_GRACE_S = 60.0  # extra time after the budget, for the current op to finish


@dataclass(frozen=True)
class Listing:
    """The executed ops, and the graph that holds them."""

    kernels: list[Kernel]
    model: "SubgraphExtractor"
    runnable: "SubgraphExtractor"  # the same, unless `model` was changed after it ran


def replay(
    prepared: PreparedModel,
    context: ExecutionContext,
    listing: Listing,
    kernels: Sequence[Kernel],
    budget_s: float = limits.REPLAY_S,
) -> list[Kernel]:
    """Returns the kernels with their isolated times. One that could not be timed has the reason in its note."""
    by_signature: dict[str, list[Kernel]] = {}
    for kernel in kernels:
        by_signature.setdefault(signature(kernel), []).append(kernel)
    order = sorted(
        by_signature, key=lambda key: -sum(_operand_bytes(kernel) * kernel.calls for kernel in by_signature[key])
    )
    distinct = [by_signature[key][0] for key in order]
    results = dict(zip(order, _replay_each(prepared, context, listing, distinct, budget_s), strict=True))
    return [_with_time(kernel, results[signature(kernel)]) for kernel in kernels]


def signature(kernel: Kernel) -> str:
    """Returns a key that is equal for kernels that do the same work on other data."""

    def operand(tensor: Tensor | None) -> object:
        # Values count only where they change the work: integer shapes and axes, and Pow's exponent.
        values = tensor and (tensor.dtype in ("int32", "int64") or kernel.op == "Pow") and tensor.data
        return tensor and (tensor.dtype, tensor.shape, tensor.constant, values)

    return repr((kernel.domain, kernel.op, kernel.attributes, [*map(operand, (*kernel.inputs, *kernel.outputs))]))


def _operand_bytes(kernel: Kernel) -> int:
    return sum(tensor.nbytes or 0 for tensor in (*kernel.inputs, *kernel.outputs) if tensor)


def _with_time(kernel: Kernel, result: ReplayResult | str) -> Kernel:
    untimed = structs.replace(kernel, timing="isolated", samples_ms=(), tracer_ms=0, resolution_ms=0, start_ms=None)
    if isinstance(result, str):
        return structs.replace(untimed, note=f"Its time is unknown. {result}")
    samples_ms = tuple(sample * kernel.calls for sample in result.samples_ms)
    if result.launch_bound:  # A time under the resolution is shown as a bound, and gives no rates.
        resolution_ms = 1.001 * statistics.median(samples_ms)
        return structs.replace(untimed, samples_ms=samples_ms, resolution_ms=resolution_ms, note=_LAUNCH_BOUND)
    return structs.replace(untimed, samples_ms=samples_ms, resolution_ms=result.floor_ms * kernel.calls)


def _replay_each(
    prepared: PreparedModel, context: ExecutionContext, listing: Listing, kernels: list[Kernel], budget_s: float
) -> list[ReplayResult | str]:
    """Returns each kernel's result, or the reason why it has none."""
    names = {
        t.name: None
        for k in kernels
        for t in _fed_inputs(k)
        if t.data is None and needs_real_values(k, t) and not _is_copy(k)
    }
    captured: dict[str, Value] = {}
    with suppress(RooflightError):  # An op that lacks a captured value reports that itself.
        captured = capture(prepared, context, listing.runnable, names)
    folder = context.new_folder()
    ops: list[ReplayedOp | str] = []
    for index, kernel in enumerate(kernels):
        context.control.report("Extracting each op", index / len(kernels))
        try:
            small = sum(t.nbytes or 0 for t in (*_fed_inputs(kernel), *kernel.outputs) if t) <= _MAX_REPEATED_BYTES
            subgraph = kernel_subgraph(listing.model, kernel, captured)
            ops.append(_save(context, subgraph, folder, str(index), small, _rotated_bytes(context, kernel)))
        except RooflightError as error:
            ops.append(str(error))
    trivial = _save(context, subgraphs.trivial(), folder, "trivial", small=True)
    timed = _run_workers(context, trivial, [op for op in ops if isinstance(op, ReplayedOp)], budget_s)
    return [op if isinstance(op, str) else next(timed) for op in ops]


def kernel_subgraph(model: "SubgraphExtractor", kernel: Kernel, captured: dict[str, Value]) -> Subgraph:
    """Returns a model that holds only this kernel, with values to run it on."""
    if not kernel.operands_complete:
        raise RooflightError("kernel-not-in-graph", "It is not in the graph that the runtime wrote out.")
    if _is_copy(kernel):
        return subgraphs.unary_op(kernel.op, *type_of(_fed_inputs(kernel)[0]), on_host=kernel.op == "MemcpyToHost")
    feeds = {tensor.name: value_for(kernel, tensor, captured) for tensor in _fed_inputs(kernel)}
    outputs = [tensor.name for tensor in kernel.outputs if tensor]
    subgraph = subgraphs.with_constant_shape_inputs(model.extract_subgraph(outputs, feeds))
    if kernel.op in VIEW_OPS:  # As a graph's output, a view would need memory of its own, and be timed as a copy.
        return subgraphs.with_shape_output(subgraph)
    return replace(subgraph, on_host=(outputs[0],)) if kernel.op == "Shape" else subgraph


def _fed_inputs(kernel: Kernel) -> list[Tensor]:
    """Returns the operands that become the subgraph's inputs. Weights stay constants, except for a copy's."""
    return [tensor for tensor in kernel.inputs if tensor and (not tensor.constant or _is_copy(kernel))]


def _is_copy(kernel: Kernel) -> bool:
    return kernel.op in ("MemcpyFromHost", "MemcpyToHost")


def _rotated_bytes(context: ExecutionContext, kernel: Kernel) -> int:
    """Returns the bytes that a replay would keep in a device's cache, while a verdict takes them to be in its DRAM."""
    moves_data = kernel.op not in VIEW_OPS and kernel.op not in ("Shape", "Size") and not _is_copy(kernel)
    return _operand_bytes(kernel) if moves_data and context.target.memory != HOST else 0


def _save(
    context: ExecutionContext, subgraph: Subgraph, folder: Path, name: str, small: bool, rotated_bytes: int = 0
) -> ReplayedOp:
    def copies(count: int, own_inputs: bool, own_weights: bool) -> Copies:
        repeated = subgraphs.repeated(subgraph, count, own_inputs, own_weights)
        return Copies(count, repeated.save(folder, f"{name}-{count}-{'rotating' if own_weights else 'copies'}"))

    few = copies(_FEW_COPIES, context.provider.compiles(context.target), False) if small else None
    count = min(math.ceil(_ROTATED_BYTES / rotated_bytes), _MAX_COPIES) if rotated_bytes else 1
    rotating = copies(count, True, True) if count > 1 else None
    return ReplayedOp(subgraph.save(folder, name), few, rotating, rotated_bytes)


def _run_workers(
    context: ExecutionContext, trivial: ReplayedOp, ops: list[ReplayedOp], budget_s: float
) -> Iterator[ReplayResult | str]:
    """Yields one result for each op. If an op crashes the worker, a new worker continues with the next op."""
    assert trivial.few
    target = context.unoptimized_target().with_entries(context.provider.no_fallback_entries)
    launches_each_op = target.memory != HOST and not context.provider.compiles(target)
    done, deadline = 0, time.monotonic() + budget_s
    why_untimed = f"The {budget_s:g} s for replays went to larger ops."
    while done < len(ops) and (left_s := deadline - time.monotonic()) > 0:
        executor, crash = replace(context.executor, timeout_s=left_s + _GRACE_S, deadline=math.inf), ""
        request = Replay(target, trivial.single, trivial.few, ops, done, left_s, launches_each_op)
        with executor.start(request, target) as task:
            try:
                task.wait()
            except RooflightError as error:
                crash = str(error)
        if not (task.folder / RESULTS).exists():
            why_untimed = f"Not even a trivial op could be replayed. {crash}"
            break
        results = _read_results(task.folder / RESULTS)
        if crash and done + len(results) < len(ops):
            results.append(crash)
        done += len(results)
        yield from results
    yield from [why_untimed] * (len(ops) - done)


def _read_results(path: Path) -> list[ReplayResult | str]:
    results = [codec.convert(json.loads(line), ReplayResult) for line in path.read_bytes().split(b"\n")[:-1]]
    return [_explain(result.failure) if result.failure else result for result in results]


def _explain(failure: Failure) -> str:
    if "fallback to CPU EP has been explicitly disabled" in failure.message:
        return "The provider takes it only with its neighbours, and alone leaves it to the CPU."
    return f"Alone, it fails: {shorten_message(failure.message)}"
