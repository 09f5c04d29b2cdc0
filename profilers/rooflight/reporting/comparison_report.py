"""What `rooflight.compare` returns."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rooflight.experiments.compare.results import Comparison
from rooflight.records.run import Run
from rooflight.reporting.display import Displayable, choose
from rooflight.reporting.report import Report
from rooflight.reporting.summary import summarise_comparison

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go


class ComparisonReport(Displayable):
    """Two or more runs, each set against the first."""

    _SHOWN = ("standings", "waterfall")

    def __init__(self, comparison: Comparison, make_report: Callable[[Run], Report] = Report) -> None:
        self._comparison, self._make_report = comparison, make_report

    @property
    def reports(self) -> list[Report]:
        """Each run's own report."""
        return [self._make_report(analysis.run) for analysis in self._comparison.analyses]

    @property
    def blocks(self) -> "pd.DataFrame":
        """The same work in every run, however each fused it: one row for each block in each run."""
        from rooflight.reporting import tables

        return tables.comparison_blocks(self._comparison)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return summarise_comparison(self._comparison)

    def figure(self, name: str) -> "go.Figure":
        """The standings of all the runs, or the waterfall from the first to the second."""
        from rooflight.reporting.charts.catalogue import COMPARISON_CHARTS

        return choose(COMPARISON_CHARTS, name).draw(self._comparison)

    def __repr__(self) -> str:
        return f"<ComparisonReport: {self._comparison.headline}>"

    def _repr_html_(self) -> str:
        from rooflight.reporting.panels import panel, styled

        comparison = self._comparison
        return styled(panel("comparison", comparison), panel("remarks", comparison.differences, comparison.warnings))
