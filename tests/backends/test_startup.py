"""Cold and cached starts."""

import numpy as np
import pytest

from rooflight.execution.control import Control
from rooflight.experiments.profile import measure
from rooflight.measure import startup
from rooflight.records.spec import RunSpec
from tests.graphs import dense, saved

Y, LABELS = np.linspace(1, 2, 6, dtype=np.float32), np.arange(3)
COLD = [{"y": Y, "labels": LABELS}] * 2


@pytest.mark.parametrize(
    ("warm", "words"),
    [
        ({"y": Y}, "'labels' is missing"),
        ({"y": Y.astype(np.float16), "labels": LABELS}, "is float32, but float16"),
        ({"y": Y.reshape(2, 3), "labels": LABELS}, "has another shape"),
        ({"y": Y, "labels": LABELS[::-1]}, "'labels' has other values"),
        ({"y": Y + np.float32(0.25), "labels": LABELS}, "differ by up to 0.25"),
        ({"y": Y * np.float32("nan"), "labels": LABELS}, "NaN"),
    ],
)
def test_a_cache_that_changes_outputs_is_found_out(warm, words):
    assert words in startup.describe_change(COLD, warm)


def test_equal_or_random_outputs_are_no_fault_of_the_cache():
    assert startup.describe_change(COLD, COLD[0]) is None
    assert startup.describe_change([{"y": Y}, {"y": Y[:4]}], {"y": Y[:2]}) is None


def profile(path, **settings):
    stages = []
    run = measure(RunSpec(str(path), "openvino", runs=2, **settings), Control(lambda stage, _: stages.append(stage)))
    return run, any("compile cache" in stage for stage in stages)


def test_the_cached_start_is_measured_once_for_a_model_and_configuration(tmp_path):
    path = saved(dense(), tmp_path)
    (first, paid), (second, paid_again), (_, paid_for_other) = (
        profile(path),
        profile(path),
        profile(path, optimization="none"),
    )
    assert (paid, paid_again, paid_for_other) == (True, False, True)
    assert first.startup.cached_compile_ms == second.startup.cached_compile_ms > 0
    assert min(first.startup.load_ms, first.startup.compile_ms, first.startup.first_run_ms) > 0


def test_a_faulty_cache_is_reported_and_has_no_time(tmp_path, monkeypatch):
    monkeypatch.setattr(startup, "describe_change", lambda cold, warm: "output 'y' is wrong.")
    run, _ = profile(saved(dense(), tmp_path))
    assert run.startup.cached_compile_ms is None
    assert any(warning.code == "compile-cache-faulty" and "'y' is wrong" in str(warning) for warning in run.warnings)
