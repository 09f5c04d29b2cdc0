"""Measures every combination of providers, dtypes, sizes and thread counts."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec.structs import replace

from rooflight import limits
from rooflight.analysis.analyse import analyse
from rooflight.errors import Cancelled, RooflightError
from rooflight.execution.control import Control
from rooflight.experiments.compare.results import Cell, Sweep
from rooflight.experiments.profile import measure
from rooflight.measure.checks import check_spec
from rooflight.models.file import open_model
from rooflight.models.inputs.folders import sample_files
from rooflight.records.spec import RunSpec
from rooflight.store import cache, history


@dataclass(frozen=True)
class Axes:
    """The values to sweep over. An empty axis keeps the base spec's setting."""

    providers: Sequence[str] = ()
    dtypes: Sequence[str] = ()
    dims: Mapping[str, Sequence[int]] = field(default_factory=dict)
    threads: Sequence[int] = ()
    tokens: Sequence[int] = ()


def sweep(base: RunSpec, axes: Axes, control: Control, fresh: bool = False) -> Sweep:
    """Measures every cell and stores it at once. A later sweep reuses the stored cells unless it is `fresh`."""
    combinations = list(_combinations(base, axes))
    for spec, _ in combinations:
        check_spec(spec)
    control.report("Reading the model")
    sources = [*base.inputs, *map(str, sample_files(base.inputs))]
    content = open_model(base.model).digest + repr([_modified_ns(source) for source in sources])
    cells = []
    try:
        for number, (spec, name) in enumerate(combinations, start=1):
            key = content + msgspec.json.encode(spec, order="sorted").decode()
            if fresh:
                cache.forget("sweep-cells", key)
            step = control.within(f"{number} of {len(combinations)} ({name})")
            cells.append(_measure_or_reuse(spec, name, key, step))
    except (Cancelled, KeyboardInterrupt):
        if not any(cell.analysis for cell in cells):
            raise
    return Sweep(tuple(cells), skipped=len(combinations) - len(cells))


def _measure_or_reuse(spec: RunSpec, name: str, key: str, control: Control) -> Cell:
    if folder := cache.peek("sweep-cells", key):
        with suppress(RooflightError):  # the run has been deleted since
            return Cell(spec, name, analyse(history.get((folder / "id").read_text(encoding="ascii"))), resumed=True)
        cache.forget("sweep-cells", key)
    try:
        run = replace(measure(spec, control, check_outputs=True), label=f"Sweep: {name}")
    except RooflightError as error:
        return Cell(spec, name, error=str(error))
    run = history.try_to_keep(run)

    def write_run_id(folder: Path) -> None:
        (folder / "id").write_text(run.id, encoding="ascii")

    with suppress(RooflightError):
        cache.entry("sweep-cells", key, write_run_id)
    return Cell(spec, name, analyse(run))


def _combinations(base: RunSpec, axes: Axes) -> Iterator[tuple[RunSpec, str]]:
    settings: dict[str, Sequence[str | int]] = {"provider": axes.providers, "dtype": axes.dtypes}
    settings |= {"threads": axes.threads, "tokens": axes.tokens}
    chosen = {name: list(dict.fromkeys(values)) for name, values in settings.items() if values}
    dims = {name: list(dict.fromkeys(sizes)) for name, sizes in axes.dims.items() if sizes}
    if (count := math.prod([*map(len, chosen.values()), *map(len, dims.values())])) > limits.SWEEP_CELLS:
        raise RooflightError(
            "sweep-too-large",
            "A sweep is limited to {limit} cells, and this one has {count}. Split it into smaller sweeps.",
            limit=limits.SWEEP_CELLS,
            count=count,
        )
    for values in itertools.product(*chosen.values()):
        for sizes in itertools.product(*dims.values()):
            picked, sized = dict(zip(chosen, values, strict=True)), dict(zip(dims, sizes, strict=True))
            spec = replace(base, **picked, dims={**base.dims, **sized})
            counts = [f"{key}={value}" for key, value in (*sized.items(), *picked.items()) if isinstance(value, int)]
            yield spec, ", ".join([spec.provider, spec.dtype, *counts])


def _modified_ns(source: str) -> int | None:
    """Returns when the file in an `[INPUT=]FILE` argument last changed."""
    paths = (Path(source), Path(source.partition("=")[2]))
    return next((path.stat().st_mtime_ns for path in paths if path.is_file()), None)
