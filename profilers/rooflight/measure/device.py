"""Profiles a model on an ONNX Runtime provider that queues its work or compiles it whole.

Latency comes from a normal session. A second session lists the ops with their shapes, and each op that has no device
timestamps is then replayed alone.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import structs

from rooflight import limits
from rooflight.backends.context import ExecutionContext
from rooflight.backends.observation import Observation
from rooflight.backends.onnxruntime.names import RECORD_ASSIGNMENT
from rooflight.backends.onnxruntime.profile import trace_model
from rooflight.backends.registry import is_fallback_provider, provider_name_for
from rooflight.backends.static_dims import static_dims_warnings, with_static_dims
from rooflight.errors import RooflightError
from rooflight.execution.worker.target import HOST
from rooflight.measure.replay import partitions, placement
from rooflight.measure.replay.isolated import Listing, replay
from rooflight.models.extraction import SubgraphExtractor
from rooflight.models.passes.remove_inserted_casts import RemoveInsertedCastsPass
from rooflight.models.prepared import PreparedModel
from rooflight.models.skeleton import read_skeleton
from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.kernel import OPENVINO_DOMAIN, Kernel

_CONTROL_FLOW = ("If", "Loop", "Scan")  # their own time is the host's; their bodies' ops are listed too


def observe_by_replay(prepared: PreparedModel, context: ExecutionContext, keep_outputs: bool) -> Observation:
    graph, provider = prepared.model.graph, context.provider
    sized = with_static_dims(prepared, context)
    recording = sized.on(sized.target.with_entries({RECORD_ASSIGNMENT: "1"}))
    normal, result = trace_model(prepared, recording, executed=None, keep_outputs=keep_outputs)
    normal = replace(normal, warnings=(*normal.warnings, *static_dims_warnings(sized)))
    # ONNX Runtime names a compiled partition after its provider.
    compiled = {
        kernel.name: structs.replace(kernel, timing="partition")
        for kernel in normal.kernels
        if kernel.name.startswith(f"{context.target.name}_")
    }
    try:
        if compiled:
            listing = _list_partitions(prepared, sized, list(compiled), normal.kernels, result.assignment)
        else:
            listing = list_ops(prepared, sized, normal.kernels)
    except RooflightError as error:
        kernels = [compiled.get(kernel.name, kernel) for kernel in normal.kernels]
        template = "The ops could not be listed one by one, so none was replayed. {cause}"
        warning = diagnostic("ops-not-listed", template, cause=error)
        return replace(normal, kernels=tuple(kernels), warnings=(*normal.warnings, warning))
    kernels = listing.kernels
    if context.target.memory != HOST and not context.target.resident:
        # With a shared cache, the other inputs are bound too, and so copied only once.
        resident = {*graph.inputs, *prepared.shared_buffers.values()} if prepared.shared_buffers else ()
        kernels = placement.with_boundary_copies(kernels, graph, provider.name, resident)
    untimed = [kernel for kernel in kernels if kernel.timing == "host" and kernel.op not in _CONTROL_FLOW]
    budget_s = min(limits.REPLAY_S, context.executor.seconds_left)
    replayed = {kernel.name: kernel for kernel in replay(prepared, context, listing, untimed, budget_s)}
    kernels = placement.with_reasons([replayed.get(kernel.name, kernel) for kernel in kernels], graph, provider)
    warnings = _warnings(prepared, sized, kernels, list(replayed.values()))
    return replace(normal, kernels=(*kernels, *compiled.values()), warnings=(*normal.warnings, *warnings))


def list_ops(prepared: PreparedModel, context: ExecutionContext, normal: Sequence[Kernel] = ()) -> Listing:
    """Lists the ops of a session that is kept from fusing, and writes out its graph."""
    listing = _trace_listing(prepared, context.on(context.unfused_target()))
    return replace(listing, kernels=placement.in_partitions(listing.kernels, normal, context.provider.name))


def _trace_listing(prepared: PreparedModel, context: ExecutionContext) -> Listing:
    observation, result = trace_model(prepared, context.within("Listing the ops"), executed="whole", timed=False)
    assert result.executed
    model = SubgraphExtractor(read_skeleton(result.executed), result.executed.parent)
    return Listing(list(observation.kernels), model, model)


def _list_partitions(
    prepared: PreparedModel,
    context: ExecutionContext,
    partition_names: list[str],
    normal: Sequence[Kernel],
    assignment: list[tuple[str, list[str]]],
) -> Listing:
    """ONNX Runtime hands a provider the graph after its basic optimisations, and says which nodes it took."""
    optimization = "none" if context.spec.optimization == "none" else "basic"
    on_host = replace(context.cpu_target(optimization), dim_sizes=context.target.dim_sizes)
    handed_over = _trace_listing(prepared, context.on(on_host))
    # Partitions are numbered in the order in which they were taken.
    names = sorted(partition_names, key=lambda name: list(map(int, re.findall(r"\d+", name))))
    taken = [nodes for provider, nodes in assignment if not is_fallback_provider(provider_name_for(provider))]
    owners = {node: name for name, nodes in zip(names, taken, strict=False) for node in nodes}
    on_cpu = {
        node for provider, nodes in assignment if is_fallback_provider(provider_name_for(provider)) for node in nodes
    }
    on_cpu |= {kernel.name for kernel in normal if is_fallback_provider(kernel.provider)}

    def on_device(kernel: Kernel) -> Kernel:
        moved = structs.replace(kernel, provider=context.provider.name, timing="host", samples_ms=())
        return placement.with_possible_partitions(moved, [owners[kernel.name]] if kernel.name in owners else names)

    listed = partitions.without_cpu_casts(handed_over.kernels)
    kernels = [kernel if kernel.name in on_cpu else on_device(kernel) for kernel in listed]
    kernels = partitions.as_quantized_units(kernels, prepared.model.graph.outputs)
    if layers := [kernel for kernel in normal if kernel.domain == OPENVINO_DOMAIN]:
        kernels = partitions.timed_by_layers(kernels, layers)
    as_run = handed_over.model
    if len(listed) == len(handed_over.kernels):
        return Listing(kernels, as_run, as_run)
    without_casts = RemoveInsertedCastsPass(partitions.INSERTED_CAST_PREFIX)
    return Listing(kernels, SubgraphExtractor(as_run.proto, as_run.folder, without_casts), as_run)


def _warnings(
    prepared: PreparedModel, context: ExecutionContext, kernels: Sequence[Kernel], replayed: Sequence[Kernel]
) -> Iterator[Diagnostic]:
    provider, graph = context.provider, prepared.model.graph
    if failed := [kernel for kernel in replayed if not kernel.samples_ms]:
        yield diagnostic(
            "ops-not-replayed",
            "{failed} of {total} ops could not be replayed. The first is {op} '{name}'. {reason}",
            failed=len(failed),
            total=len(replayed),
            op=failed[0].op,
            name=failed[0].name,
            reason=failed[0].note,
        )
    dims = {dim for name in graph.inputs for dim in graph.value(name).shape or ()}
    is_dynamic = any(not isinstance(dim, int) and dim not in context.target.dim_sizes for dim in dims)
    if provider.no_fusion_entries and is_dynamic and not any(kernel.partitions for kernel in kernels):
        yield diagnostic(
            "dynamic-dimensions-block-fusion",
            "{provider} fused nothing, as the session has dynamic dimensions. `rooflight fix --only fix-dims` makes "
            "them static, and measures the gain.",
            provider=provider.title,
        )
    if replayed and context.target.memory == HOST and not context.target.on_cpu:
        yield diagnostic(
            "replays-include-copies",
            "Rooflight cannot keep data in the memory of {provider}. If it has its own, replayed times and ceilings "
            "include the copies there and back.",
            provider=provider.title,
        )
