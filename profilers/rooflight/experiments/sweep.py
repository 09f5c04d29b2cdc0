"""Measures every combination of machines, providers, dtypes, sizes and thread counts."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from rooflight import limits
from rooflight.analysis.analyse import analyse
from rooflight.errors import Cancelled, RooflightError
from rooflight.execution.control import Control
from rooflight.experiments.compare.results import Cell, Sweep
from rooflight.experiments.finished_cells import FinishedCells
from rooflight.experiments.lab.machines import split_places
from rooflight.experiments.lab.refusals import refuse_metric_function
from rooflight.experiments.profile import measure
from rooflight.measure.accuracy.results import MetricFunction
from rooflight.measure.checks import check_spec
from rooflight.models.file import open_model
from rooflight.records.spec import RunSpec
from rooflight.store import history


@dataclass(frozen=True)
class Axes:
    """The values to sweep over. An empty axis keeps the base spec's setting."""

    providers: Sequence[str] = ()
    dtypes: Sequence[str] = ()
    dims: Mapping[str, Sequence[int]] = field(default_factory=dict)
    threads: Sequence[int] = ()
    tokens: Sequence[int] = ()


def sweep(
    base: RunSpec, axes: Axes, control: Control, fresh: bool = False, metric_function: MetricFunction | None = None
) -> Sweep:
    """Measures every cell and stores it at once. A later sweep reuses the stored cells unless it is `fresh`.

    After a Cancel or Ctrl-C it returns the finished cells, and passes the interruption on only if there are none.
    """
    combinations = list(_combinations(base, axes))
    for spec, _ in combinations:
        check_spec(spec)
    control.report("Reading the model")
    open_model(base.model)  # A model that does not open is one error, and not one in every cell.
    if base.on is not None:
        from rooflight.experiments.lab.sweep import sweep_in_lab

        refuse_metric_function(base, metric_function)
        return sweep_in_lab(combinations, control, fresh)
    finished = FinishedCells(base, control)
    cells = []
    try:
        for number, (spec, name) in enumerate(combinations, start=1):
            step = control.within(f"{number} of {len(combinations)} ({name})")
            cells.append(_measure_or_reuse(spec, name, finished, fresh, step, metric_function))
    except (Cancelled, KeyboardInterrupt):
        if not any(cell.analysis for cell in cells):
            raise
    return Sweep(tuple(cells), skipped=len(combinations) - len(cells))


def _measure_or_reuse(
    spec: RunSpec, name: str, finished: FinishedCells, fresh: bool, control: Control, function: MetricFunction | None
) -> Cell:
    """A cell that is judged by a function is never reused, as nothing tells whether the function is the same."""
    if not fresh and not function and (earlier := finished.find(spec)):
        return Cell(spec, name, analyse(earlier), resumed=True)
    try:
        measured = measure(spec, control, check_outputs=True, metric_function=function)
        run = history.try_to_keep(replace(measured, label=f"Sweep: {name}"))
    except RooflightError as error:
        return Cell(spec, name, error=str(error))
    if not function:
        finished.remember(spec, run)
    return Cell(spec, name, analyse(run))


def _combinations(base: RunSpec, axes: Axes) -> Iterator[tuple[RunSpec, str]]:
    settings: dict[str, Sequence[str | int]] = {"on": () if base.on is None else split_places(base.on)}
    settings |= {"provider": axes.providers, "dtype": axes.dtypes, "threads": axes.threads, "tokens": axes.tokens}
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
            yield spec, ", ".join([*filter(None, [spec.on]), spec.provider, spec.dtype, *counts])
