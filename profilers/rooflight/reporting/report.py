"""The report that `rooflight.profile`, `rooflight.load` and `rooflight.import_trace` return."""

from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from rooflight import units
from rooflight.analysis.advice.finding import Finding
from rooflight.analysis.advice.rules import advise
from rooflight.analysis.analyse import analyse
from rooflight.analysis.groups import Grouping
from rooflight.coercion import as_optional, as_path, as_value
from rooflight.errors import RooflightError, suggest
from rooflight.records.run import Run
from rooflight.reporting.blocks import DisplayOptions, View
from rooflight.reporting.display import Displayable, find_chart
from rooflight.reporting.summary import summarise
from rooflight.store import runs
from rooflight.store.writer import Writer

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

# pandas and Plotly are slow to import and `rooflight profile` needs neither, so each method imports its own.


class Report(Displayable):
    """Shows where a model's time goes, what limits each op, and what would make it faster.

    As the last value of a notebook cell, it shows a summary and the three main charts.
    """

    _NOTEBOOK_CHARTS = ("time", "bandwidth", "roofline")

    def __init__(self, run: Run, files_read: Callable[[], Iterable[Path]] = tuple) -> None:
        """Analyses a run.

        Args:
            run: The measurements.
            files_read: Lists the files that the run came from, which `save` and `export` refuse to replace.
        """
        self._analysis, self._files_read = analyse(run), files_read

    @property
    def kernels(self) -> "pd.DataFrame":
        """A DataFrame with one row for each executed kernel, in execution order.

        Figures are per inference, and an unknown figure is a missing value. A partition whose members were timed
        separately is left out, so that the times add up; it is in `to_dict()["partitions"]`.
        """
        from rooflight.reporting import tables

        return tables.kernels(self._analysis)

    @property
    def patterns(self) -> "pd.DataFrame":
        """A DataFrame with one row for each kind and form of pattern, such as decomposed rotary embedding."""
        from rooflight.reporting import tables

        return tables.patterns(self._analysis)

    @property
    def lines(self) -> "pd.DataFrame":
        """A DataFrame with one row for each source line that the exporter recorded, by file and in order."""
        from rooflight.reporting import tables

        return tables.lines(self._analysis)

    @property
    def findings(self) -> "pd.DataFrame":
        """A DataFrame of what would make the model faster, with the largest gain first."""
        from rooflight.reporting import tables

        return tables.findings(self._analysis, self._findings)

    def to_dict(self) -> dict[str, Any]:
        """Converts the report to plain data.

        Returns:
            The result that `rooflight profile --json` prints. Unknown figures are None.
        """
        return summarise(self._analysis, self._findings)

    def figure(
        self, name: str, *, by: Grouping = "pattern", rows: int = DisplayOptions.rows, depth: int | None = None
    ) -> "go.Figure":
        """Draws one chart of the run.

        Args:
            name: "time", "bandwidth", "roofline", "modules", "timeline", "latency", "memory" or, for samples of
                several sizes, "sizes".
            by: How the first three charts group kernels: "pattern", "op", "module", "line" or "kernel".
            rows: How many bars to show before the rest are summed. The other charts show more detail as it grows.
            depth: With `by="module"`, sums everything beneath the modules at this depth. The outermost is 1.

        Returns:
            A Plotly figure.

        Raises:
            RooflightError: There is no chart or grouping of that name.
        """
        from rooflight.reporting.charts.catalogue import RUN_CHARTS, SIZE_CHARTS

        rows, depth = as_value("rows", rows, int), as_optional("depth", depth, int)
        if as_value("by", by, str) not in get_args(Grouping):
            raise RooflightError(
                "no-such-grouping",
                "There is no grouping '{name}'. {suggestion}",
                name=by,
                suggestion=suggest(by, get_args(Grouping)),
            )
        display_options = DisplayOptions(by=by, rows=max(1, rows), depth=None if depth is None else max(1, depth))
        return find_chart(RUN_CHARTS | SIZE_CHARTS, name).draw(View(self._analysis, display_options))

    def save(self, path: str | Path) -> None:
        """Writes the run to a file that `rooflight.load` opens on any machine.

        Args:
            path: The file to write.

        Raises:
            RooflightError: The file cannot be written, or it is one that the run was made from.
        """
        Writer(self._files_read).reserve(as_path("path", path)).write(runs.encode(self._analysis.run))

    def export(self, path: str | Path) -> None:
        """Writes the report in a format for other people or tools.

        Args:
            path: The file to write. Its suffix chooses the format: .html for an offline report, .md for Markdown, .csv
                for the kernel table, .json for a Chrome trace, which Perfetto opens, or .graph.json for Model
                Explorer.

        Raises:
            RooflightError: The suffix is none of these, the file cannot be written, or it is one that the run was made
                from.
        """
        from rooflight.reporting.export.write import export

        export(self._analysis, Path(as_path("path", path)), Writer(self._files_read))

    def _notebook_charts(self) -> tuple[str, ...]:
        return (*self._NOTEBOOK_CHARTS, "sizes") if self._analysis.run.sizes else self._NOTEBOOK_CHARTS

    @cached_property
    def _findings(self) -> tuple[Finding, ...]:
        return advise(self._analysis)

    def __repr__(self) -> str:
        run, latency = self._analysis.run, units.ms(self._analysis.latency.median)
        return f"<Report of {run.model.name} on {run.provider.used}, {run.spec.dtype}: {latency}>"

    def _repr_html_(self) -> str:
        from rooflight.reporting import calls, panels, source_view

        parts = [panels.overview(self._analysis, self._findings)]
        if self._analysis.run.pacing:
            parts.append(panels.panel("soft", calls.PACED_VERDICTS))
        if state := calls.state(self._analysis.run):
            parts.append(panels.panel("soft", f"State is {state}."))
        if sizes := calls.size_summary(self._analysis.run):
            parts.append(panels.panel("soft", sizes))
        if self._analysis.run.graph.stacks:
            parts.append(panels.panel("disclosure", "Time by source line", source_view.source_panel(self._analysis)))
        return panels.styled(*parts)
