"""The trial's decisions. Models really run and are really checked; latencies are synthetic, so no clock matters."""

import json
from types import SimpleNamespace

import msgspec
import numpy as np
import onnx
import pytest

from rooflight.api.fixing import spec_for_fixed_model
from rooflight.errors import Cancelled, RooflightError
from rooflight.execution.control import Control
from rooflight.experiments.compare import ab_benchmark
from rooflight.experiments.fix import baseline, progress, settings, steps, trial
from rooflight.experiments.fix.fix import Candidate, on_proto
from rooflight.experiments.fix.precision import curve
from rooflight.experiments.fix.precision.results import LayerOption, PrecisionPoint, PrecisionSearch
from rooflight.experiments.fix.request import FixRequest
from rooflight.experiments.fix.results import FixReport, Gain
from rooflight.experiments.fix.trial import try_fixes
from rooflight.records.spec import RunSpec
from tests.analysis.patterns.spellings import ANGLES, HEADS, Spelling, rotary_model
from tests.graphs import dense, model, node, saved, value, weight


def ops(path):
    return [each.op_type for each in onnx.load(path, load_external_data=False).graph.node]


def faster_with(op, factor=2):
    """Synthetic latencies: 10 ms, which each node of that op divides by the factor."""
    return lambda session: 10 / factor ** ops(session.model).count(op)


@pytest.fixture
def run_trial(monkeypatch, tmp_path, in_process):
    def run_trial(proto, latency_ms=lambda session: 10, spec=None, control=None, **request):
        def run_round(sessions, executor, turns=6):
            return [[latency_ms(each)] * turns for each in sessions]

        monkeypatch.setattr(ab_benchmark, "run_round", run_round)
        monkeypatch.setattr(curve, "run_round", run_round)
        monkeypatch.setattr(baseline.Baseline, "_analysis", None)
        monkeypatch.setattr(trial, "busy_warnings", list)
        monkeypatch.setattr(settings, "_thread_counts", lambda: [1, 3])
        path = saved(proto, tmp_path)
        before = path.read_bytes()
        out = tmp_path / "out.onnx"
        report = try_fixes(RunSpec(str(path), **(spec or {})), out, FixRequest(**request), control or Control())
        assert path.read_bytes() == before
        assert out.exists() == bool(report.kept) == bool(report.out)
        assert msgspec.json.decode(msgspec.json.encode(report), type=FixReport) == report
        assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["headline"] == report.headline
        return report

    return run_trial


def outcomes(report):
    tried = [each for each in report.attempts if each.outcome != "not applicable"]
    return [(each.id, each.outcome) for each in tried if (each.id, each.outcome) != ("settings", "no gain")]


def synthetic_model():
    return model([node("Neg", "x", "y")], [value("x", ["n", 8])], [value("y", ["n", 8])])


def scaled(subject, factor):
    """Multiplies the output by a factor in a further Mul node, which gives a relative L2 error of |factor - 1|."""
    changed = onnx.ModelProto()
    changed.CopyFrom(subject.prepared.model.proto)
    name = f"step{len(changed.graph.node)}"
    changed.graph.node[-1].output[0] = name
    changed.graph.initializer.append(onnx.numpy_helper.from_array(np.array(factor, np.float32), f"{name}_factor"))
    changed.graph.node.append(onnx.helper.make_node("Mul", [name, f"{name}_factor"], ["y"]))
    return Candidate(on_proto(subject, changed), f"times {factor}", ("It is synthetic.",))


@pytest.fixture
def synthetic_rewrites(monkeypatch):
    def install(**factors):
        rewrites = {name: lambda subject, by=by: {"": lambda: scaled(subject, by)} for name, by in factors.items()}
        monkeypatch.setattr(steps, "REWRITES", rewrites)
        monkeypatch.setattr(trial, "REWRITES", rewrites)

    return install


@pytest.fixture
def synthetic_search(monkeypatch):
    def install(*points, then=lambda context: None):
        """Each point is the error that the search claims, and the one that its model has. The last is the best."""

        def search(prepared, context, evaluator, budget, keep, dtype, deadline, on_better):
            subject = SimpleNamespace(prepared=prepared, context=context)
            found = [
                PrecisionPoint(claimed, 2 + index, {f"layer {index}": "int8"}, scaled(subject, 1 + real))
                for index, (claimed, real) in enumerate(points)
            ]
            for point in found:
                on_better(point)
            then(context)
            layers = [LayerOption(f"layer {index}", "", "MatMul", "int8", 0.01, 4.0) for index in range(len(points))]
            return PrecisionSearch(tuple(layers), tuple(found), found[-1] if found else None)

        monkeypatch.setattr(steps, "search_precision", search)

    return install


def test_a_fix_that_helps_is_kept_and_dimensions_stay_dynamic(run_trial):
    report = run_trial(rotary_model(Spelling()), faster_with("RotaryEmbedding"), {"dims": {"length": 6}})
    assert outcomes(report) == [("fuse-rotary", "kept")]
    assert (report.kept[0].gain.saved_ms, report.gain.speedup) == (pytest.approx(5), pytest.approx(2))
    assert onnx.load(report.out).graph.input[0].type.tensor_type.shape.dim[2].dim_param == "length"
    assert "not from real data" in report.headline


def test_without_a_gain_nothing_is_written(run_trial):
    assert outcomes(run_trial(rotary_model(Spelling()))) == [("fuse-rotary", "no gain")]


def test_a_fix_that_is_asked_for_is_written_even_if_slower(run_trial):
    report = run_trial(rotary_model(Spelling()), faster_with("RotaryEmbedding", 0.5), only=("fuse-rotary", "fix-dims"))
    assert outcomes(report) == [("fuse-rotary", "kept"), ("fix-dims", "kept")]
    assert (report.gain.verdict, report.gain.speedup) == ("slower", pytest.approx(0.5))
    assert "takes only these shapes" in report.headline


def test_gains_within_the_noise_are_kept_if_they_are_clear_together(run_trial, synthetic_rewrites):
    synthetic_rewrites(first=1, wrong=1.01, second=1)
    report = run_trial(synthetic_model(), faster_with("Mul", 1.025))
    assert outcomes(report) == [("first", "kept"), ("wrong", "rejected"), ("second", "kept")]
    assert [each.gain.verdict for each in report.kept] == ["no clear difference"] * 2
    assert (report.gain.verdict, report.gain.speedup) == ("faster", pytest.approx(1.025**2))
    assert report.attempts[1].output_error == pytest.approx(0.01, rel=1e-3)
    assert "{--error-budget}" in report.attempts[1].reason.template


def test_a_gain_within_the_noise_is_withdrawn_if_it_stays_alone(run_trial, synthetic_rewrites):
    synthetic_rewrites(first=1)
    report = run_trial(synthetic_model(), faster_with("Mul", 1.025))
    assert (outcomes(report), report.attempts[0].reason.code) == ([("first", "no gain")], "no-gain-together")


@pytest.mark.parametrize(("speedup", "outcome"), [(1.05, "no gain"), (1.1, "kept")])
def test_a_large_gain_in_noisy_races_is_written(speedup, outcome, run_trial, synthetic_rewrites, monkeypatch):
    noisy = Gain(10 * speedup, 10, 0.2, "no clear difference")
    monkeypatch.setattr("rooflight.experiments.fix.trial.full_race", lambda *_: noisy)
    synthetic_rewrites(first=1)
    assert outcomes(run_trial(synthetic_model(), faster_with("Mul", 1.025))) == [("first", outcome)]


@pytest.mark.parametrize(
    ("equal", "passes", "tried"), [(True, 1, ["kept", "no gain"]), (False, 2, ["rejected", "kept"])]
)
def test_given_tables_decide_whether_one_pass_will_do(equal, passes, tried, run_trial, tmp_path):
    angles = np.hstack([ANGLES, ANGLES + (not equal)])[None, None]
    x = np.random.default_rng(0).standard_normal((1, HEADS, *angles.shape[2:]), np.float32)
    np.savez(tmp_path / "given.npz", x=x, cos=np.cos(angles), sin=np.sin(angles))
    report = run_trial(
        rotary_model(Spelling(tables="given")),
        lambda session: 5 if ops(session.model).count("RotaryEmbedding") == 1 else 10,
        {"inputs": (str(tmp_path / "given.npz"),)},
        only=("fuse-rotary",),
    )
    assert [each.outcome for each in report.attempts] == tried
    assert ops(report.out).count("RotaryEmbedding") == passes
    assert ("only for inputs" in report.headline) == equal
    assert "not from real data" not in report.headline


def test_settings_that_gain_are_combined_and_the_code_applies_them(run_trial):
    def latency_ms(session):
        spins = session.target.config.get("session.intra_op.allow_spinning") != "0"
        return {None: 10, 1: 8, 3: 6}[session.target.threads] - (0 if spins else 1)

    report = run_trial(synthetic_model(), latency_ms)
    assert [(each.change, each.gain.after_ms) for each in report.kept] == [("3 threads, no spinning", pytest.approx(5))]
    assert "Only settings gain" in report.headline
    variables = {}
    exec(report.code(), variables)
    options = variables["session"].get_session_options()
    assert (options.intra_op_num_threads, options.get_session_config_entry("session.intra_op.allow_spinning")) == (
        3,
        "0",
    )
    assert variables["session"].run(None, {"x": np.ones((2, 8), np.float32)})[0].sum() == -16
    again = spec_for_fixed_model(report)
    assert (again.model, again.threads, again.options) == (report.out, 3, {"session.intra_op.allow_spinning": "0"})


def test_the_users_own_settings_stay(run_trial):
    spec = {"threads": 2, "options": {"session.intra_op.allow_spinning": "1"}}
    report = run_trial(synthetic_model(), spec=spec, only=("settings",))
    assert [each.change for each in report.attempts] == ["optimisation level basic"]


def test_a_made_up_option_is_warned_of(run_trial):
    options = {"session.made_up": "1", "session.set_denormal_as_zero": "1"}
    report = run_trial(synthetic_model(), spec={"options": options}, only=("fix-dims",))
    assert [each.parameters["key"] for each in report.warnings if each.code == "unknown-option"] == ["session.made_up"]


def test_the_fastest_provider_wins_and_one_that_is_missing_does_not_end_the_trial(run_trial):
    def latency_ms(session):
        return faster_with("RotaryEmbedding")(session) / (3 if session.target.runtime == "openvino" else 1)

    report = run_trial(
        rotary_model(Spelling(rest=6)), latency_ms, other_providers=("AbsentExecutionProvider", "openvino")
    )
    assert outcomes(report) == [
        ("fuse-rotary", "beaten"),
        ("provider", "kept"),
        ("fuse-rotary", "kept"),
        ("provider", "failed"),
    ]
    assert (report.provider, report.gain.speedup) == ("openvino", pytest.approx(6))
    variables = {}
    exec(report.code(), variables)
    assert "float32" in str(variables["model"].get_property("INFERENCE_PRECISION_HINT"))


def test_a_fix_on_a_converted_run_acts_on_the_converted_model(run_trial):
    layer = model([node("MatMul", "x w", "y")], [value("x", ["n", 64])], [value("y", ["n", 64])], [weight("w", 64, 64)])
    report = run_trial(layer, spec={"dtype": "int8-dynamic"}, only=("fix-dims",))
    assert "DynamicQuantizeLinear" in ops(report.out)
    assert report.output_error < 1e-6
    assert "converted to int8-dynamic first" in report.headline
    assert spec_for_fixed_model(report).dtype == "as-is"


def test_fp16_on_openvino_is_raced_and_loaded_under_its_hint(run_trial):
    hints = []

    def latency_ms(session):
        hints.append(session.target.options["INFERENCE_PRECISION_HINT"])
        return 10

    spec = {"provider": "openvino", "dtype": "fp16"}
    report = run_trial(dense(), latency_ms, spec, only=("narrow-dtype",), error_budget=0.05)
    assert hints[-2:] == ["f32", "f16"]
    assert spec_for_fixed_model(report).options == {"INFERENCE_PRECISION_HINT": "f16"}
    assert "'f16'" in report.code()


def test_lower_precision_needs_a_budget(run_trial):
    (only,) = run_trial(dense(), only=("narrow-dtype",)).attempts
    assert (only.outcome, only.reason.code) == ("not applicable", "needs-error-budget")


def test_a_dtype_that_is_asked_for_is_written_only_within_the_budget(run_trial):
    spec = {"dtype": "int8-dynamic"}
    (only,) = run_trial(dense(), spec=spec, only=("narrow-dtype",), error_budget=1e-5).attempts
    assert only.outcome == "rejected"
    assert 1e-5 < only.output_error < 0.1
    report = run_trial(dense(), spec=spec, only=("narrow-dtype",), error_budget=0.1)
    assert "DynamicQuantizeLinear" in ops(report.out)
    assert 1e-5 < report.output_error < 0.1


def test_a_point_that_fails_on_unseen_inputs_is_stepped_back_from(run_trial, synthetic_search):
    """The best point's error doubles in the check. So would the second's, past the budget, so it is skipped."""
    synthetic_search((0.01, 0.02), (0.02, 0.04), (0.03, 0.06), (0.04, 0.08))
    report = run_trial(synthetic_model(), faster_with("Mul"), error_budget=0.05)
    assert outcomes(report) == [("narrow-dtype", "rejected"), ("narrow-dtype", "kept")]
    assert report.output_error == pytest.approx(0.04, rel=1e-3)
    assert [point.chosen for point in report.curve] == [layer.chosen for layer in report.layers]
    assert [point.chosen for point in report.curve] == [False, True, False, False]
    assert all(point.error < point.budget < 1.3 * point.error for point in report.curve)
    assert report.kept[0].predicted_ms == 4


def press_cancel(context):
    context.control.progress.user.cancel.set()
    context.control.check()


def press_ctrl_c(context):
    raise KeyboardInterrupt


def run_out_of_time(context):
    context.control.progress.deadline = 0
    context.control.check()


@pytest.mark.parametrize(
    ("interrupt", "stopped"),
    [(press_cancel, "cancelled"), (press_ctrl_c, "cancelled"), (run_out_of_time, "time budget")],
)
def test_an_interrupted_search_checks_and_writes_its_best_so_far(interrupt, stopped, run_trial, synthetic_search):
    synthetic_search((0.01, 0.01), (0.04, 0.08), then=interrupt)
    stages = []
    control = Control(lambda stage, done: stages.append(stage))
    report = run_trial(synthetic_model(), faster_with("Mul"), control=control, error_budget=0.05)
    assert (report.stopped, report.output_error) == (stopped, pytest.approx(0.01, rel=1e-3))
    assert any(stage.startswith("Best so far 3.00×, error 0.040") for stage in stages)
    assert stages[-1].startswith("Best so far 2.00×, error 0.010")


def test_a_spent_time_budget_starts_no_step(run_trial, monkeypatch):
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: 1e18))
    report = run_trial(rotary_model(Spelling()), faster_with("RotaryEmbedding"))
    assert (report.stopped, report.attempts) == ("time budget", ())
    assert "Time ran out" in report.headline


def test_cancelling_before_any_gain_writes_nothing(tmp_path):
    control = Control(lambda stage, done: "fuse-rotary" in stage and control.cancel.set())
    with pytest.raises(Cancelled):
        try_fixes(RunSpec(str(saved(rotary_model(Spelling()), tmp_path))), tmp_path / "out.onnx", FixRequest(), control)
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]


def test_the_users_metric_is_held_to_the_budget(run_trial, synthetic_rewrites, synthetic_search):
    synthetic_search()
    synthetic_rewrites(doubles=2, flips=-1)
    report = run_trial(
        synthetic_model(),
        faster_with("Mul"),
        error_budget=0.1,
        metric_function=lambda before, after: np.mean(np.sign(before["y"]) != np.sign(after["y"])),
    )
    assert outcomes(report) == [("doubles", "kept"), ("flips", "rejected"), ("narrow-dtype", "no gain")]
    assert (report.check.metric, report.output_error) == ("function", 0)


def test_random_outputs_prove_nothing(run_trial):
    noisy = model([node("RandomNormalLike", "x", "y")], [value("x", ["n"])], [value("y", ["n"])])
    report = run_trial(noisy, only=("fix-dims",))
    assert outcomes(report) == [("fix-dims", "rejected")]
    assert report.warnings[-1].parameters == {"outputs": "'y'"}


def test_a_fix_that_breaks_the_model_fails_and_the_others_go_on(run_trial, synthetic_rewrites):
    synthetic_rewrites(breaks=[1, 1, 1], works=1)
    assert outcomes(run_trial(synthetic_model(), faster_with("Mul"))) == [("breaks", "failed"), ("works", "kept")]


@pytest.mark.parametrize(
    ("out", "asked", "words"),
    [
        ("model.onnx", {}, "would be lost"),
        ("link.onnx", {}, "would be lost"),
        ("weights.data", {}, "would be lost"),
        ("weights", {}, "would be lost"),
        (".", {}, "is a folder"),
        ("model.onnx/out.onnx", {}, "Could not write"),
        ("out.onnx", {"only": ("fuse-rotory",)}, "Did you mean 'fuse-rotary'"),
        ("out.onnx", {"error_budget": -1}, "error budget"),
        ("out.onnx", {"error_budget": float("nan")}, "error budget"),
        ("out.onnx", {"keep": ("Matmol",), "error_budget": 0.1}, "matches no node"),
        ("out.onnx", {"time_budget_s": 0}, "time budget"),
        ("out.onnx", {"other_providers": ("openvimo",)}, "Did you mean 'openvino'"),
    ],
)
def test_bad_requests_are_refused(out, asked, words, tmp_path):
    onnx.save(dense(), tmp_path / "model.onnx", save_as_external_data=True, location="weights.data")
    (tmp_path / "link.onnx").hardlink_to(tmp_path / "model.onnx")
    with pytest.raises(RooflightError, match=words):
        try_fixes(RunSpec(str(tmp_path / "model.onnx")), tmp_path / out, FixRequest(**asked), Control())
