"""The trial's decisions. Models really run; the race's verdicts are scripted, so that no test depends on a clock."""

import numpy as np
import onnx
import pytest

from rooflight.errors import Cancelled, RooflightError
from rooflight.execution.control import Control
from rooflight.experiments.compare.results import Change
from rooflight.experiments.fix import trial
from rooflight.experiments.fix.fix import Candidate, on_proto
from rooflight.experiments.fix.trial import try_fixes
from rooflight.records.spec import RunSpec
from tests.analysis.patterns.spellings import ANGLES, HEADS, Sketch, Spelling, rotary_model
from tests.analysis.patterns.test_blocks import layer_norm
from tests.graphs import dense, model, node, saved, value, weight

FASTER, SAME, SLOWER = (10, 5, 0.1, "faster"), (10, 9.9, 0.1, "no clear difference"), (10, 20, 0.1, "slower")


@pytest.fixture
def attempt(monkeypatch, tmp_path):
    def attempt(proto, *races, only=(), budget=None, **spec):
        """Each of `races` must be used."""
        script = list(races)
        monkeypatch.setattr(trial, "ab_benchmark", lambda *_: [Change(*script.pop(0))])
        monkeypatch.setattr(trial._Trial, "predictions", {"fuse-rotary": 4.0})
        path = saved(proto, tmp_path)
        before = path.read_bytes()
        report = try_fixes(RunSpec(str(path), **spec), tmp_path / "out.onnx", only, budget, Control())
        assert not script
        assert path.read_bytes() == before
        assert (tmp_path / "out.onnx").exists() == bool(report.kept) == bool(report.out)
        return report

    return attempt


def outcomes(report):
    return [(each.id, each.outcome) for each in report.attempts if each.outcome != "not applicable"]


def ops(report):
    return [each.op_type for each in onnx.load(report.out).graph.node]


def test_fixes_that_help_are_kept_on_top_of_each_other(attempt):
    report = attempt(rotary_model(Spelling()), FASTER, FASTER, (10, 2, 0.1, "faster"), dims={"length": 6})
    assert outcomes(report) == [("fuse-rotary", "kept"), ("fix-dims", "kept")]
    assert (report.kept[0].predicted_ms, report.kept[0].gain.saved_ms, report.gain.speedup) == (4, 5, 5)
    assert "RotaryEmbedding" in ops(report)
    assert [dim.dim_value for dim in onnx.load(report.out).graph.input[0].type.tensor_type.shape.dim][1:] == [3, 6, 8]


def test_without_a_clear_gain_nothing_is_written_and_guessed_sizes_are_never_fixed(attempt):
    assert outcomes(attempt(rotary_model(Spelling()), SAME)) == [("fuse-rotary", "no gain")]


def test_a_fix_that_is_asked_for_is_written_even_if_slower(attempt):
    report = attempt(rotary_model(Spelling()), SLOWER, only=("fix-dims",))
    assert outcomes(report) == [("fix-dims", "kept")]
    assert (report.gain.verdict, report.gain.speedup) == ("slower", 0.5)


@pytest.mark.parametrize(
    ("equal", "passes", "tried"), [(True, 1, ["kept", "no gain"]), (False, 2, ["rejected", "kept"])]
)
def test_given_tables_decide_whether_one_pass_will_do(equal, passes, tried, attempt, tmp_path):
    angles = np.hstack([ANGLES, ANGLES + (not equal)])[None, None]
    x = np.random.default_rng(0).standard_normal((1, HEADS, *angles.shape[2:]), np.float32)
    np.savez(tmp_path / "given.npz", x=x, cos=np.cos(angles), sin=np.sin(angles))
    given = (str(tmp_path / "given.npz"),)
    races = (FASTER, SAME, FASTER) if equal else (FASTER,)
    report = attempt(rotary_model(Spelling(tables="given")), *races, only=("fuse-rotary",), inputs=given)
    assert [each.outcome for each in report.attempts] == tried
    assert ops(report).count("RotaryEmbedding") == passes
    assert ("only for inputs" in report.kept[0].notes[0]) == equal


def test_openvino_runs_the_fused_op_with_open_dimensions(attempt):
    single = {"INFERENCE_PRECISION_HINT": "f32"}
    report = attempt(rotary_model(Spelling(rest=6)), SAME, only=("fuse-rotary",), provider="openvino", options=single)
    assert outcomes(report) == [("fuse-rotary", "kept")]


def test_a_narrower_dtype_needs_a_budget(attempt):
    (only,) = attempt(dense(), only=("narrow-dtype",)).attempts
    assert only.outcome == "not applicable"
    assert "--error-budget" in only.reason


def test_a_dtype_past_the_budget_is_rejected_and_says_so(attempt):
    (only,) = attempt(dense(), only=("narrow-dtype",), budget=1e-5, dtype="int8-dynamic").attempts
    assert only.outcome == "rejected"
    assert 1e-5 < only.output_error < 0.1
    assert "past the error budget of 1e-05" in only.reason


def test_the_fastest_dtype_within_the_budget_is_kept_and_raced_afresh(attempt):
    report = attempt(dense(), FASTER, (10, 2, 0.1, "faster"), SAME, SLOWER, (10, 4, 0.1, "faster"), budget=0.2)
    assert [outcome for _, outcome in outcomes(report)] == ["beaten", "kept", "no gain", "no gain"]
    assert report.gain.speedup == 2.5
    assert "QuantizeLinear" in ops(report)


def test_transformer_fusions_reach_weights_that_were_never_loaded(attempt):
    g = Sketch()
    normal = layer_norm(g)
    g.weights += [weight("w", 32, 2048), weight("bias", 2048)]
    hidden = g("Add", g("MatMul", normal, "w"), "bias")
    gelu = g("Mul", g("Mul", hidden, g("Add", g("Erf", g("Div", hidden, 2**0.5)), 1.0)), 0.5)
    report = attempt(g.model([value("x", [1, 4, 32])], gelu), SAME, only=("fuse-transformer",))
    assert ops(report) == ["LayerNormalization", "MatMul", "BiasGelu"]
    assert report.output_error < 1e-5


def test_random_outputs_prove_nothing(attempt):
    noisy = model([node("RandomNormalLike", "x", "y")], [value("x", ["n"])], [value("y", ["n"])])
    report = attempt(noisy, only=("fix-dims",))
    assert outcomes(report) == [("fix-dims", "rejected")]
    assert "'y'" in report.warnings[-1]


def test_a_fix_that_breaks_the_model_fails_and_the_others_go_on(attempt, monkeypatch):
    def broken(subject):
        changed = subject.prepared.model.copy()
        changed.graph.node[0].op_type = "Unheard"
        return {"broken": lambda: Candidate(on_proto(subject, changed), "broken")}

    monkeypatch.setattr(trial, "FIXES", {"break": broken, **trial.FIXES})
    assert outcomes(attempt(rotary_model(Spelling()), FASTER)) == [("break", "failed"), ("fuse-rotary", "kept")]


def test_cancelling_writes_nothing(tmp_path):
    control = Control(lambda stage, done: "fuse-rotary" in stage and control.cancel.set())
    with pytest.raises(Cancelled):
        try_fixes(RunSpec(str(saved(rotary_model(Spelling()), tmp_path))), tmp_path / "out.onnx", (), None, control)
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]


@pytest.mark.parametrize(
    ("out", "only", "budget", "words"),
    [
        ("model.onnx", (), None, "would be lost"),
        ("link.onnx", (), None, "would be lost"),
        ("weights.data", (), None, "would be lost"),
        ("weights", (), None, "would be lost"),
        (".", (), None, "is a folder"),
        ("model.onnx/out.onnx", (), None, "Could not write"),
        ("out.onnx", ("fuse-rotory",), None, "Did you mean 'fuse-rotary'"),
        ("out.onnx", (), -1, "error budget"),
        ("out.onnx", (), float("nan"), "error budget"),
    ],
)
def test_bad_requests_are_refused(out, only, budget, words, tmp_path):
    onnx.save(dense(), tmp_path / "model.onnx", save_as_external_data=True, location="weights.data")
    (tmp_path / "link.onnx").hardlink_to(tmp_path / "model.onnx")
    with pytest.raises(RooflightError, match=words):
        try_fixes(RunSpec(str(tmp_path / "model.onnx")), tmp_path / out, only, budget, Control())
