"""The contents of a run's charts."""

import html
import math
import re

import pytest

from rooflight.analysis.analyse import analyse
from rooflight.records.ceilings import Ceilings, MemoryLevel
from rooflight.records.run import ProviderInfo
from rooflight.reporting import facts, tiles
from rooflight.reporting.blocks import DisplayOptions, View
from rooflight.reporting.charts import bandwidth, frame, memory, neighbourhood, roofline, time, timeline, treemap
from rooflight.reporting.charts.catalogue import RUN_CHARTS
from rooflight.reporting.palette import COLOURS
from rooflight.reporting.report import Report
from tests.reporting.synthetic import HOSTILE, add, hostile_run, matmul, op, rope, run_of, view_of
from tests.runs import structure


def trace(figure, name):
    return next(each for each in figure.data if (each.name or "").startswith(name))


def texts(value):
    if isinstance(value, dict):
        return [text for each in value.values() for text in texts(each)]
    if isinstance(value, list | tuple):
        return [text for each in value for text in texts(each)]
    return [value] if isinstance(value, str) else []


def test_time_bars_are_split_by_verdict_and_carry_their_share():
    figure = time.draw(view_of([add("big", 3.0), add("tiny", 1.0, size=4), matmul(time_ms=6.0)]))
    assert figure.layout.yaxis.ticktext == ("MatMul", "Add")
    assert [list(trace(figure, name).x) for name in ("Compute", "Bandwidth", "Slow kernel")] == [[6, 0], [0, 3], [0, 1]]
    assert trace(figure, "Bandwidth").marker.color == COLOURS["bandwidth"]
    assert [row.note for row in time.rows(view_of([add(time_ms=4.0), matmul(time_ms=6.0)]))] == [
        "6.00 ms · 60%",
        "4.00 ms · 40%",
    ]


def test_the_rest_is_summed_and_rotary_embedding_keeps_its_row():
    others = [op(f"k{i}", f"Op{i}", 1.0 + i, (8,), (8,)) for i in range(20)]
    rows = time.rows(view_of([*others, rope()], rows=5))
    assert [row.label for row in rows[4:]] == ["Op15", "<b>Rotary embedding (fused)</b>", "<i>15 more</i>"]
    assert sum(rows[-1].times_ms.values()) == pytest.approx(120)  # 1 + 2 + ... + 15
    assert time.rows(view_of([rope("node")], by="kernel"))[0].label == "<b>node · RotaryEmbedding</b>"


def test_bandwidth_is_bytes_over_time_beside_its_ceiling():
    figure = bandwidth.draw(view_of([add(time_ms=2.0)]))
    assert trace(figure, "achieved").x[0] == pytest.approx(6)
    assert trace(figure, "ceiling").x[0] == pytest.approx(10)
    assert [shape.x0 for shape in figure.layout.shapes] == [10]


@pytest.mark.parametrize(("time_ms", "gbps"), [(0.6, 20), (0.006, 2000)])
def test_a_rate_above_the_peak_is_flagged_and_not_clipped(time_ms, gbps):
    view = view_of([add(time_ms=time_ms)])
    bars, points = bandwidth.draw(view), roofline.draw(view)
    axis = bars.layout.xaxis
    assert trace(bars, "achieved").x[0] == pytest.approx(gbps)
    assert gbps < (10 ** axis.range[1] if axis.type == "log" else axis.range[1])
    assert "above peak" in bars.layout.yaxis2.ticktext[0]
    assert trace(points, "Above peak").y[0] == pytest.approx(gbps / 12)
    assert gbps / 12 < 10 ** points.layout.yaxis.range[1]


def test_roofline_places_points_and_roofs():
    figure = roofline.draw(view_of([add(time_ms=2.0), matmul(time_ms=5.0)]))
    assert (trace(figure, "Bandwidth").x[0], trace(figure, "Bandwidth").y[0]) == pytest.approx((1 / 12, 0.5))
    assert (trace(figure, "Compute").x[0], trace(figure, "Compute").y[0]) == pytest.approx((250 / 3, 50))
    assert (trace(figure, "DRAM").x[1], trace(figure, "DRAM").y[1]) == (10, 100)  # the ridge


@pytest.mark.parametrize("by", ["pattern", "op", "module", "kernel"])
def test_host_times_never_reach_the_roofline_or_get_a_rate(by):
    view = view_of([add(timing="host"), matmul(timing="host")], by=by)
    assert roofline.points(view) == []
    assert {bandwidth.note(block) for block in view.blocks} == {"unknown: enqueue time"}
    assert set(trace(bandwidth.draw(view), "achieved").x) == {None}


def test_isolated_times_are_marked():
    view = view_of([add(timing="isolated")])
    assert "open" in trace(roofline.draw(view), "Bandwidth").marker.symbol[0]
    assert "isolated" in time.rows(view)[0].note
    assert "isolated" in bandwidth.note(view.blocks[0])
    assert "isolated" in timeline.lane_of(view.kernels[0])


def test_unknown_is_not_zero():
    view = view_of([add(time_ms=None), op("custom", "Mystery", 9.0, None, None), matmul(time_ms=1.0)])
    assert time.rows(view)[-1].note == "unknown"
    assert bandwidth.note(view.blocks[0]) == "unknown"
    assert [tile.figure for tile in tiles.headline(view.analysis)[2:]] == ["unknown", "unknown"]


def test_search_filter_and_highlight():
    kernels = [add("/enc/Sum"), add("/dec/sum"), matmul("/enc/product")]
    assert [k.kernel.name for k in view_of(kernels, search="ENC sum").kernels] == ["/enc/Sum"]
    assert [k.kernel.name for k in view_of(kernels, categories=("compute",)).kernels] == ["/enc/product"]
    assert view_of(kernels, search="product").blocks[0].group.share == pytest.approx(5 / 9)  # still of the whole
    for name in ("time", "bandwidth", "roofline", "modules", "timeline"):
        drawn = texts(
            [
                each.to_plotly_json().get("marker")
                for each in RUN_CHARTS[name].draw(view_of(kernels, highlight=True)).data
            ]
        )
        assert COLOURS["bandwidth"] in drawn and COLOURS["compute"] not in drawn, name


def test_treemap_leaves_hold_all_the_time_once():
    kernels = [k for n in range(3) for k in (add(f"/m/layers.{n}/mlp/add"), matmul(f"/m/layers.{n}/attn/mm"))]
    found = treemap.tiles(view_of([*kernels, add("/head/add", 1.0), add("bare", 0.5)]))
    leaves = {tile.label: tile.block.group.time_ms for tile in found if tile.leaf}
    assert leaves == {"mlp: Add": 6, "attn: MatMul": 15, "head: Add": 1, "(no module): Add": 0.5}
    assert {tile.parent for tile in found} <= {"", *(tile.id for tile in found)}


def test_timeline_has_a_lane_for_each_device():
    kernels = [matmul(timing="device", provider="gpu"), add("copy", 1.0, added="copy"), add(note="no kernel")]
    spans = timeline.spans(view_of(kernels), timeline.lane_of, 0)
    assert [(s.lane, s.start_ms, s.end_ms) for s in spans] == [
        ("gpu", 0, 5),
        ("host-device copies", 5, 6),
        ("cpu", 6, 8),
    ]


def test_copies_and_fallbacks_are_listed_with_cost_and_reason():
    kernels = [matmul(timing="device", provider="gpu"), add("copy", 1.0, added="copy"), add(note="no kernel")]
    rows = facts.off_device(analyse(run_of(kernels, provider=ProviderInfo("gpu", "gpu"))))
    assert [(row["What"], row["Time"], row["Reason"]) for row in rows] == [
        ("Add on the CPU", "2.00 ms", "no kernel"),
        ("host-device copy", "1.00 ms", ""),
    ]
    assert facts.off_device(analyse(run_of([add()]))) == []


def test_charts_stay_small_however_many_kernels_there_are():
    kernels = [add(f"/m/l.{i % 50}/k{i}", 0.01 + i % 7 / 100, size=1000) for i in range(6000)]
    kernels[4321] = add("peak", size=10**8)
    view = view_of(kernels, by="kernel")
    for name, chart in RUN_CHARTS.items():
        marks = sum(len(texts(each.to_plotly_json().get("hovertext"))) for each in chart.draw(view).data)
        assert marks <= 2 * view.display_options.marks, name
    assert max(memory.steps(view), key=memory.steps(view).get) == 4321
    assert sum(s.end_ms - s.start_ms for s in timeline.spans(view, timeline.lane_of, 1.0)) == pytest.approx(
        view.analysis.kernel_ms
    )


def test_neighbourhood_flows_downwards_and_stays_near():
    graph = structure(*(f"n{i} Neg v{i} -> v{i + 1}" for i in range(9)))
    nodes = neighbourhood.nearby(graph, ["n4", "absent"])
    assert [node.name for node in nodes] == ["n2", "n3", "n4", "n5", "n6"]
    assert [row for _, row in neighbourhood.node_positions(nodes).values()] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("name", RUN_CHARTS)
def test_every_chart_has_units_and_survives_a_bare_run(name):
    chart = RUN_CHARTS[name]
    figure = chart.draw(view_of([add(), matmul()]))
    titles = [axis.title.text for axis in (figure.layout.xaxis, figure.layout.yaxis) if axis.title.text]
    assert name == "modules" or any(re.search(r"\((ms|GB/s|GFLOP/s|MB)\)", title) for title in titles)
    for kernels in ([], [add(time_ms=None)], [add(time_ms=0.0)], [add()]):
        for ceilings in (Ceilings(), Ceilings(gflops={"fp32": 1.0}), Ceilings().overridden(5, None)):
            layout = chart.draw(View(analyse(run_of(kernels, latencies_ms=(), ceilings=ceilings)))).layout
            assert all(map(math.isfinite, [*(layout.xaxis.range or ()), *(layout.yaxis.range or ())]))


@pytest.mark.parametrize("text", HOSTILE)
def test_hostile_names_are_only_text(text):
    assert html.unescape(frame.escape(text)) == text
    analysis = analyse(hostile_run(text))
    figures = [
        chart.draw(View(analysis, DisplayOptions(by=by))) for chart in RUN_CHARTS.values() for by in ("op", "kernel")
    ]
    figures.append(neighbourhood.draw(analysis.run.graph, [text], "compute"))
    shown = [each for figure in figures for each in texts(figure.to_plotly_json()) if "<extra>" not in each]
    assert any(text in html.unescape(each) for each in shown)
    for each in shown:
        assert not re.search(r"<(?!/?(b|i|br|span)\b)|<b>bold|\$|%\{|#000001|&amp;", each)


@pytest.mark.parametrize("figure", [-1.0, 0.0, 1e-300, 1e300])
def test_absurd_figures_in_a_run_file_still_draw(figure):
    ceilings = Ceilings((MemoryLevel("L1", figure), MemoryLevel("DRAM", figure)), {"fp32": figure}, figure)
    odd = (
        run_of([add(time_ms=figure), matmul()], latencies_ms=(figure,) * 7),
        run_of([add(), matmul()], ceilings=ceilings),
    )
    for run in odd:
        assert Report(run)._repr_html_()
        for chart in RUN_CHARTS.values():
            assert chart.draw(View(analyse(run))).layout.height
