"""Replays each distinct op and shape alone on the device, the heaviest first, within a time budget."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import onnx
from msgspec import structs

from rooflight import limits
from rooflight.analysis.costs.rules import cost_of
from rooflight.backends.context import Workload
from rooflight.errors import RooflightError
from rooflight.execution.failures import tidy
from rooflight.execution.worker.job import Json
from rooflight.execution.worker.replay import RESULTS
from rooflight.execution.worker.values import Value
from rooflight.measure.replay.operands import capture, isolating, steers, type_of, value_for
from rooflight.models import subgraphs
from rooflight.models.subgraphs import Subgraph, SubgraphExtractor
from rooflight.records.kernel import Kernel, Tensor
from rooflight.records.ops import VIEW_OPS

_COPIES, _MOST_COPIED_BYTES = 16, 4 << 20  # a small op is also written so many times into one graph
_FLOPS_PER_BYTE = 16  # roughly where any device's roofs meet; it only orders the work
_GRACE_S = 60.0  # past the budget, for the op that is under way


@dataclass(frozen=True)
class Listing:
    """The executed ops, and the graph that holds them."""

    kernels: list[Kernel]
    model: SubgraphExtractor
    runnable: SubgraphExtractor  # the same, unless `model` was changed after it ran


def replay(
    work: Workload, listing: Listing, kernels: Sequence[Kernel], budget_s: float = limits.REPLAY_S
) -> list[Kernel]:
    """The same kernels, with isolated times, or with none and the reason."""
    alike: dict[str, list[Kernel]] = {}
    for kernel in kernels:
        alike.setdefault(signature(kernel), []).append(kernel)
    order = sorted(alike, key=lambda key: -_weight(alike[key]))
    results = dict(zip(order, _results(work, listing, [alike[key][0] for key in order], budget_s), strict=True))
    return [_timed(kernel, results[signature(kernel)]) for kernel in kernels]


def signature(kernel: Kernel) -> str:
    """Equal for kernels that do the same work on other data."""

    def operand(tensor: Tensor | None) -> object:
        # A scale or an exponent is data too, but Pow(x, 2) is not Pow(x, 2.5).
        steering = tensor and (tensor.dtype in ("int32", "int64") or kernel.op == "Pow") and tensor.data
        return tensor and (tensor.dtype, tensor.shape, tensor.constant, steering)

    return repr((kernel.domain, kernel.op, kernel.attributes, [*map(operand, (*kernel.inputs, *kernel.outputs))]))


def _weight(alike: list[Kernel]) -> float:
    cost = cost_of(alike[0])
    nbytes = sum(tensor.nbytes or 0 for tensor in (*alike[0].inputs, *alike[0].outputs) if tensor)
    one_call = (nbytes if cost.bytes is None else cost.bytes) + (cost.flops or 0) / _FLOPS_PER_BYTE
    return one_call * sum(kernel.calls for kernel in alike)


def _timed(kernel: Kernel, result: Json) -> Kernel:
    blank = structs.replace(kernel, timing="isolated", samples_ms=(), tracer_ms=0, resolution_ms=0, start_ms=None)
    if "error" in result:
        return structs.replace(blank, note=f"Its time is unknown. {result['error']}")
    samples_ms = tuple(sample * kernel.calls for sample in result["samples_ms"])
    return structs.replace(blank, samples_ms=samples_ms, resolution_ms=result["floor_ms"] * kernel.calls)


def _results(work: Workload, listing: Listing, kernels: list[Kernel], budget_s: float) -> list[Json]:
    names = {t.name: None for k in kernels for t in _fed(k) if t.data is None and steers(k, t) and not _is_copy(k)}
    captured: dict[str, Value] = {}
    with suppress(RooflightError):  # each op that needed a value says so
        captured = capture(work, listing.runnable, names)
    folder = work.runner.folder()
    plans: list[Json] = []
    for index, kernel in enumerate(kernels):
        work.runner.control.report("Cutting out each op", index / len(kernels))
        try:
            small = sum(t.nbytes or 0 for t in (*_fed(kernel), *kernel.outputs) if t) <= _MOST_COPIED_BYTES
            plans.append(_save(work, kernel_subgraph(listing.model, kernel, captured), folder, str(index), small))
        except RooflightError as error:
            plans.append({"error": str(error)})
    floor = _save(work, subgraphs.trivial(), folder, "floor", True)
    timed = _run(work, floor, [plan for plan in plans if "error" not in plan], budget_s)
    return [plan if "error" in plan else next(timed) for plan in plans]


def kernel_subgraph(model: SubgraphExtractor, kernel: Kernel, captured: dict[str, Value]) -> Subgraph:
    if not kernel.operands_complete:
        raise RooflightError("It is not in the graph that the runtime wrote out.")
    if _is_copy(kernel):
        return subgraphs.single(kernel.op, *type_of(_fed(kernel)[0]), on_host=kernel.op == "MemcpyToHost")
    feeds = {tensor.name: value_for(kernel, tensor, captured) for tensor in _fed(kernel)}
    subgraph = subgraphs.with_fixed_steering(model.cut([tensor.name for tensor in kernel.outputs if tensor], feeds))
    graph = subgraph.proto.graph
    if kernel.op in VIEW_OPS:  # as a graph's output it would need memory of its own, and be timed as a copy
        graph.node.append(onnx.helper.make_node("Shape", [graph.output[0].name], [f"{graph.output[0].name}.shape"]))
        graph.output[0].name = graph.node[-1].output[0]
    return replace(subgraph, on_host=(graph.output[0].name,)) if graph.node[-1].op_type == "Shape" else subgraph


def _fed(kernel: Kernel) -> list[Tensor]:
    return [tensor for tensor in kernel.inputs if tensor and not (tensor.constant and not _is_copy(kernel))]


def _is_copy(kernel: Kernel) -> bool:
    return kernel.op in ("MemcpyFromHost", "MemcpyToHost")


def _save(work: Workload, subgraph: Subgraph, folder: Path, name: str, small: bool) -> Json:
    plan: Json = {"once": subgraph.save(folder, name)}
    if small:
        many = subgraphs.repeated(subgraph, _COPIES, own_inputs=work.provider.compiles(work.target))
        plan |= {"many": many.save(folder, f"{name}-many"), "copies": _COPIES}
    return plan


def _run(work: Workload, floor: Json, plans: list[Json], budget_s: float) -> Iterator[Json]:
    """One result for each plan. When an op takes the worker down, a new one goes on with the next."""
    target = isolating(work).without_fallback()
    done, deadline = 0, time.monotonic() + budget_s
    unreached = f"The {budget_s:g} s for replays went to heavier ops."
    while done < len(plans) and (left_s := deadline - time.monotonic()) > 0:
        request = {"target": asdict(target), "floor": floor, "plans": plans, "first": done, "seconds": left_s}
        runner, failure = replace(work.runner, timeout_s=left_s + _GRACE_S), None
        with runner.start("rooflight.execution.worker.replay:replay", request, target) as worker:
            try:
                worker.wait()
            except RooflightError as error:
                failure = {"error": str(error)}
        if (results := _read(worker.folder / RESULTS)) is None:  # it failed before any op of the model's
            unreached = f"Not even a trivial op could be replayed. {(failure or {}).get('error', '')}"
            break
        results += [failure] if failure and done + len(results) < len(plans) else []
        done += len(results)
        yield from results
    yield from [{"error": unreached}] * (len(plans) - done)


def _read(path: Path) -> list[Json] | None:
    with suppress(OSError):
        results = [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]
        return [{"error": _why(r["error"])} if "error" in r else r for r in results]
    return None


def _why(said: str) -> str:
    if "fallback to CPU EP has been explicitly disabled" in said:
        return "The provider takes it only with its neighbours, and alone leaves it to the CPU."
    return f"Alone, it fails: {tidy(said)}"
