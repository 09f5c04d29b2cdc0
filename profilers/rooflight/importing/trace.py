"""Makes a run from a trace that was recorded elsewhere. Nothing about it comes from this machine."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from rooflight.errors import RooflightError
from rooflight.importing import msprof, ort
from rooflight.importing.restore import Restorer
from rooflight.importing.text import read_text
from rooflight.measuring.checks import check_spec
from rooflight.measuring.profile import model_info
from rooflight.model.file import ModelFile, open_model
from rooflight.model.shapes import with_shapes
from rooflight.records.ceilings import Ceilings
from rooflight.records.graph import Graph
from rooflight.records.kernel import Kernel
from rooflight.records.run import InputInfo, ModelInfo, ProviderInfo, Run
from rooflight.records.spec import RunSpec
from rooflight.traces.sources import attribute_sources

_FORMATS = (ort, msprof)
_PARTITION = re.compile(r"DmlFusedNode_|.*(subgraph|ExecutionProvider|TRTKernel)_")


def import_trace(
    path: Path, model: str | None = None, dram_gbps: float | None = None, gflops: float | None = None
) -> Run:
    check_spec(spec := RunSpec(model or "", dram_gbps=dram_gbps, gflops=gflops))
    text = read_text(path)
    reader = next((each for each in _FORMATS if each.recognises(text)), None)
    if reader is None:
        raise RooflightError(
            f"{path.name} is {'not a trace that we can read' if text.strip() else 'empty'}. "
            "Import ONNX Runtime's profile (.json) or Ascend msprof's op_summary (.csv)."
        )
    recording = reader.read(text, path.name)
    kernels = _uniquely_named(recording.kernels)
    providers = Counter(kernel.provider for kernel in kernels if kernel.provider != "cpu")
    provider = max(providers, key=providers.__getitem__, default="cpu")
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
        return replace(run, kernels=tuple(replace(kernel, source_nodes=()) for kernel in kernels))
    return _with_model(run, open_model(model))


def _uniquely_named(kernels: list[Kernel]) -> tuple[Kernel, ...]:
    seen: Counter[str] = Counter()
    named = []
    for kernel in kernels:
        while seen[kernel.name]:
            seen[kernel.name] += 1
            kernel = replace(kernel, name=f"{kernel.name} #{seen[kernel.name]}")
        seen[kernel.name] = 1
        named.append(kernel)
    return tuple(named)


def _with_model(run: Run, model: ModelFile) -> Run:
    kernels = _with_partition(attribute_sources(run.kernels, model.graph), model.graph)
    if not any(kernel.source_nodes for kernel in kernels):
        warning = f"No op in the trace bears the name of a node in {model.name}, so the model was not used."
        return replace(
            run, kernels=tuple(replace(k, source_nodes=()) for k in run.kernels), warnings=(*run.warnings, warning)
        )
    inputs = _inputs(kernels, model.graph)
    graph = with_shapes(model, {info.name: info.shape for info in inputs})
    return replace(
        run, model=model_info(model), graph=graph, inputs=inputs, kernels=tuple(map(Restorer(graph).restore, kernels))
    )


def _with_partition(kernels: Sequence[Kernel], graph: Graph) -> Sequence[Kernel]:
    """A trace does not say what is in a partition. If there is only one, it holds what no other op does."""
    partitions = [kernel for kernel in kernels if _PARTITION.match(kernel.op)]
    if len(partitions) != 1:
        return kernels
    elsewhere = {name for kernel in kernels if not kernel.partition for name in kernel.source_nodes}
    rest = tuple(node.name for node in graph.nodes if node.name not in elsewhere)
    return [replace(kernel, source_nodes=rest) if kernel is partitions[0] else kernel for kernel in kernels]


def _inputs(kernels: Sequence[Kernel], graph: Graph) -> tuple[InputInfo, ...]:
    """Those whose shapes the trace shows."""
    restored = map(Restorer(graph).restore, kernels)
    seen = {t.name: t.shape for kernel in restored for t in kernel.inputs if t and t.shape is not None}
    shown = (name for name in graph.inputs if name in seen)
    return tuple(InputInfo(name, graph.value(name).dtype or "", seen[name], "given", "as traced") for name in shown)
