"""Calls a model as a service does: at its pace, and with the state that the last call gave back."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from rooflight.execution.worker import timing
from rooflight.execution.worker.session import Session, SessionSpec
from rooflight.execution.worker.values import load_values

_WARM_UP_S, _BACK_TO_BACK_S = 0.05, 0.2
# Paced timing goes on until there is a p99, if the budget allows. Both times are on the clock, pauses included.
_PACED_RUNS, _PACED_MIN_S, _PACED_BUDGET_S = 100, 1.0, 10.0


@dataclass(frozen=True)
class TimedCalls:
    latencies_ms: list[float] = field(default_factory=list)
    cpu_cores: float | None = None  # the process's CPU time over the wall time, pauses included
    idle_cores: float | None = None  # the part of that which was used in the pauses
    interval_ms: float | None = None  # the mean time from one call's start to the next, as it really was
    states: dict[str, str] = field(default_factory=dict)  # the inputs that were fed back, with their outputs
    back_to_back_ms: list[float] = field(default_factory=list)  # if they were paced, the same calls with no pause


class CpuMeter:
    """Adds up the wall time and the whole process's CPU time between each `start` and the next `stop`."""

    def __init__(self) -> None:
        self.wall_s = self.cpu_s = 0.0

    def start(self) -> None:
        self.wall_s -= time.perf_counter()
        self.cpu_s -= time.process_time()

    def stop(self) -> None:
        self.cpu_s += time.process_time()
        self.wall_s += time.perf_counter()

    @property
    def cores(self) -> float:
        return self.cpu_s / self.wall_s


class Caller:
    """Makes the calls to a session that has just run on the spec's inputs."""

    def __init__(self, session: Session, spec: SessionSpec) -> None:
        self._session, self.pauses = session, CpuMeter()
        # After a pause, handing over the arrays can take as long as a small model does, so it is part of the call.
        self.run = session.call if spec.interval_ms else session.run
        self._interval_s = (spec.interval_ms or 0) / 1000
        self._due = time.perf_counter()
        self._feeds = load_values(spec.feeds, raw=True) if spec.states else {}
        outputs = session.outputs() if spec.states else {}
        # Only a run shows for sure that an output fits its input.
        self.states = {name: out for name, out in spec.states.items() if _fits(outputs.get(out), self._feeds[name])}

    def prepare(self) -> None:
        """Does what lies between two calls: hands the state back, and waits until the next call is due."""
        self.hand_state_back()
        self._wait()

    def hand_state_back(self) -> None:
        if self.states:
            outputs = self._session.outputs()
            self._feeds |= {name: np.array(outputs[output]) for name, output in self.states.items()}
            self._session.bind(self._feeds, {})

    def _wait(self) -> None:
        """Keeps to a fixed schedule. After an overrun it starts a new one, as catching up would be a burst."""
        if not self._interval_s:
            return
        now = time.perf_counter()
        self._due = max(self._due + self._interval_s, now)
        if self._due > now:
            self.pauses.start()
            time.sleep(self._due - now)
            self.pauses.stop()

    def call(self) -> float:
        """Makes the next call when it is due, and gives its latency in ms."""
        self.prepare()
        return timing.time_ms(self.run)

    def repeat(self, min_calls: int, seconds: float) -> list[float]:
        """Gives the latencies of at least `min_calls` calls, and of as many more as fit in `seconds`."""
        return timing.repeat(self.run, min_calls, seconds, self.prepare)


def time_calls(
    session: Session, spec: SessionSpec, runs: int | None, report: Callable[[str, float], None]
) -> TimedCalls:
    """Times a session that has just run, after a warm-up. Whatever `report` does is left out of every figure."""
    caller, warm_up, meter = Caller(session, spec), CpuMeter(), CpuMeter()

    def between_calls(done: float) -> None:
        meter.stop()
        report("Timing the model", min(done, 1))
        meter.start()

    back_to_back_ms = _back_to_back_ms(caller) if spec.interval_ms else []
    warm_up.start()
    caller.repeat(1, _WARM_UP_S)
    warm_up.stop()
    caller.pauses = CpuMeter()
    meter.start()
    if spec.interval_ms:
        latencies_ms = _paced_latencies_ms(caller, spec.interval_ms, runs, between_calls)
    else:
        latencies_ms = timing.latencies_ms(caller.run, runs, between_calls, caller.prepare)
    meter.stop()
    # The system counts CPU time in steps of up to 16 ms. So very brief timing borrows the warm-up's calls.
    cpu_cores = meter.cores
    if meter.wall_s < _WARM_UP_S:
        cpu_cores = (meter.cpu_s + warm_up.cpu_s) / (meter.wall_s + warm_up.wall_s)
    idle_cores, interval_ms = caller.pauses.cpu_s / meter.wall_s, meter.wall_s * 1000 / len(latencies_ms)
    return TimedCalls(latencies_ms, cpu_cores, idle_cores, interval_ms, caller.states, back_to_back_ms)


def _back_to_back_ms(caller: Caller) -> list[float]:
    def is_enough(times_ms: list[float], spent_s: float) -> bool:
        return len(times_ms) >= (timing.FEWEST_RUNS if spent_s > _BACK_TO_BACK_S else timing.MAX_RUNS)

    return timing.latencies_ms(caller.run, None, lambda _: None, caller.hand_state_back, is_enough)


def _paced_latencies_ms(
    caller: Caller, interval_ms: float, runs: int | None, report: Callable[[float], None]
) -> list[float]:
    began = time.perf_counter()
    expected_s = min(max(_PACED_RUNS * interval_ms / 1000, _PACED_MIN_S), _PACED_BUDGET_S)

    def is_enough(times_ms: list[float], _: float) -> bool:
        count, wall_s = len(times_ms), time.perf_counter() - began
        if count < timing.MIN_RUNS:
            return count >= timing.FEWEST_RUNS and wall_s > timing.SLOW_BUDGET_S
        return count >= timing.MAX_RUNS or wall_s > (_PACED_MIN_S if count >= _PACED_RUNS else _PACED_BUDGET_S)

    def report_by_clock(done: float) -> None:
        report(done if runs else (time.perf_counter() - began) / expected_s)

    return timing.latencies_ms(caller.run, runs, report_by_clock, caller.prepare, is_enough)


def _fits(output: object, feed: object) -> bool:
    if not isinstance(output, np.ndarray) or not isinstance(feed, np.ndarray):
        return False
    return (output.shape, output.dtype) == (feed.shape, feed.dtype)
