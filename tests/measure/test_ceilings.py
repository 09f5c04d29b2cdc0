"""When the probes get another try. Their figures here are synthetic."""

import pytest

from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.experiments.profile import measure
from rooflight.measure.ceilings import best
from rooflight.measure.ceilings.best import best_rates
from rooflight.records.spec import RunSpec
from tests.graphs import model, node, saved, value, weight

pytestmark = pytest.mark.usefixtures("empty_home")


def probes(*rates, busy=False):
    """Gives each in turn, and fails the test if asked for more."""
    pending = list(rates)
    return lambda: (pending.pop(0), busy)


def test_figures_that_were_outrun_are_measured_again_and_the_best_of_each_stays():
    tries = probes({"a": 1, "b": 5}, {"a": 2, "b": 4}, {"a": 1.5})
    assert best_rates("key", tries).rates == best_rates("key", tries).rates == {"a": 1, "b": 5}
    assert [best_rates("key", tries, outrun=True).rates for _ in range(3)] == [{"a": 2, "b": 5}] * 3


def test_a_busy_machines_figures_are_flagged_until_a_calm_one_replaces_them(monkeypatch):
    assert best_rates("key", probes({"a": 1}, busy=True)).busy_at
    assert best_rates("key", probes()).busy_at
    monkeypatch.setattr(best, "_RETRY_S", -1)
    monkeypatch.setattr(best.psutil, "cpu_percent", lambda _: 0)
    assert best_rates("key", probes({"a": 2})) == best_rates("key", probes()) == best.Best({"a": 2}, 2)


def test_a_failed_try_is_not_kept_and_loses_nothing():
    def failing():
        raise RooflightError("no device")

    assert best_rates("key", failing) == best.Best(error="no device")
    assert best_rates("key", probes({"a": 1})).rates == best_rates("key", failing, outrun=True).rates == {"a": 1}


def test_a_model_that_beats_the_compute_ceiling_has_it_measured_again(tmp_path, monkeypatch):
    peak_gflops = [0.01, 1e6]

    def timed(_, trials):
        gflops = peak_gflops.pop(0) if "peak" in trials else 1e6
        return {figure: [(p, (p.work or 1) / gflops / 1e6) for p, _ in each] for figure, each in trials.items()}, False

    monkeypatch.setattr("rooflight.measure.ceilings.measure._time", timed)
    product = model([node("MatMul", "x w", "y")], [value("x", [256, 256])], [value("y")], [weight("w", 256, 256)])
    assert measure(RunSpec(str(saved(product, tmp_path)), runs=2), Control()).ceilings.gflops == pytest.approx(
        {"fp32": 1e6}
    )
