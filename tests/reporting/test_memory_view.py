"""Memory figures of synthetic runs. Each tensor has 4,000 bytes."""

import pytest

from rooflight.analysis.advice.rules import advise
from rooflight.records.memory import Arena, Memory
from rooflight.reporting.blocks import View
from rooflight.reporting.charts import memory
from rooflight.reporting.memory_view import memory_json, memory_panel
from tests.analysis.machine import analysed
from tests.runs import kernel

KERNELS = (
    kernel("<b>a", "Relu"),
    kernel("b", "Relu", inputs="<b>a"),
    kernel("c", "Add", inputs="<b>a b"),
    kernel("d", "Relu", inputs="c"),
)


def test_the_tensors_at_the_peak_are_listed_with_their_writers():
    figures = memory_json(analysed(*KERNELS))
    assert (figures["activations_bytes"], figures["peak_kernel"]) == (16_000, "c")
    writers = {each["name"]: each["kernel"] for each in figures["live_at_peak"]}
    assert writers == {"x": None, "<b>a": "<b>a", "b": "b", "c": "c"}
    html = memory_panel(analysed(*KERNELS))
    assert "&lt;b&gt;a and 1 like it" in html
    assert "<b>a" not in html


def test_what_was_not_measured_is_unknown():
    figures = memory_json(analysed(*KERNELS))
    assert [figures[key] for key in ("after_load_bytes", "peak_bytes", "arena_held_bytes")] == [None] * 3
    assert [trace.name for trace in memory.draw(View(analysed(*KERNELS))).data] == ["Modelled"]


def test_the_measured_curve_is_beside_the_modelled_one():
    arena = Arena(3e6, 4e6, 4e6, {"b": 2e6, "c": 3e6})
    _, measured = memory.draw(View(analysed(*KERNELS, memory=Memory(arena=arena)))).data
    assert (measured.x, measured.y) == ((2, 3), (2, 3))


@pytest.mark.parametrize(
    ("megabytes", "found"),
    [((100, 128, 256), True), ((10, 16, 32), False), ((1000, 1024, 1100), False), ((100, 256, 256), False)],
)
def test_an_arena_that_grew_far_past_its_need_is_a_finding(megabytes, found):
    analysis = analysed(*KERNELS, memory=Memory(arena=Arena(*(size * 10**6 for size in megabytes))))
    findings = [each for each in advise(analysis) if each.id == "memory-arena"]
    assert len(findings) == found
    for each in findings:
        assert each.recoverable_ms is None
        assert "holds 256 MB for tensors that need 100 MB" in each.text
