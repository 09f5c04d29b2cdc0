"""The report that `rooflight.compare` returns."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rooflight.experiments.compare.results import Comparison
from rooflight.records.run import Run
from rooflight.reporting.display import find_chart
from rooflight.reporting.report import Report
from rooflight.reporting.result_report import ResultReport
from rooflight.reporting.summary import summarise_comparison

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

    from rooflight.reporting.export.document import Document


class ComparisonReport(ResultReport):
    """A comparison of two or more runs, each against the first.

    `rooflight.compare` creates it. As the last value of a notebook cell, it shows the verdicts and both charts.

    Attributes:
        id: Its id in the history.
        headline: The verdict on each run after the first.
        gate: "passed", "failed" or "inconclusive"; None without `fail_over` and `max_error`.
    """

    _NOTEBOOK_CHARTS = ("standings", "waterfall")

    def __init__(
        self,
        comparison: Comparison,
        make_report: Callable[[Run], Report] = Report,
        files_read: Callable[[], Iterable[Path]] = tuple,
    ) -> None:
        self._comparison, self._make_report = comparison, make_report
        self._files_read = files_read
        self.id, self.headline = comparison.id, comparison.headline
        self.gate = comparison.gate.outcome if comparison.gate else None

    @property
    def reports(self) -> list[Report]:
        """The report of each run, in the order in which the runs were given."""
        return [self._make_report(analysis.run) for analysis in self._comparison.analyses]

    @property
    def blocks(self) -> "pd.DataFrame":
        """A DataFrame with one row for each block in each run.

        A block is the same work in every run, such as all the MatMuls, however each run fused it. `delta_ms` is the
        block's time minus its time in the first run.
        """
        from rooflight.reporting import tables

        return tables.comparison_blocks(self._comparison)

    def to_dict(self) -> dict[str, Any]:
        """Converts the comparison to plain data.

        Returns:
            The result that `rooflight compare --json` prints.
        """
        return summarise_comparison(self._comparison)

    def figure(self, name: str) -> "go.Figure":
        """Draws one chart of the comparison.

        Args:
            name: "standings" for the latency of each run, or "waterfall" for the change in kernel time from the first
                run to the second, block by block.

        Returns:
            A Plotly figure.

        Raises:
            RooflightError: There is no chart of that name.
        """
        from rooflight.reporting.charts.catalogue import COMPARISON_CHARTS

        return find_chart(COMPARISON_CHARTS, name).draw(self._comparison)

    def _document(self) -> "Document":
        from rooflight.reporting.export import contents

        return contents.of_comparison(self._comparison)

    def __repr__(self) -> str:
        return f"<ComparisonReport: {self._comparison.headline}>"

    def _repr_html_(self) -> str:
        from rooflight.reporting.panels import panel, styled

        comparison = self._comparison
        return styled(panel("comparison", comparison), panel("remarks", comparison.differences, comparison.warnings))
