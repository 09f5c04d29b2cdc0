"""What `rooflight.profile` and `rooflight.load` return."""

from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from rooflight import units
from rooflight.analysis.advice.finding import Finding
from rooflight.analysis.advice.rules import advise
from rooflight.analysis.analyse import analyse
from rooflight.analysis.groups import Grouping
from rooflight.errors import RooflightError, suggest
from rooflight.records.run import Run
from rooflight.reporting.blocks import Lens, View
from rooflight.reporting.display import Displayable, choose
from rooflight.reporting.summary import summarise
from rooflight.store import runs
from rooflight.store.writer import Writer

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

# pandas and Plotly are slow to import and `rooflight profile` needs neither, so methods import them as they go.


class Report(Displayable):
    """Where a model's time goes, what limits each op, and what would make it faster."""

    _SHOWN = ("time", "bandwidth", "roofline")

    def __init__(self, run: Run, files_read: Callable[[], Iterable[Path]] = tuple) -> None:
        """`files_read` lists the files that the run came from, which `save` and `export` refuse to replace."""
        self._analysis, self._files_read = analyse(run), files_read

    @property
    def kernels(self) -> "pd.DataFrame":
        """One row for each executed kernel, in order. Figures are per inference, and unknown is missing."""
        from rooflight.reporting import tables

        return tables.kernels(self._analysis)

    @property
    def patterns(self) -> "pd.DataFrame":
        """One row for each kind and form of pattern, such as decomposed rotary embedding."""
        from rooflight.reporting import tables

        return tables.patterns(self._analysis)

    @property
    def findings(self) -> "pd.DataFrame":
        """What would make the model faster, largest gain first."""
        from rooflight.reporting import tables

        return tables.findings(self._findings)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return summarise(self._analysis, self._findings)

    def figure(self, name: str, *, by: Grouping = "pattern", rows: int = Lens.rows) -> "go.Figure":
        """One of time, bandwidth, roofline, modules, timeline, latency and memory.

        The first three group kernels `by` pattern, op, module or kernel. More `rows` show more of what is summed.
        """
        from rooflight.reporting.charts.catalogue import RUN_CHARTS

        if by not in get_args(Grouping):
            raise RooflightError(f"There is no grouping '{by}'. {suggest(by, get_args(Grouping))}")
        return choose(RUN_CHARTS, name).draw(View(self._analysis, Lens(by=by, rows=max(1, rows))))

    def save(self, path: str | Path) -> None:
        """Writes the run file, which `rooflight.load` opens on any machine."""
        Writer(self._files_read).reserve(path).write(runs.encode(self._analysis.run))

    def export(self, path: str | Path) -> None:
        """Writes an offline report (.html), the kernels (.csv) or a trace for Perfetto (.json)."""
        from rooflight.reporting.export.write import export

        export(self._analysis, Path(path), Writer(self._files_read))

    @cached_property
    def _findings(self) -> tuple[Finding, ...]:
        return advise(self._analysis)

    def __repr__(self) -> str:
        run, latency = self._analysis.run, units.ms(self._analysis.latency.median)
        return f"<Report of {run.model.name} on {run.provider.used}, {run.spec.dtype}: {latency}>"

    def _repr_html_(self) -> str:
        from rooflight.reporting import panels

        return panels.styled(panels.overview(self._analysis, self._findings))
