"""The result that `rooflight.fix` returns."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from rooflight.experiments.fix.results import FixReport
from rooflight.reporting import fix_facts
from rooflight.reporting.display import find_chart
from rooflight.reporting.result_report import ResultReport

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

    from rooflight.reporting.export.document import Document


class FixResult(ResultReport):
    """What a trial of fixes tried and kept, and how to load the model that it wrote.

    `rooflight.fix` creates it. As the last value of a notebook cell, it shows a summary and, after a search for lower
    precision, both charts.

    Attributes:
        id: Its id in the history.
        headline: The gain, the error, and what the result assumes.
        out: The file that was written, or None. `files` has its weights file too.
        code: Python that loads the file with the chosen `settings`, or None.
        gain: The latencies `before_ms` and `after_ms`, and their `speedup`.
        output_error: The error that is held to the budget. `check` has its worst case, top-1 agreement and cosine.
        attempts: All that was tried. `kept` has those that the written model includes.
        warnings: What else a reader should know.
    """

    def __init__(self, report: FixReport, files_read: Callable[[], Iterable[Path]] = tuple) -> None:
        self._report, self._files_read = report, files_read
        self.id, self.headline, self.code = report.id, report.headline, report.code()
        self.model, self.provider, self.settings = report.model, report.provider, report.settings
        self.out, self.files = report.out, report.files
        self.gain, self.check = report.gain, report.check
        self.output_error, self.allowed_error = report.output_error, report.allowed_error
        self.attempts, self.kept = report.attempts, report.kept
        self.warnings = tuple(map(str, report.warnings))

    @property
    def layers(self) -> "pd.DataFrame":
        """A DataFrame with a row for each layer and recipe: the `error` that it adds alone, and its `saved_ms`."""
        from rooflight.reporting import fix_tables

        return fix_tables.layers(self._report)

    @property
    def curve(self) -> "pd.DataFrame":
        """A DataFrame with a row for each model that the search measured. Pass its `budget` as `error_budget`."""
        from rooflight.reporting import fix_tables

        return fix_tables.curve(self._report)

    def to_dict(self) -> dict[str, Any]:
        """Converts the result to plain data.

        Returns:
            What `rooflight fix --json` prints.
        """
        return self._report.to_dict()

    def figure(self, name: str) -> "go.Figure":
        """Draws one chart of the search for lower precision.

        Args:
            name: "curve" for speed against error, or "layers" for each layer's error against the time that it saves.

        Returns:
            A Plotly figure.

        Raises:
            RooflightError: There is no chart of that name.
        """
        from rooflight.reporting.charts.catalogue import FIX_CHARTS

        return find_chart(FIX_CHARTS, name).draw(self._report)

    def _notebook_charts(self) -> tuple[str, ...]:
        has_data = {"curve": self._report.curve, "layers": self._report.layers}
        return tuple(name for name, data in has_data.items() if data)

    def _document(self) -> "Document":
        from rooflight.reporting.export import contents

        return contents.of_fix(self._report)

    def __repr__(self) -> str:
        return f"<FixResult: {self.headline}>"

    def _repr_html_(self) -> str:
        from rooflight.reporting.panels import panel, styled

        report = self._report
        parts = [
            panel("section", fix_facts.title(report)),
            panel("headline", self.headline),
            panel("tiles", fix_facts.tiles(report)),
            panel("soft", fix_facts.variations(report)),
            panel("table", fix_facts.attempt_rows(report)),
            *(panel("soft", line) for line in fix_facts.other_attempts(report)),
            panel("warnings", report.warnings),
        ]
        if self.code:
            code = Markup('<pre class="tex2jax_ignore mathjax_ignore">{}</pre>').format(self.code)
            parts += [panel("section", "How to load it", fix_facts.settings(report)), code]
        return styled(*parts)
