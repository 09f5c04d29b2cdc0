"""The report that `rooflight.sweep` returns."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rooflight.experiments.compare.results import Sweep
from rooflight.reporting.cells import effective_dtypes, failures, headline
from rooflight.reporting.display import find_chart
from rooflight.reporting.result_report import ResultReport
from rooflight.reporting.summary import summarise_sweep

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

    from rooflight.reporting.export.document import Document


class SweepReport(ResultReport):
    """The measurements of every requested combination of provider, dtype, input size and thread count.

    `rooflight.sweep` creates it. As the last value of a notebook cell, it shows a summary and all three charts.

    Attributes:
        id: Its id in the history.
        headline: How many cells were measured, and which is the fastest.
        warnings: Those of its runs.
    """

    _NOTEBOOK_CHARTS = ("matrix", "front", "curves")

    def __init__(self, sweep: Sweep, files_read: Callable[[], Iterable[Path]] = tuple) -> None:
        self._sweep, self._files_read = sweep, files_read
        self.id, self.headline = sweep.id, headline(sweep)
        self.warnings = tuple(map(str, sweep.warnings))

    @property
    def cells(self) -> "pd.DataFrame":
        """A DataFrame with one row for each combination.

        `run` is an id that `rooflight.load` opens, `on_front` marks the Pareto-optimal cells, `best` the fastest per
        item, and `disturbed` those that were measured on a busy machine. `error` says why a cell failed.
        """
        from rooflight.reporting import tables

        return tables.cells(self._sweep)

    def to_dict(self) -> dict[str, Any]:
        """Converts the sweep to plain data.

        Returns:
            The result that `rooflight sweep --json` prints.
        """
        return summarise_sweep(self._sweep)

    def figure(self, name: str) -> "go.Figure":
        """Draws one chart of the sweep.

        Args:
            name: "matrix" for a grid of all cells, "front" for latency against output error with the Pareto front, or
                "curves" for each op's time and verdict against input size.

        Returns:
            A Plotly figure.

        Raises:
            RooflightError: There is no chart of that name.
        """
        from rooflight.reporting.charts.catalogue import SWEEP_CHARTS

        return find_chart(SWEEP_CHARTS, name).draw(self._sweep)

    def _document(self) -> "Document":
        from rooflight.reporting.export import contents

        return contents.of_sweep(self._sweep)

    def __repr__(self) -> str:
        return f"<SweepReport: {headline(self._sweep)}>"

    def _repr_html_(self) -> str:
        from rooflight.reporting.panels import panel, styled

        remarks = panel("remarks", effective_dtypes(self._sweep), [*failures(self._sweep), *self.warnings])
        return styled(panel("headline", headline(self._sweep)), remarks)
