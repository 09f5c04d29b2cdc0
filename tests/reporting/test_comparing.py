"""The charts and reports of comparisons and sweeps."""

import pytest

from rooflight.analysis.analyse import analyse
from rooflight.experiments.compare.compare import compare_runs
from rooflight.experiments.compare.results import Cell
from rooflight.records.run import Decoding
from rooflight.records.spec import RunSpec
from rooflight.reporting import cells
from rooflight.reporting.charts import curves, front, matrix, standings, waterfall
from rooflight.reporting.comparison_report import ComparisonReport
from rooflight.reporting.sweep_report import SweepReport
from tests.reporting.synthetic import HOSTILE, add, cell, hostile_run, matmul, rope, run_of, sweep_of

FAILED = Cell(RunSpec("synthetic.onnx", dtype="int4"), "cpu, int4", error="It has no <kernel>.")


def comparison():
    before = run_of([add(time_ms=2.0), matmul(time_ms=8.0)], latencies_ms=(10.0,) * 8)
    after = run_of([add(time_ms=3.0), matmul(time_ms=2.0)], latencies_ms=(5.0,) * 8)
    return compare_runs([analyse(before), analyse(after), analyse(before)])


def test_the_waterfall_leads_from_one_total_to_the_other():
    steps = [(step.name, step.start_ms, step.delta_ms) for step in waterfall.steps(comparison())]
    assert steps == [("A", 0, 10), ("MatMul", 10, -6), ("Add", 4, 1), ("B", 0, 5)]


def test_standings_claim_only_clear_differences():
    assert [row.note for row in standings.rows(comparison())] == ["baseline", "2.00× faster", "no clear difference"]


def test_a_comparison_report_gives_tables_and_figures():
    report = ComparisonReport(comparison())
    assert report.blocks.query("block == 'MatMul'")["delta_ms"].tolist() == [0, -6, 0]
    assert [each.kernels["time_ms"].sum() for each in report.reports] == [10, 5, 10]
    assert report.figure("waterfall").data[0].x == (10, -6, 1, 5)


def test_the_matrix_sets_each_cell_against_the_fastest_of_its_size():
    four = cell(n=1), cell("int8", 5, n=1), cell(latency_ms=100, n=8), cell("int8", 400, n=8)
    sweep = sweep_of(*four)
    assert list(matrix.grid(sweep))[1] == ("cpu, int8", "n=1")
    assert [matrix.relative_speed(sweep, each) for each in four] == [0.5, 1, 1, 0.25]


def test_a_sweep_says_when_drift_could_explain_a_lead_and_what_a_dtype_really_did():
    close, clear = (SweepReport(sweep_of(cell(), cell("fp16", ms)))._repr_html_() for ms in (9, 5))
    assert "lead over 1 other cell" in close and "lead over" not in clear
    assert "of the arithmetic runs in fp32" in clear


def test_a_failed_cell_shows_its_reason():
    report = SweepReport(sweep_of(cell(), FAILED))
    assert report.figure("matrix").data[1].text[1] == "<i>failed</i>"
    assert "It has no &lt;kernel&gt;." in report._repr_html_()
    assert report.cells["latency_ms"].isna().tolist() == [False, True]


def test_the_pareto_chart_keeps_cells_with_no_error_and_separates_dominated_ones():
    figure = front.draw(sweep_of(cell(), cell("fp16", 12, 0.001), cell("int8", 4, 0.2), FAILED))
    dominated, best = figure.data
    assert (dominated.x, best.x) == ((12,), (4, 10))
    axis = figure.layout.yaxis
    assert axis.tickvals[axis.ticktext.index("exactly 0")] == pytest.approx(best.y[1])


def test_curves_show_a_verdict_changing_with_size():
    sweep = sweep_of(cell(kernels=[rope(size=4096, time_ms=0.5)], n=4096), cell(kernels=[rope(size=1)], n=1))
    (curve,) = curves.curves(curves.series(sweep)["cpu, as-is"], "n").values()
    assert [(size, block.category) for size, block in curve] == [(1, "overhead"), (4096, "bandwidth")]
    assert [each.name for each in curves.draw(sweep).data[1:]] == ["Bandwidth-bound", "Overhead-bound"]


@pytest.mark.parametrize("text", HOSTILE[:2])
def test_hostile_names_are_only_text(text):
    compared = ComparisonReport(compare_runs([analyse(hostile_run(text)), analyse(run_of([add()]))]))
    swept = SweepReport(sweep_of(*(cell(kernels=hostile_run(text).kernels, **{text: size}) for size in (1, 2))))
    for report in (compared, swept):
        shown = report._repr_html_() + "".join(
            str(report.figure(name).to_plotly_json()) for name in report._NOTEBOOK_CHARTS
        )
        assert "&#60;" in shown and "<img" not in shown and "</script" not in shown


def test_a_sweep_over_a_dimension_marks_the_cell_that_is_fastest_per_item():
    """By hand: 10, 2 and 3 ms for each unit of n."""
    sweep = sweep_of(cell(latency_ms=10, n=1), cell(latency_ms=16, n=8), cell(latency_ms=192, n=64))
    assert "The fastest per unit of n is cpu, as-is, n=8: 2.00 ms" in cells.headline(sweep)
    assert [row["Notes"] for row in cells.rows(sweep)] == ["", "best", ""]
    assert ["★" in text for text in matrix.draw(sweep).data[1].text] == [False, True, False]
    assert [matrix.relative_speed(sweep, each) for each in sweep.cells] == pytest.approx([0.2, 1, 2 / 3])
    assert SweepReport(sweep).cells["best"].tolist() == [False, True, False]


def test_a_longer_cache_is_not_more_tokens():
    def decoded(cached, latency_ms):
        run = run_of([add()], latencies_ms=(latency_ms,), decoding=Decoding("decode", 1, cached))
        return Cell(RunSpec("synthetic.onnx", tokens=cached), f"tokens={cached}", analyse(run))

    assert "The fastest per token is tokens=8: 10.0 ms" in cells.headline(sweep_of(decoded(8, 10), decoded(512, 20)))


def test_only_a_model_with_rotary_embedding_has_a_column_for_it():
    assert "Rotary embedding" not in cells.rows(sweep_of(cell()))[0]
    assert "Rotary embedding" in cells.rows(sweep_of(cell(kernels=[rope()])))[0]
