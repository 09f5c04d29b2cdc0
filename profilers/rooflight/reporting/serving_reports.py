"""The reports that `rooflight.throughput` and `rooflight.generate` return."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from rooflight.experiments.generate.results import Generation
from rooflight.experiments.throughput.results import Throughput
from rooflight.reporting import generation_facts, throughput_facts
from rooflight.reporting.display import find_chart
from rooflight.reporting.result_report import ResultReport

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

    from rooflight.reporting.charts.catalogue import Chart
    from rooflight.reporting.export.document import Document

Result = TypeVar("Result", Throughput, Generation)


class _ServingReport(ResultReport, Generic[Result]):
    def __init__(self, result: Result, headline: str, files_read: Callable[[], Iterable[Path]]) -> None:
        self._result: Result = result
        self._files_read = files_read
        self.id, self.headline = result.id, headline
        self.warnings = tuple(map(str, result.warnings))

    def figure(self, name: str) -> "go.Figure":
        """Draws one chart.

        Args:
            name: For a search, "throughput". For a generation, "rate" or "time".

        Returns:
            A Plotly figure.

        Raises:
            RooflightError: There is no chart of that name.
        """
        return self._chart(name).draw(self._result)

    def _chart(self, name: str) -> "Chart[Any]":
        from rooflight.reporting.charts import answer_time, decode_rate, throughput

        charts: dict[str, Chart[Any]] = {"throughput": throughput, "rate": decode_rate, "time": answer_time}
        return find_chart({each: charts[each] for each in self._NOTEBOOK_CHARTS}, name)

    def _document(self) -> "Document":
        from rooflight.reporting.export import serving

        return serving.of_result(self._result)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.headline}>"

    def _repr_html_(self) -> str:
        from rooflight.reporting.panels import panel, styled

        document = self._document()
        figures, remarks = document.sections[:2]
        return styled(
            *(panel("headline", each) for each in document.headlines),
            panel("tiles", figures.tiles),
            panel("table", figures.rows),
            panel("remarks", remarks.notes, self.warnings),
        )


class ThroughputReport(_ServingReport[Throughput]):
    """The settings that a throughput search measured, and the best of them.

    Attributes:
        id: Its id in the history.
        headline: The best setting, in a sentence.
        best: That setting's row of `cells`, as a dict. It is None if no setting met the limit.
        code: Python that serves the model at that setting, or None.
        warnings: Reasons to trust the figures less.
    """

    _NOTEBOOK_CHARTS = ("throughput",)

    def __init__(self, result: Throughput, files_read: Callable[[], Iterable[Path]] = tuple) -> None:
        super().__init__(result, throughput_facts.headline(result), files_read)
        self.best = throughput_facts.summarise_cell(result, result.best) if result.best else None
        self.code = result.code or None

    @property
    def cells(self) -> "pd.DataFrame":
        """A DataFrame with one row for each setting that was measured. An unknown p99 is NaN."""
        import pandas as pd

        return pd.DataFrame(self.to_dict()["cells"]).astype({"p99_ms": float})

    def to_dict(self) -> dict[str, Any]:
        """Returns what `rooflight throughput --json` prints."""
        return throughput_facts.summarise(self._result)


class GenerationReport(_ServingReport[Generation]):
    """A whole answer of each model in each dtype.

    Attributes:
        id: Its id in the history.
        headline: What the first side's answer takes, and how the others compare.
        first_token_ms, tokens_per_s, total_ms, peak_memory_bytes: The first side's figures.
        tokens: The ids of its answer.
        text: That answer in words, if the prompt was real and the model has a tokenizer.
        warnings: Reasons to trust the figures less.
    """

    _NOTEBOOK_CHARTS = ("rate", "time")

    def __init__(self, result: Generation, files_read: Callable[[], Iterable[Path]] = tuple) -> None:
        super().__init__(result, " ".join(generation_facts.headlines(result)), files_read)
        first = result.sides[0]
        self.first_token_ms, self.total_ms = first.typical.first_token_ms, first.typical.total_ms
        self.tokens_per_s, self.peak_memory_bytes = first.tokens_per_s, first.peak_memory_bytes
        self.tokens, self.text = list(first.tokens), first.text

    @property
    def sides(self) -> "pd.DataFrame":
        """A DataFrame with one row for each model in each dtype. An unknown figure is NaN."""
        import pandas as pd

        sides = self._result.sides
        may_be_unknown = ("tokens_per_s", "top1_agreement", "perplexity", "perplexity_ratio")
        rows = [generation_facts.side_figures(side, sides[0]) for side in sides]
        return pd.DataFrame(rows).astype(dict.fromkeys(may_be_unknown, float))

    def to_dict(self) -> dict[str, Any]:
        """Returns what `rooflight generate --json` prints."""
        return generation_facts.summarise(self._result)
