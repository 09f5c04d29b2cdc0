"""Makes a run from a trace that was recorded elsewhere. Nothing about it comes from this machine."""

from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from rooflight.backends.ascend import importer as msprof
from rooflight.backends.ascend import kernel_details
from rooflight.backends.importing.recording import Recording
from rooflight.backends.importing.text import read_text
from rooflight.backends.onnxruntime import importer as ort
from rooflight.backends.openvino import importer as benchmark_app
from rooflight.backends.registry import is_fallback_provider
from rooflight.backends.tensorrt import importer as trtexec
from rooflight.errors import RooflightError
from rooflight.experiments.import_trace.join import join_model
from rooflight.experiments.import_trace.peaks import Peaks, parse_peaks, with_peaks
from rooflight.measure.checks import check_spec
from rooflight.models.file import open_model
from rooflight.records.ceilings import Ceilings
from rooflight.records.diagnostics import diagnostic
from rooflight.records.kernel import Kernel
from rooflight.records.run import ModelInfo, ProviderInfo, Run
from rooflight.records.spec import RunSpec

_IMPORTERS = (trtexec, ort, benchmark_app, kernel_details, msprof)  # the first that recognises a file reads it
_KNOWN_FORMATS = (
    "Import ONNX Runtime's or trtexec's profile (.json), benchmark_app's counters, or Ascend's op_summary or "
    "kernel_details (.csv)."
)


def import_trace(
    path: Path, model: str | None = None, dram_gbps: float | None = None, gflops: Peaks | None = None
) -> Run:
    """Reads a trace into a run. With the model, its kernels also get source nodes and pre-packed weights."""
    peaks = parse_peaks(gflops)
    fp32_gflops = peaks.get("fp32") if isinstance(peaks, dict) else peaks
    check_spec(spec := RunSpec(model or "", dram_gbps=dram_gbps, gflops=fp32_gflops))
    recording = _read(path)
    kernels = _make_names_unique(recording.kernels)
    provider = _main_provider(kernels)
    run = Run(
        replace(spec, provider=provider),
        ModelInfo(path.name),
        ProviderInfo(provider, provider, runtime=recording.recorder),
        kernels,
        latencies_ms=(),
        imported_from=path.name,
        startup=recording.startup,
        ceilings=Ceilings().overridden(dram_gbps, fp32_gflops),
        warnings=tuple(recording.warnings),
    )
    return with_peaks(_without_hints(run) if model is None else _with_model(run, model), peaks)


def _read(path: Path) -> Recording:
    text = read_text(path)
    if not text.strip():
        raise RooflightError("trace-empty", "{file} is empty. " + _KNOWN_FORMATS, file=path.name)
    importer = next((each for each in _IMPORTERS if each.recognises(text)), None)
    if importer is None:
        raise RooflightError(
            "trace-format-unknown", "{file} is not a trace in a known format. " + _KNOWN_FORMATS, file=path.name
        )
    recording: Recording = importer.read(text, path.name)
    return recording


def _with_model(run: Run, model: str) -> Run:
    opened = open_model(model)
    source = model if model.startswith("sample:") else str(opened.path)
    run = replace(run, spec=replace(run.spec, model=source))
    if joined := join_model(run, opened):
        return joined
    warning = diagnostic(
        "model-does-not-match",
        "The ops in the trace do not have the names and types of the nodes in {model}, so the model was not used.",
        model=opened.name,
    )
    return replace(_without_hints(run), warnings=(*run.warnings, warning))


def _without_hints(run: Run) -> Run:
    """Drops the node names that were read out of the kernels' names, as no graph can confirm them."""
    return replace(run, kernels=tuple(replace(kernel, source_nodes=()) for kernel in run.kernels))


def _main_provider(kernels: tuple[Kernel, ...]) -> str:
    """Returns the provider with the most kernels. The fallback provider is chosen only if there is no other."""
    counts = Counter(kernel.provider for kernel in kernels)
    return max(counts, key=lambda name: (not is_fallback_provider(name), counts[name]))


def _make_names_unique(kernels: list[Kernel]) -> tuple[Kernel, ...]:
    seen: Counter[str] = Counter()
    named = []
    for kernel in kernels:
        while seen[kernel.name]:
            seen[kernel.name] += 1
            kernel = replace(kernel, name=f"{kernel.name} #{seen[kernel.name]}")
        seen[kernel.name] = 1
        named.append(kernel)
    return tuple(named)
