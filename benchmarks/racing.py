"""Races models and compares their outputs with the runtimes alone, so that Rooflight does not judge its own work."""

import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnxruntime as ort

Feeds = dict[str, np.ndarray]
Runner = Callable[[Feeds], Sequence[np.ndarray]]

TURNS, TURN_S = 25, 0.15  # With 9 turns, the ratio of two slow models moved by a tenth between races.
REST_S = 0.15  # A session's threads spin for a while after a run, and would slow the next session's.


def on_onnxruntime(path: Path) -> Runner:
    session = ort.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda feeds: session.run(None, feeds)


def on_openvino(path: Path) -> Runner:
    import openvino as ov

    model = ov.Core().compile_model(path, "CPU", {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"})
    return lambda feeds: model(feeds).to_tuple()


def from_code(code: str) -> Runner:
    """Loads a model with the lines that `fix` prints, and so under the settings that it names."""
    names: dict = {}
    exec(code, names)
    if "session" in names:
        return lambda feeds: names["session"].run(None, feeds)
    return lambda feeds: names["model"](feeds).to_tuple()


def speedups(baseline: Runner, others: Sequence[Runner], feeds: Feeds) -> list[float]:
    """Returns how many times as fast as `baseline` each of the others is: the median over interleaved turns."""
    turns = [[_median_seconds(runner, feeds) for runner in (baseline, *others)] for _ in range(TURNS)]
    return [statistics.median(turn[0] / turn[side] for turn in turns) for side in range(1, 1 + len(others))]


def relative_l2(expected: Sequence[np.ndarray], found: Sequence[np.ndarray]) -> float:
    """Returns the error over all the arrays together."""
    squares = [
        (np.square(b - a).sum(dtype=float), np.square(a).sum(dtype=float)) for a, b in zip(expected, found, strict=True)
    ]
    difference, norm = np.sum(squares, 0)
    return float(np.sqrt(difference / norm))


def _median_seconds(runner: Runner, feeds: Feeds) -> float:
    time.sleep(REST_S)
    runner(feeds)
    seconds: list[float] = []
    while len(seconds) < 2 or sum(seconds) < TURN_S:
        began = time.perf_counter()
        runner(feeds)
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)
