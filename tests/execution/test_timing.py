"""When timing stops. The times are synthetic."""

import itertools

import pytest

from rooflight.execution.worker import timing


@pytest.mark.parametrize(
    ("times_ms", "runs"),
    [
        ([4.0], 80),  # tight at once, and looked at every tenth run from 0.3 s on
        ([40.0, 61.0], 60),  # never tight: the first run past 3 s
        ([4.0, 6.0], 200),  # never tight, but there are many runs
        ([1.0, 2.5], 344),  # the first run past 0.6 s
        ([0.01], 2000),
        ([8000.0], 3),
    ],
)
def test_timing_stops_when_more_runs_would_add_little(monkeypatch, times_ms, runs):
    times = itertools.cycle(times_ms)
    monkeypatch.setattr(timing, "time_ms", lambda call: next(times))
    assert len(timing.latencies_ms(print, None, lambda done: None)) == runs
