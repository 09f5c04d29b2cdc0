"""The direction and the stopping rule of an A/B benchmark. The workers' times are synthetic."""

from contextlib import nullcontext
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from rooflight.execution.control import Control
from rooflight.execution.executor import Executor
from rooflight.execution.worker import ab_benchmark as worker
from rooflight.execution.worker.session import SessionSpec
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Job
from rooflight.experiments.compare import ab_benchmark


def benchmark(folder, fail_over=None, **latencies_ms):
    """Each side has a latency for each round. Gives the changes, and the tasks that were started."""
    tasks = []

    class Scripted(Executor):
        def start(self, task, target=None):
            tasks.append(task)
            medians_ms = [latencies_ms[task.session.model.name].pop(0)] * task.order.count(task.side)
            return nullcontext(
                SimpleNamespace(is_running=lambda: False, wait=lambda: SimpleNamespace(result=medians_ms))
            )

    sessions = [SessionSpec(Target(), Path(name), Path()) for name in latencies_ms]
    return ab_benchmark.ab_benchmark(sessions, Scripted(folder, Control()), fail_over=fail_over), tasks


def test_each_side_is_set_against_the_first_and_a_clear_result_takes_three_rounds(tmp_path):
    (slower, faster, same), tasks = benchmark(tmp_path, a=[10] * 9, b=[20] * 9, c=[4] * 9, d=[10] * 9)
    assert (slower.verdict, slower.before_ms, slower.after_ms) == ("slower", 10, pytest.approx(20))
    assert (faster.verdict, faster.ratio) == ("faster", pytest.approx(0.4))
    assert same.verdict == "no clear difference"
    assert len(tasks) == 3 * 4


def test_no_side_always_goes_first(tmp_path):
    assert benchmark(tmp_path, a=[10] * 3, b=[20] * 3)[1][0].order == [0, 1, 1, 0] * 3


def test_a_noisy_result_gets_more_rounds_up_to_seven(tmp_path):
    (change,), tasks = benchmark(tmp_path, a=[10] * 20, b=[7, 14] * 10)
    assert (change.verdict, len(tasks)) == ("no clear difference", 7 * 2)


def test_it_stops_as_soon_as_more_rounds_have_decided(tmp_path):
    """By hand: the mean log ratio is 0.25 and 0.26 after 3 and 4 rounds, and the t interval is 0.35 and 0.16 wide."""
    (change,), tasks = benchmark(tmp_path, a=[10] * 7, b=[11, 14.5, 13.2, 13.5, 13, 13, 13])
    assert (change.verdict, len(tasks)) == ("slower", 4 * 2)


def test_slow_models_get_no_more_rounds_after_a_minute(tmp_path, monkeypatch):
    clock = count(step=61)
    monkeypatch.setattr(ab_benchmark, "time", SimpleNamespace(monotonic=lambda: next(clock), sleep=lambda _: None))
    assert len(benchmark(tmp_path, a=[10] * 20, b=[7, 14] * 10)[1]) == 3 * 2


@pytest.fixture
def no_waiting(monkeypatch):
    monkeypatch.setattr(ab_benchmark, "time", SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: None))


@pytest.mark.usefixtures("no_waiting")
def test_a_gate_gets_more_rounds_until_it_is_decided(tmp_path):
    """B is 25% slower, give or take 8% a round. Four rounds show that it is slower, but not that it is by over 15%."""
    (plain,), tasks = benchmark(tmp_path, a=[10] * 30, b=[11.5, 13.5] * 15)
    (gated,), more_tasks = benchmark(tmp_path, fail_over=15, a=[10] * 30, b=[11.5, 13.5] * 15)
    assert (plain.verdict, plain.exceeds(15), gated.exceeds(15)) == ("slower", False, True)
    assert len(tasks) < 7 * 2 < len(more_tasks) < 30 * 2


@pytest.mark.usefixtures("no_waiting")
@pytest.mark.parametrize(("b", "rounds"), [([8, 15] * 20, 30), ([11] * 40, 3)])
def test_a_gate_that_cannot_be_decided_stops_at_the_limit_or_when_rounds_cannot_help(tmp_path, b, rounds):
    (change,), tasks = benchmark(tmp_path, fail_over=10, a=[10] * 40, b=list(b))
    assert (change.exceeds(10), change.is_within(10), len(tasks)) == (False, False, rounds * 2)


def test_a_side_ends_its_turn_only_once_its_threads_rest(tmp_path, monkeypatch):
    (turn_dir := tmp_path / "turns").mkdir()
    steps_done = []
    monkeypatch.setattr(worker, "load_and_run", lambda *_: SimpleNamespace(run=lambda: None))
    monkeypatch.setattr(worker.timing, "let_threads_rest", lambda: steps_done.append(len(list(turn_dir.iterdir()))))
    worker.TakeTurns(SessionSpec(Target(), Path(), Path()), 0, [0, 0], turn_dir).run(Job(tmp_path))
    assert steps_done == [0, 1, 2]
