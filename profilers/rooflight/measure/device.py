"""Observes a workload on an ONNX Runtime provider that queues its work or compiles it whole.

Latency comes from a normal session. A second session lists the ops with their shapes, and each op that has no device
timestamps is then replayed alone.
"""

import copy
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from rooflight import limits
from rooflight.backends.context import Workload
from rooflight.backends.observation import Observation
from rooflight.backends.onnxruntime import profile as ort
from rooflight.backends.registry import our_name
from rooflight.errors import RooflightError
from rooflight.execution.worker.job import Json
from rooflight.execution.worker.target import CPU, HOST, RECORD_ASSIGNMENT
from rooflight.measure.replay import opaque, placement
from rooflight.measure.replay.isolated import Listing, replay
from rooflight.measure.replay.operands import on_cpu, unfused
from rooflight.models.describe import describe
from rooflight.models.skeleton import read_skeleton
from rooflight.models.subgraphs import SubgraphExtractor
from rooflight.records.kernel import OPENVINO_DOMAIN, Kernel, Timing

_CONTROL = ("If", "Loop", "Scan")  # their own time is the host's; their bodies' ops are listed too


def observe(work: Workload) -> Observation:
    recorded = work.target.with_entries({RECORD_ASSIGNMENT: "1"})
    normal, result = ort.traced(replace(work, target=recorded), _placement, executed=None)
    partitions = [structs.replace(k, timing="partition") for k in normal.kernels if _is_compiled(work, k)]
    try:
        listing = _inside(work, partitions, normal.kernels, result) if partitions else list_ops(work, normal.kernels)
    except RooflightError as error:
        compiled = {partition.name: partition for partition in partitions}
        kernels = [compiled.get(kernel.name, kernel) for kernel in normal.kernels]
        warning = f"The ops could not be listed one by one, so none was replayed. {error}"
        return replace(normal, kernels=tuple(kernels), warnings=(*normal.warnings, warning))
    kernels = listing.kernels
    if work.target.memory != HOST and not work.target.resident:
        kernels = placement.with_boundary_copies(kernels, work.model.graph, work.provider.name)
    untimed = [kernel for kernel in kernels if kernel.timing == "host" and kernel.op not in _CONTROL]
    budget_s = min(limits.REPLAY_S, work.runner.timeout_s)
    replayed = {kernel.name: kernel for kernel in replay(work, listing, untimed, budget_s)}
    kernels = placement.with_reasons([replayed.get(k.name, k) for k in kernels], work.model.graph, work.provider)
    warnings = _warnings(work, kernels, list(replayed.values()))
    return replace(normal, kernels=(*kernels, *partitions), warnings=(*normal.warnings, *warnings))


def list_ops(work: Workload, normal: Sequence[Kernel] = ()) -> Listing:
    """From a session that is kept from fusing, and writes out its graph."""
    listing = _listing(replace(work, target=unfused(work)))
    return replace(listing, kernels=placement.in_partitions(listing.kernels, normal, work.provider.name))


def _listing(work: Workload) -> Listing:
    listing = replace(work, runner=replace(work.runner, control=work.runner.control.within("Listing the ops")))
    seen, result = ort.traced(listing, _placement, executed="whole", timed=False)
    path = Path(result["executed"])
    model = SubgraphExtractor(read_skeleton(path), path.parent)
    return Listing(list(seen.kernels), model, model)


def _inside(work: Workload, partitions: list[Kernel], normal: Sequence[Kernel], result: Json) -> Listing:
    """ONNX Runtime hands a provider the graph after its basic optimisations, and says which nodes it took."""
    handed_over = _listing(
        replace(work, target=on_cpu(work.target, "none" if work.spec.optimization == "none" else "basic"))
    )
    # Partitions are numbered in the order in which they were taken.
    names = sorted((each.name for each in partitions), key=lambda name: list(map(int, re.findall(r"\d+", name))))
    taken = [nodes for provider, nodes in result["assignment"] if provider != CPU]
    owners = {node: name for name, nodes in zip(names, taken, strict=False) for node in nodes}
    left = {node for provider, nodes in result["assignment"] if provider == CPU for node in nodes}
    left |= {kernel.name for kernel in normal if kernel.provider == "cpu"}
    proto = copy.deepcopy(handed_over.model.proto)
    kernels = [
        kernel
        if kernel.name in left
        else structs.replace(
            kernel,
            provider=work.provider.name,
            timing="host",
            samples_ms=(),
            partition=owners.get(kernel.name, " or ".join(names)),
        )
        for kernel in opaque.without_cpu_casts(proto, handed_over.kernels)
    ]
    kernels = opaque.as_quantised_units(kernels, work.model.graph.outputs)
    if layers := [kernel for kernel in normal if kernel.domain == OPENVINO_DOMAIN]:
        kernels = opaque.timed_by_layers(kernels, layers, describe(proto))
    return Listing(kernels, SubgraphExtractor(proto, handed_over.model.folder), handed_over.model)


def _placement(ort_name: str) -> tuple[str, Timing]:
    return our_name(ort_name), "kernel" if ort_name == CPU else "host"


def _is_compiled(work: Workload, kernel: Kernel) -> bool:
    """ONNX Runtime names a compiled partition after its provider."""
    return kernel.name.startswith(f"{work.target.name}_")


def _warnings(work: Workload, kernels: Sequence[Kernel], replayed: Sequence[Kernel]) -> Iterator[str]:
    if unknown := [kernel for kernel in replayed if not kernel.samples_ms]:
        first = f"{unknown[0].op} '{unknown[0].name}'. {unknown[0].note}"
        yield f"{len(unknown)} of {len(replayed)} ops could not be replayed. The first is {first}"
    graph = work.model.graph
    is_open = any(not isinstance(dim, int) for name in graph.inputs for dim in graph.value(name).shape or ())
    if work.provider.unfused and is_open and not any(kernel.partition for kernel in kernels):
        yield (
            f"{work.provider.title} fused nothing, as the model has open dimensions. `rooflight fix --only fix-dims` "
            "fixes them, and measures the gain."
        )
    if replayed and work.target.memory == HOST and not work.target.on_cpu:
        yield (
            f"Rooflight cannot keep data in the memory of {work.provider.title}. If it has its own, replayed times and "
            "ceilings include the copies there and back."
        )
