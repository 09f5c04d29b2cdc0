"""Describes a whole run in words and formatted figures."""

from collections.abc import Iterable, Sequence

from rooflight import units
from rooflight.analysis.headline import describe
from rooflight.analysis.lines import folded_batch_norm_lines
from rooflight.analysis.results import Analysis
from rooflight.analysis.warnings import fell_back
from rooflight.records.ceilings import Ceilings, MemoryLevel
from rooflight.records.diagnostics import setting_name
from rooflight.records.kernel import Kernel, Tensor
from rooflight.records.run import Decoding, Environment, InputInfo, Run
from rooflight.reporting import calls
from rooflight.reporting.output_error import describe_error
from rooflight.reporting.verdicts import time_split, verdict_label

Row = dict[str, str]
_MAX_SHAPES = 3


def title(run: Run) -> str:
    return run.label or run.model.name


def chips(run: Run) -> list[str]:
    """Returns the short tags that are shown under a run's title."""
    provider = run.provider
    found = [run.model.name] if run.label else []
    found += [f"on {run.spec.on}"] if run.spec.on else []
    found += [provider.used, provider.device or "", run.spec.dtype]
    found += [units.count(provider.threads, "thread")] if provider.threads else []
    if run.decoding:
        found.append(phase(run.decoding))
    elif run.inputs:
        found.append(f"{run.inputs[0].name} {shape(run.inputs[0].shape)}")
    if run.pacing:
        found.append(f"every {units.ms(run.spec.interval_ms)}")
    if run.imported_from:
        found.append(f"imported from {run.imported_from}")
    return list(filter(None, found))


def phase(decoding: Decoding) -> str:
    if decoding.phase == "prefill":
        return f"prefill of {units.count(decoding.new_tokens, 'token')}"
    return f"decode after {units.count(decoding.cached_tokens, 'token')}"


def shape(dims: tuple[int, ...] | None) -> str:
    return units.UNKNOWN if dims is None else "×".join(map(str, dims)) or "scalar"


def sizes(infos: Sequence[InputInfo]) -> str:
    """Returns "input_ids 1×128, attention_mask 1×128". Beyond the first few, inputs are only counted."""
    listed = ", ".join(f"{info.name} {shape(info.shape)}" for info in infos[:_MAX_SHAPES])
    return listed + (f" and {len(infos) - _MAX_SHAPES:,} more" if len(infos) > _MAX_SHAPES else "")


def without_empty_columns(rows: Sequence[Row]) -> list[Row]:
    filled = {name for row in rows for name, text in row.items() if text}
    return [{name: text for name, text in row.items() if name in filled} for row in rows]


def kernel_shapes(kernel: Kernel) -> str:
    """Returns "1×8×576, 576×1536 → 1×8×1536". Scalars and small constants, such as axes, are left out."""

    def listed(tensors: Iterable[Tensor | None]) -> str:
        shapes = [shape(each.shape) for each in tensors if each and each.shape != () and each.data is None]
        return ", ".join([*shapes[:_MAX_SHAPES], "…"] if len(shapes) > _MAX_SHAPES else shapes)

    inputs, outputs = listed(kernel.inputs), listed(kernel.outputs)
    return f"{inputs} → {outputs}".strip() if outputs else inputs


def lines_hint(analysis: Analysis) -> str:
    """Says how to get source lines, or nothing if the run has them."""
    graph = analysis.run.graph
    if graph.stacks:
        return ""
    if analysis.run.imported_from and not graph.nodes:
        return f"A trace holds no source lines. Import it again with its model ({setting_name('--model')})."
    return (
        "This run has no source lines. PyTorch records them when you export with "
        "torch.onnx.export(..., dynamo=True). Profile that file before any tool strips its metadata."
    )


def line_notes(analysis: Analysis) -> list[str]:
    """Returns what a reader must know beside the times of source lines."""
    counted = [result for result in analysis.kernels if result.counted]
    notes = []
    if rest := [result for result in counted if not result.source]:
        share = analysis.share(sum(result.time_ms or 0 for result in rest))
        notes.append(f"Without a line: {units.count(len(rest), 'kernel')}, {units.percent(share)} of kernel time.")
    if lines := folded_batch_norm_lines(analysis.run.graph):
        notes.append(
            "The exporter folded batch norms into the layers before them, and recorded only the norms' lines. "
            f"So the time of {', '.join(line.location for line in lines)} is that of the convolution or linear layer."
        )
    return notes


def sections(analysis: Analysis) -> dict[str, Row]:
    """Returns the run's details as labelled values, grouped by topic."""
    run, startup = analysis.run, analysis.run.startup
    found = {
        "Provider and machine": _machine(run),
        "Calls": {
            "Pace": calls.pace(analysis) or ("back to back" if run.latencies_ms else units.UNKNOWN),
            "Verdicts": calls.PACED_VERDICTS if run.pacing else "",
            "CPU use": calls.cpu_use(run),
            "State": calls.state(run),
            "Sizes": calls.size_summary(run),
        },
        "Ceilings": ceilings(run.ceilings),
        "Dtype": _dtype(analysis),
        "Start-up": {
            "Load": units.ms(startup.load_ms),
            "Compile": units.ms(startup.compile_ms),
            "Compile, cached": "" if startup.cached_compile_ms is None else units.ms(startup.cached_compile_ms),
            "First run": units.ms(startup.first_run_ms),
        },
        "Coverage": {
            "Unattributed": f"{units.ms(analysis.unattributed_ms)} (latency minus the sum of kernel times)",
            "Bytes and FLOPs known": f"for {units.percent(analysis.costed_share)} of kernel time",
            "Source nodes known": f"for {units.percent(analysis.traced_share)} of kernel time",
            "Timing": ", ".join(sorted({result.kernel.timing for result in analysis.kernels})),
        },
    }
    return {topic: {name: text for name, text in pairs.items() if text} for topic, pairs in found.items()}


def ceilings(known: Ceilings) -> Row:
    found = {level.name: memory_level(level) for level in known.levels}
    found |= {dtype: f"{units.number(peak)} GFLOP/s" for dtype, peak in known.gflops.items()}
    if not found:
        return {"Ceilings": units.UNKNOWN}
    origin = ", ".join(filter(None, [known.origin, known.conditions]))
    return found | {"Dispatch overhead": units.ms(known.dispatch_ms), "Origin": origin}


def memory_level(level: MemoryLevel) -> str:
    parts = [units.gbps(level.gbps)]
    if level.write_gbps:
        parts = [f"read {units.gbps(level.gbps)}", f"write {units.gbps(level.write_gbps)}"]
    if level.one_thread_gbps:
        parts.append(f"{units.gbps(level.one_thread_gbps)} on one thread")
    return ", ".join([*parts, units.size(level.capacity_bytes)] if level.capacity_bytes else parts)


def inputs(infos: Iterable[InputInfo]) -> list[Row]:
    return [
        {
            "Input": each.name,
            "Dtype": each.dtype,
            "Shape": shape(each.shape),
            "Origin": each.origin,
            "Values": each.values,
        }
        for each in infos
    ]


def outputs(analysis: Analysis) -> list[Row]:
    return [
        {"Output": each.name, "Dtype": each.dtype or units.UNKNOWN, "Shape": shape(each.shape)}
        for each in analysis.outputs
    ]


def patterns(analysis: Analysis) -> list[Row]:
    return [
        {
            "Pattern": each.total.name,
            "Count": f"{len(each.matches):,}",
            "Time": units.ms(each.total.time_ms) + (" (estimated, inside attention)" if each.estimate else ""),
            "Share": units.percent(each.total.share),
            "Verdict": verdict_label(each.total),
            "Its kernels": time_split(each.total),
            "Bytes": units.size(each.total.bytes),
            "Bytes if fused": "" if each.fused_bytes is None else units.size(each.fused_bytes),
        }
        for each in analysis.patterns
    ]


def estimates(analysis: Analysis) -> list[str]:
    """Describes the patterns that run inside attention, which have no kernel and so no bar in the charts."""
    return [
        f"{describe(each.total)} This is an estimate, and is already included in the attention kernels' time."
        if each.total.time_ms is not None
        else describe(each.total)
        for each in analysis.patterns
        if each.estimate
    ]


def off_device(analysis: Analysis) -> list[Row]:
    """Lists the host-device copies and the ops that fell back to the CPU, slowest first."""
    results = [each for each in analysis.kernels if each.kernel.added == "copy" or fell_back(analysis, each)]
    return [
        {
            "Kernel": result.label,
            "What": "host-device copy" if result.kernel.added == "copy" else f"{result.kernel.op} on the CPU",
            "Time": units.ms(result.time_ms) + (" (enqueue or wait)" if result.kernel.timing == "host" else ""),
            "Bytes": units.size(result.bytes),
            "Reason": result.kernel.note or "",
        }
        for result in sorted(results, key=lambda result: -(result.time_ms or 0))
    ]


def hardware(machine: Environment) -> str:
    return f"{machine.cpu}, {machine.cores or 'unknown'} cores, {units.size(machine.memory_bytes)}"


def environment(machine: Environment) -> Row:
    software = f"{machine.system}, Python {machine.python}, Rooflight {machine.rooflight}"
    return {"Machine": hardware(machine), "Software": software}


def _machine(run: Run) -> Row:
    provider, machine = run.provider, run.environment
    found = {
        "Provider": provider.used,
        "Device": provider.device or units.UNKNOWN,
        "Runtime": provider.runtime or units.UNKNOWN,
        "Caveats": "; ".join(provider.caveats),
        "Recorded": run.created,
    }
    if run.spec.on:
        found["Member of the lab"] = run.spec.on
    return found | environment(machine) if machine else found


def _dtype(analysis: Analysis) -> Row:
    conversion, accuracy = analysis.run.conversion, analysis.run.accuracy
    computed: dict[str, float] = {}
    for kernel in analysis.kernels:
        if kernel.time_ms and kernel.counted:
            computed[kernel.compute_dtype] = computed.get(kernel.compute_dtype, 0) + kernel.time_ms / analysis.kernel_ms
    by_share = sorted(computed.items(), key=lambda item: -item[1])
    found = {
        "Requested": conversion.requested,
        "Stored": conversion.stored or "",
        "Computed": ", ".join(f"{dtype} ({units.percent(share)} of time)" for dtype, share in by_share),
        "Recipe": conversion.label,
        "Nodes converted": "" if conversion.requested == "as-is" else f"{conversion.converted_nodes:,}",
        "Casts and quantization": units.ms(analysis.conversion_ms),
        "Notes": " ".join(conversion.notes),
    }
    if accuracy:
        found["Output error"] = describe_error(accuracy)
    return found
