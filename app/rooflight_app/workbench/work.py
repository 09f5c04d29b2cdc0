"""The long tasks that pages start. Each runs in a job's thread, and none touches Streamlit."""

import secrets
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from rooflight.analysis.results import Analysis
from rooflight.execution.control import Control
from rooflight.execution.lock import exclusive
from rooflight.experiments.confirm.reproducer import save_reproducer
from rooflight.experiments.fix.results import FixReport
from rooflight.experiments.fix.trial import try_fixes
from rooflight.experiments.import_trace.trace import import_trace
from rooflight.experiments.profile import measure
from rooflight.measure.ceilings.measure import ceilings_for
from rooflight.measure.prepare import prepare
from rooflight.records.ceilings import Ceilings
from rooflight.records.spec import RunSpec
from rooflight.store import cache
from rooflight_app.workbench.access import permit
from rooflight_app.workbench.opened import keep


def profile(specs: Sequence[RunSpec], control: Control) -> str:
    """Measures and keeps each, and gives the last one's id."""
    runs = [measure(permit(s), control.within(str(s.phase).capitalize()) if len(specs) > 1 else control) for s in specs]
    return [keep(run) for run in runs][-1]


def ceilings(spec: RunSpec, control: Control) -> Ceilings:
    """With a peak for every dtype that the device can multiply in; a run measures only those that it uses."""
    small = replace(spec, model="sample:mobilenet-v2", dims={"height": 32, "width": 32}, runs=1)
    with exclusive(control):
        provider = measure(small, control).provider
        with prepare(small, control) as workload:
            return ceilings_for(workload, provider, ("fp16", "bf16", "int8"))[0]


def fix(spec: RunSpec, only: tuple[str, ...], budget: float | None, control: Control) -> tuple[FixReport, list[Path]]:
    """The report and the fixed model's files, which lie in the cache."""
    reports = []

    def build(folder: Path) -> None:
        name = f"{Path(spec.model.removeprefix('sample:')).stem}-fixed.onnx"
        reports.append(try_fixes(permit(spec), folder / name, only, budget, control))

    folder = cache.entry("fixed", secrets.token_hex(8), build)
    return reports[0], [folder / Path(file).name for file in reports[0].files]


def trace(path: Path, model: str | None, dram_gbps: float | None, gflops: float | None, control: Control) -> str:
    control.report("Reading the trace")
    run = import_trace(path, model, dram_gbps, gflops)
    control.check()
    return keep(run)


def reproducer(analysis: Analysis, indices: Sequence[int], control: Control) -> list[Path]:
    files: list[Path] = []

    def build(folder: Path) -> None:
        files.extend(save_reproducer(analysis, indices, folder / "reproducer.onnx", control))

    folder = cache.entry("reproducers", secrets.token_hex(8), build)
    return [folder / file.name for file in files]
