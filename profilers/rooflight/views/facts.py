"""What is said of a whole run, in words and formatted figures."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from rooflight import units
from rooflight.analysis.memory import live_activations
from rooflight.analysis.results import Analysis, KernelResult
from rooflight.comparing.results import Sweep
from rooflight.records.ceilings import Ceilings
from rooflight.records.run import Accuracy, Decoding, InputInfo, Run
from rooflight.views.cells import swept_sizes

Row = dict[str, str]


class Tile(NamedTuple):
    name: str
    figure: str
    note: str = ""


def title(run: Run) -> str:
    return run.label or run.model.name


def chips(run: Run) -> list[str]:
    provider = run.provider
    found = [run.model.name] if run.label else []
    found += [provider.used, provider.device or "", run.spec.dtype]
    found += [count(provider.threads, "thread")] if provider.threads else []
    if run.decoding:
        found.append(phase(run.decoding))
    elif run.inputs:
        found.append(f"{run.inputs[0].name} {shape(run.inputs[0].shape)}")
    if run.imported_from:
        found.append(f"imported from {run.imported_from}")
    return list(filter(None, found))


def phase(decoding: Decoding) -> str:
    if decoding.phase == "prefill":
        return f"prefill of {count(decoding.new_tokens, 'token')}"
    return f"decode after {count(decoding.cached_tokens, 'token')}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def shape(dims: tuple[int, ...] | None) -> str:
    return units.UNKNOWN if dims is None else "×".join(map(str, dims)) or "scalar"


def tokens_per_s(analysis: Analysis) -> float | None:
    decoding, latency_ms = analysis.run.decoding, analysis.latency.median
    return decoding.batch * decoding.new_tokens / latency_ms * 1000 if decoding and latency_ms else None


def headline_tiles(analysis: Analysis) -> list[Tile]:
    run = analysis.run
    partial = analysis.costed_share is not None and analysis.costed_share < 0.95
    note = f"known for {units.percent(analysis.costed_share)} of time" if partial else "modelled, per inference"
    tiles = [
        latency_tile(analysis),
        Tile("Kernel time", units.ms(analysis.kernel_ms or None), f"in {count(len(analysis.kernels), 'kernel')}"),
        Tile("Traffic", units.size(_total(analysis, lambda kernel: kernel.bytes)), note),
    ]
    if run.accuracy:
        return [*tiles, error_tile(run.accuracy)]
    return [*tiles, Tile("Arithmetic", units.flops(_total(analysis, lambda kernel: kernel.flops)), note)]


def latency_tile(analysis: Analysis) -> Tile:
    latency, runs = analysis.latency, len(analysis.run.latencies_ms)
    note = f"{count(runs, 'run')}: too few for an interval" if runs else "not in a trace"
    if latency.low is not None:
        note = f"95%: {units.ms(latency.low)} to {units.ms(latency.high)}"
    return Tile("Latency", units.ms(latency.median), note)


def error_tile(accuracy: Accuracy) -> Tile:
    if accuracy.non_finite:
        return Tile("Output error", "NaN or Inf", f"in {count(accuracy.non_finite, 'value')}")
    if accuracy.relative_l2 is None:
        return Tile("Output error", units.UNKNOWN, "not comparable")
    return Tile("Output error", units.number(accuracy.relative_l2, 2), "relative L2")


def phase_tiles(analysis: Analysis) -> list[Tile]:
    return [
        Tile("Tokens a second", units.number(tokens_per_s(analysis))),
        latency_tile(analysis)._replace(note=""),
        Tile("Traffic", units.size(_total(analysis, lambda kernel: kernel.bytes))),
    ]


def latency_tiles(analysis: Analysis) -> list[Tile]:
    times = analysis.run.latencies_ms
    return [
        latency_tile(analysis),
        Tile("90th percentile", units.ms(analysis.latency.p90), f"of {count(len(times), 'run')}"),
        Tile("Fastest", units.ms(min(times, default=None))),
        Tile("Slowest", units.ms(max(times, default=None))),
        Tile("First run", units.ms(analysis.run.startup.first_run_ms), "warm-up, not counted"),
    ]


def memory_tiles(analysis: Analysis) -> list[Tile]:
    return [
        Tile("Weights", units.size(analysis.run.model.weight_bytes), "of the model as given"),
        Tile("Activations", units.size(max(live_activations(analysis), default=None)), "modelled, at their peak"),
        Tile("Worker's peak", units.size(analysis.run.peak_memory_bytes), "measured, with the runtime and the tracer"),
    ]


def sections(analysis: Analysis) -> dict[str, Row]:
    """Everything else that is known of a run, by topic."""
    run, startup = analysis.run, analysis.run.startup
    found = {
        "Provider and machine": _machine(run),
        "Ceilings": ceilings(run.ceilings),
        "Dtype": _dtype(analysis),
        "Start-up": {
            "Load": units.ms(startup.load_ms),
            "Compile": units.ms(startup.compile_ms),
            "Compile, cached": "" if startup.cached_compile_ms is None else units.ms(startup.cached_compile_ms),
            "First run": units.ms(startup.first_run_ms),
        },
        "Checks on the method": {
            "Unattributed": f"{units.ms(analysis.unattributed_ms)} (latency less the sum of kernel times)",
            "Has a cost": f"{units.percent(analysis.costed_share)} of kernel time",
            "Has a source": f"{units.percent(analysis.traced_share)} of kernel time",
            "Timing": ", ".join(sorted({result.kernel.timing for result in analysis.kernels})),
        },
    }
    return {topic: {name: text for name, text in pairs.items() if text} for topic, pairs in found.items()}


def ceilings(known: Ceilings) -> Row:
    found = {
        level.name: units.gbps(level.gbps) + (f", {units.size(level.capacity_bytes)}" if level.capacity_bytes else "")
        for level in known.levels
    }
    found |= {dtype: f"{units.number(peak)} GFLOP/s" for dtype, peak in known.gflops.items()}
    if not found:
        return {"Ceilings": units.UNKNOWN}
    origin = ", ".join(filter(None, [known.origin, known.conditions]))
    return found | {"Dispatch floor": units.ms(known.dispatch_ms), "Origin": origin}


def ceiling_tiles(known: Ceilings) -> list[list[Tile]]:
    """A row for memory, and a row for arithmetic."""
    memory = [Tile(level.name, units.number(level.gbps), "GB/s") for level in known.levels]
    arithmetic = [Tile(dtype, units.number(peak), "GFLOP/s") for dtype, peak in known.gflops.items()]
    return list(filter(None, [memory, arithmetic]))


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


def patterns(analysis: Analysis) -> list[Row]:
    return [
        {
            "Pattern": each.total.name,
            "Count": f"{len(each.matches):,}",
            "Time": units.ms(each.total.time_ms) + " (estimated, inside attention)" * each.estimate,
            "Share": units.percent(each.total.share),
            "Verdict": each.total.verdict.bound,
            "Bytes": units.size(each.total.bytes),
            "Bytes if fused": "" if each.fused_bytes is None else units.size(each.fused_bytes),
        }
        for each in analysis.patterns
    ]


def off_device(analysis: Analysis) -> list[Row]:
    """Host-device copies and ops that fell back to the CPU, slowest first."""
    used = analysis.run.provider.used
    strays = [k for k in analysis.kernels if k.kernel.added == "copy" or k.kernel.provider == "cpu" != used]
    return [
        {
            "Kernel": result.kernel.name,
            "What": "host-device copy" if result.kernel.added == "copy" else f"{result.kernel.op} on the CPU",
            "Time": units.ms(result.time_ms) + " (enqueue or wait)" * (result.kernel.timing == "host"),
            "Bytes": units.size(result.bytes),
            "Reason": result.kernel.note or "",
        }
        for result in sorted(strays, key=lambda result: -(result.time_ms or 0))
    ]


def sweep_headline(sweep: Sweep) -> str:
    measured = [cell for cell in sweep.cells if cell.analysis]
    resumed = sum(cell.resumed for cell in measured)
    text = f"{len(measured)} of {count(len(sweep.cells), 'cell')} measured" + f", {resumed} by an earlier sweep" * bool(
        resumed
    )
    if not measured or swept_sizes(sweep):
        return f"{text}."
    best = min(measured, key=lambda cell: cell.latency_ms or float("inf"))
    error = units.number(best.output_error, 2)
    return f"{text}. The fastest is {best.name}: {units.ms(best.latency_ms)}, with an output error of {error}."


def failed_cells(sweep: Sweep) -> list[str]:
    return [f"{cell.name}: {cell.error}" for cell in sweep.cells if cell.error]


def _total(analysis: Analysis, amount: Callable[[KernelResult], int | None]) -> int | None:
    known = [each for each in map(amount, (k for k in analysis.kernels if k.counted)) if each is not None]
    return sum(known) if known else None


def _machine(run: Run) -> Row:
    provider, machine = run.provider, run.environment
    found = {
        "Provider": provider.used,
        "Device": provider.device or units.UNKNOWN,
        "Runtime": provider.runtime or units.UNKNOWN,
        "Caveats": "; ".join(provider.caveats),
        "Recorded": run.created,
    }
    if machine:
        found["Machine"] = f"{machine.cpu}, {machine.cores or 'unknown'} cores, {units.size(machine.memory_bytes)}"
        found["Software"] = f"{machine.system}, Python {machine.python}, Rooflight {machine.rooflight}"
    return found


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
        "Nodes converted": f"{conversion.converted_nodes:,}" * (conversion.requested != "as-is"),
        "Casts and quantising": units.ms(analysis.conversion_ms),
        "Notes": " ".join(conversion.notes),
    }
    if accuracy:
        found["Output error"] = (
            f"relative L2 {units.number(accuracy.relative_l2)}, largest difference {units.number(accuracy.max_abs)}, "
            f"cosine {units.number(accuracy.cosine, 5)}, {accuracy.non_finite} NaN or Inf. {accuracy.note}"
        )
    return found
