"""How a model is called. The clocks and the session are synthetic, so every figure can be worked out by hand."""

from pathlib import Path

import numpy as np
import pytest

from rooflight.execution.worker import ab_benchmark, calls, settings_trial, sizes, timing
from rooflight.execution.worker.session import SessionSpec
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Job
from rooflight.execution.worker.values import save_values


class Machine:
    """Stands for both the `time` module and a session, whose calls keep two cores busy."""

    def __init__(self):
        self.now_s = self.cpu_s = self.spinning_cores = 0.0
        self.call_ms = lambda: 1.0
        self.starts_ms = []

    def perf_counter(self):
        return self.now_s

    def process_time(self):
        return self.cpu_s

    def sleep(self, seconds):
        self.now_s += seconds
        self.cpu_s += seconds * self.spinning_cores

    def bind(self, feeds, shared):
        self.feeds = feeds

    def compile_for(self, feeds):
        pass

    def run(self):
        self.starts_ms.append(self.now_s * 1000)
        seconds = self.call_ms() / 1000
        self.now_s += seconds
        self.cpu_s += 2 * seconds

    call = run


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    for module in (calls, timing, sizes, settings_trial):
        monkeypatch.setattr(module, "time", machine)
    return machine


def spec(interval_ms=None, feeds=Path(), **fields):
    return SessionSpec(Target(), Path(), feeds, interval_ms=interval_ms, **fields)


def timed(machine, interval_ms=None, runs=None, report=lambda *_: None):
    return calls.time_calls(machine, spec(interval_ms), runs, report)


def test_calls_start_on_schedule_and_an_overrun_brings_no_burst(machine):
    machine.call_ms = iter([1, 3, 25, 1, 1, 1]).__next__
    latencies_ms = calls.Caller(machine, spec(10)).repeat(6, 0)
    assert machine.starts_ms == pytest.approx([10, 20, 30, 55, 65, 75])
    assert latencies_ms == pytest.approx([1, 3, 25, 1, 1, 1])


@pytest.mark.parametrize(("spinning_cores", "idle_cores"), [(0, 0), (1, 0.9)])
def test_cpu_use_covers_whole_intervals(machine, spinning_cores, idle_cores):
    machine.spinning_cores = spinning_cores
    found = timed(machine, interval_ms=10, runs=50)
    assert found.latencies_ms == pytest.approx([1] * 50)
    assert (found.cpu_cores, found.idle_cores, found.interval_ms) == pytest.approx((0.2 + idle_cores, idle_cores, 10))
    assert found.back_to_back_ms == pytest.approx([1] * len(found.back_to_back_ms)) and found.back_to_back_ms


def test_what_happens_between_timed_runs_is_not_the_models_cpu_use(machine):
    assert timed(machine, runs=1000, report=lambda *_: machine.sleep(5)).cpu_cores == pytest.approx(2)
    assert machine.now_s > 20


@pytest.mark.parametrize(("interval_ms", "runs"), [(32, 100), (3, 334), (300, 34), (1500, 10), (9000, 3)])
def test_paced_timing_goes_on_for_a_p99_where_that_takes_under_ten_seconds(machine, interval_ms, runs):
    assert len(timed(machine, interval_ms).latencies_ms) == runs


def test_each_call_gets_the_state_that_the_last_one_gave(machine, tmp_path):
    feeds = {"state": np.zeros(2), "cache": np.zeros(2)}
    save_values(tmp_path / "feeds.npz", feeds)
    machine.bind(feeds, {})
    machine.outputs = lambda: {"next": machine.feeds["state"] + 1, "grown": np.ones(3)}
    caller = calls.Caller(machine, spec(feeds=tmp_path / "feeds.npz", states={"state": "next", "cache": "grown"}))
    caller.repeat(5, 0)
    assert caller.states == {"state": "next"}
    assert (machine.feeds["state"].tolist(), machine.feeds["cache"].tolist()) == ([5, 5], [0, 0])


def test_a_race_keeps_the_pace(machine, tmp_path, monkeypatch):
    monkeypatch.setattr(ab_benchmark, "load_and_run", lambda *_: machine)
    assert ab_benchmark.TakeTurns(spec(50), 0, [0], tmp_path).run(Job(tmp_path)) == pytest.approx([1])
    assert np.diff(machine.starts_ms[-3:]) == pytest.approx([50, 50])


def test_a_sizes_first_call_is_kept_apart_from_its_later_ones(machine, tmp_path, monkeypatch):
    seen = set()

    def call_ms():
        size = len(machine.feeds["x"])
        is_new = size not in seen
        seen.add(size)
        return size + 10 * is_new

    machine.call_ms = call_ms
    monkeypatch.setattr(sizes, "open_session", lambda *_: machine)
    for size in (4, 2):
        save_values(tmp_path / f"{size}.npz", {"x": np.zeros(size)})
    found = sizes.TimeSizes([spec(feeds=tmp_path / f"{size}.npz") for size in (4, 2)]).run(Job(tmp_path))
    figures = [figure for first_ms, later_ms in found for figure in (first_ms, min(later_ms), max(later_ms))]
    assert figures == pytest.approx([14, 4, 4, 12, 2, 2])


def test_each_setting_is_charged_with_its_own_spinning(machine, tmp_path, monkeypatch):
    class Session:
        def __init__(self, target, _):
            self.spins = target.threads != 1

        def run(self):
            machine.run()
            machine.spinning_cores = self.spins

        call, bind, compile_for = run, Machine.bind, Machine.compile_for

    monkeypatch.setattr(settings_trial, "open_session", Session)
    save_values(feeds := tmp_path / "feeds.npz", {})
    sides = [SessionSpec(Target(threads=threads), Path(), feeds, interval_ms=10) for threads in (2, 1)]
    assert [cores for _, cores in settings_trial.TrySettings(sides).run(Job(tmp_path))] == pytest.approx([1.1, 0.2])
