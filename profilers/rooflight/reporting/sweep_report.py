"""What `rooflight.sweep` returns."""

from typing import TYPE_CHECKING, Any

from rooflight.experiments.compare.results import Sweep
from rooflight.reporting.cells import failures, headline, truths
from rooflight.reporting.display import Displayable, choose
from rooflight.reporting.summary import summarise_sweep

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go


class SweepReport(Displayable):
    """Every combination of the providers, dtypes, sizes and thread counts that were asked for."""

    _SHOWN = ("matrix", "front", "curves")

    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep

    @property
    def cells(self) -> "pd.DataFrame":
        """One row a combination. `rooflight.load` opens its `run`; one that failed has an `error`."""
        from rooflight.reporting import tables

        return tables.cells(self._sweep)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return summarise_sweep(self._sweep)

    def figure(self, name: str) -> "go.Figure":
        """One of matrix, front and curves."""
        from rooflight.reporting.charts.catalogue import SWEEP_CHARTS

        return choose(SWEEP_CHARTS, name).draw(self._sweep)

    def __repr__(self) -> str:
        return f"<SweepReport: {headline(self._sweep)}>"

    def _repr_html_(self) -> str:
        from rooflight.reporting.panels import panel, styled

        remarks = panel("remarks", truths(self._sweep), failures(self._sweep))
        return styled(panel("headline", headline(self._sweep)), remarks)
