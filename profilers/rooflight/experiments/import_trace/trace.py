"""Makes a run from a trace that was recorded elsewhere. Nothing about it comes from this machine."""

from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from rooflight.backends.ascend import importer as msprof
from rooflight.backends.importing.text import read_text
from rooflight.backends.onnxruntime import importer as ort
from rooflight.backends.registry import is_fallback_provider
from rooflight.errors import RooflightError
from rooflight.experiments.import_trace.join import join_model
from rooflight.measure.checks import check_spec
from rooflight.models.file import open_model
from rooflight.records.ceilings import Ceilings
from rooflight.records.kernel import Kernel
from rooflight.records.run import ModelInfo, ProviderInfo, Run
from rooflight.records.spec import RunSpec

_IMPORTERS = (ort, msprof)


def import_trace(
    path: Path, model: str | None = None, dram_gbps: float | None = None, gflops: float | None = None
) -> Run:
    """Reads a trace into a run. With the model, its kernels also get source nodes and pre-packed weights."""
    check_spec(spec := RunSpec(model or "", dram_gbps=dram_gbps, gflops=gflops))
    text = read_text(path)
    if not text.strip():
        raise RooflightError(
            "trace-empty",
            "{file} is empty. Import ONNX Runtime's profile (.json) or Ascend msprof's op_summary (.csv).",
            file=path.name,
        )
    importer = next((each for each in _IMPORTERS if each.recognises(text)), None)
    if importer is None:
        raise RooflightError(
            "trace-format-unknown",
            "{file} is not a trace in a known format. "
            "Import ONNX Runtime's profile (.json) or Ascend msprof's op_summary (.csv).",
            file=path.name,
        )
    recording = importer.read(text, path.name)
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
        ceilings=Ceilings().overridden(dram_gbps, gflops),
        warnings=tuple(recording.warnings),
    )
    if model is None:
        return run
    opened = open_model(model)
    source = model if model.startswith("sample:") else str(opened.path)
    return join_model(replace(run, spec=replace(run.spec, model=source)), opened)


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
