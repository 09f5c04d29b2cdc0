"""The tables, charts and notebook view of a synthetic trial of fixes."""

import pytest
from msgspec.structs import replace

from rooflight.errors import RooflightError
from rooflight.experiments.fix.results import Attempt, CurvePoint, FixReport, Gain, Layer, OutputCheck, Settings
from rooflight.records.diagnostics import diagnostic
from rooflight.records.spec import RunSpec
from rooflight.reporting import fix_facts
from rooflight.reporting.fix_result import FixResult

MARKUP = "<img src=x>"
GAIN = Gain(10, 5, 0.1, "faster")
NOTHING_KEPT = FixReport("net.onnx", "cpu", 0.05, (), RunSpec("net.onnx"))
SYNTHETIC = replace(
    NOTHING_KEPT,
    attempts=(Attempt("narrow-dtype", MARKUP, "kept", diagnostic("faster", "It is faster."), "cpu", gain=GAIN),),
    out=f"it's {MARKUP}.onnx",
    gain=GAIN,
    check=OutputCheck("l2", 0.04, True, 8, True, worst_error=0.07, worst_sample="3.npz", cosine=0.9992),
    settings=Settings("cpu", None, 1, "all", {}, "loaded = model_path"),
    layers=(
        Layer("first", "", "MatMul", "int8", 0.01, 3.0, True),
        Layer("first", "", "MatMul", "int4", 0.2, 4.0, False),
        Layer(MARKUP, "", "MatMul", "int8", 0.1, -1.0, False),
        Layer("untimed", "", "Conv", "int8", 0.001, None, False),
    ),
    curve=(
        CurvePoint(0.04, 2.0, "1 int8", 0.046, True),
        CurvePoint(0.1, 1.8, "2 int8", 0.12, False),
        CurvePoint(0.2, 2.4, "1 int4", 0.23, False),
    ),
)


def test_the_tables_rank_layers_by_error_and_mark_the_front():
    result = FixResult(SYNTHETIC)
    assert list(result.layers.error) == [0.2, 0.1, 0.01, 0.001]
    assert list(result.layers.saved_ms.isna()) == [False, False, False, True]
    assert list(result.curve.pareto_optimal) == [True, False, True]
    shown = [(layer.name, layer.recipe) for layer in fix_facts.one_recipe_per_layer(SYNTHETIC)]
    assert shown == [(MARKUP, "int8"), ("first", "int8"), ("untimed", "int8")]


def test_the_charts_hold_the_measured_points_and_no_unknown_ones():
    result = FixResult(SYNTHETIC)
    curve = {trace.name: list(zip(trace.x, trace.y, strict=True)) for trace in result.figure("curve").data}
    assert curve == {"Pareto-optimal": [(0.04, 2), (0.2, 2.4)], "Beaten": [(0.1, 1.8)], "Written": [(0.04, 2)]}
    layers = {trace.name: list(zip(trace.x, trace.y, strict=True)) for trace in result.figure("layers").data}
    assert layers == {"int8": [(-1, 0.1)], "int4": [(4, 0.2)], "int8, used": [(3, 0.01)]}
    with pytest.raises(RooflightError, match="Did you mean 'layers'"):
        result.figure("layer")


def test_names_stay_text():
    result = FixResult(SYNTHETIC)
    assert MARKUP not in result._repr_html_() + str(result.figure("layers").to_plotly_json())
    variables = {}
    exec(result.code, variables)
    assert variables["loaded"] == SYNTHETIC.out


def test_only_figures_that_mean_something_are_shown():
    figures = {tile.name: tile.figure for tile in fix_facts.tiles(SYNTHETIC)}
    assert figures == {"Speed": "2.00×", "Error (l2)": "0.040", "Worst case": "0.070", "Cosine similarity": "0.99920"}


def test_a_trial_that_kept_nothing_can_be_shown_too():
    result = FixResult(NOTHING_KEPT)
    assert (result.code, result._notebook_charts(), len(result.layers), len(result.curve)) == (None, (), 0, 0)
    assert not result.figure("curve").data and not result.figure("layers").data
    assert "No fix was kept" in result._repr_html_()
