"""The CI gate: on saved runs, whose times are synthetic, and on the outputs of real models."""

import numpy as np
import pytest
from msgspec.structs import replace
from onnx import numpy_helper

import rooflight
from rooflight.analysis.analyse import analyse
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.experiments.compare.compare import compare_runs
from rooflight.experiments.compare.gate import Limits, with_gate
from rooflight.experiments.compare.outputs import check_outputs
from rooflight.models.file import open_model
from rooflight.models.fingerprint import model_info
from rooflight.records.diagnostics import diagnostic
from rooflight.records.spec import RunSpec
from rooflight.store import runs
from tests.cli.command import rooflight as command
from tests.graphs import model, node, saved, value
from tests.runs import kernel, synthetic_run

BUSY = (diagnostic("machine-busy", "The machine was busy."),)


def layers(count=10, each_ms=1.0, latency_ms=None, **fields):
    kernels = [kernel(f"k{index}", "Relu", each_ms) for index in range(count)]
    return synthetic_run(kernels, (latency_ms or count * each_ms,) * 10, **fields)


@pytest.mark.parametrize(
    ("after", "outcome", "reason"),
    [
        (layers(5), "passed", "within the limit"),
        (layers(10), "inconclusive", "drift is too large to tell"),
        (layers(16), "failed", "over the limit"),
        (layers(each_ms=1.6), "inconclusive", "kernels that are the same in both runs took 1.60× as long"),
        (layers(each_ms=0.6), "inconclusive", "kernels that are the same in both runs took 0.600× as long"),
        (layers(20, each_ms=1.6), "failed", "over the limit"),
        (layers(each_ms=5), "failed", "over the limit"),
        (layers(latency_ms=16), "inconclusive", "the kernels took 1.00× as long"),
        (layers(16, warnings=BUSY), "inconclusive", "the machine was busy"),
    ],
)
def test_saved_runs_decide_only_what_drift_cannot_explain(after, outcome, reason):
    gate = with_gate(compare_runs([analyse(layers()), analyse(after)]), Limits(fail_over=10)).gate
    assert gate.outcome == outcome
    assert reason in gate.checks[0].reason


@pytest.mark.parametrize("limit", [{"fail_over": -1}, {"max_error": float("nan")}, {"max_error": "small"}])
def test_a_limit_that_means_nothing_is_refused(limit):
    with pytest.raises(RooflightError, match=next(iter(limit))):
        rooflight.compare("a.onnx", "b.onnx", **limit)


def one_op(folder, name, op, constant, output="y"):
    weights = [numpy_helper.from_array(np.array(constant, np.float32), "c")]
    (folder / name).mkdir()
    return str(saved(model([node(op, "x c", output)], [value("x", ["n", 4])], [value(output)], weights), folder / name))


def checked(paths, limits, **settings):
    return check_outputs([RunSpec(path, **settings) for path in paths], "ABCD"[: len(paths)], limits, Control())


@pytest.mark.usefixtures("in_process")
def test_outputs_are_held_to_the_limit_and_nan_or_a_missing_output_fails(tmp_path):
    sides = [("Mul", 1), ("Mul", 1.1), ("Mul", np.nan), ("Mul", 1, "other")]
    paths = [one_op(tmp_path, str(index), *side) for index, side in enumerate(sides)]
    scaled, nan, renamed = checked(paths, Limits(max_error=0.2))
    assert (scaled.outcome, scaled.value) == ("passed", pytest.approx(0.1, rel=1e-4))
    assert (nan.outcome, renamed.outcome) == ("failed", "failed")
    assert "NaN" in nan.reason and "missing" in renamed.reason


@pytest.mark.usefixtures("in_process")
def test_every_sample_counts_in_the_chosen_metric(tmp_path):
    """Capping at 5 changes the top class of one sample in 40, which a subsample would miss."""
    (samples := tmp_path / "samples").mkdir()
    for index in range(40):
        np.savez(samples / f"{index:02}.npz", x=np.float32([[0, 1, 6, 7] if index == 22 else [0, 1, 2, 3]]))
    paths = [one_op(tmp_path, "a", "Min", 100), one_op(tmp_path, "b", "Min", 5)]
    [check] = checked(paths, Limits(max_error=0.01), inputs=(str(samples),), metric="top1")
    assert (check.outcome, check.value) == ("failed", 1 / 40)
    assert "on 40 samples" in check.reason and "The worst is 22.npz" in check.reason


def test_the_command_exits_with_1_for_nan_outputs_and_exports_the_reason(tmp_path, empty_home):
    for name, factor in (("a", 1), ("b", np.nan)):
        path = one_op(tmp_path, name, "Mul", factor)
        runs.save(replace(layers(spec=RunSpec(path)), model=model_info(open_model(path))), tmp_path / f"{name}.run")
    done = command("compare", tmp_path / "a.run", tmp_path / "b.run", "--max-error", 1e9, "--fail-over", 10, status=1)
    assert "The gate failed." in done.stderr and "NaN" in done.stderr
    [stored] = (empty_home / "results").iterdir()
    assert stored.stem in done.stdout and stored.stem in command("history").stdout
    assert "NaN" in command("show", stored.stem).stdout
    command("export", stored.stem, "--to", tmp_path / "report.md")
    assert "| outputs | failed |" in (tmp_path / "report.md").read_text(encoding="utf-8")
