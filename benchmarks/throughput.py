"""Sets `throughput` beside loops written by hand: `python -m benchmarks.throughput MODELS_DIR [cpu|openvino]`.

The model is MiniLM on sentences of 128 tokens, and the limit is a p99 of 100 ms.
"""

import itertools
import os
import re
import shutil
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np

import rooflight
from benchmarks.common import model_path, print_table

os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")

TOKENS, LIMIT_MS = 128, 100
INPUTS = ("input_ids", "attention_mask", "token_type_ids")
GRID_SECONDS, FINALISTS, ROUNDS, ROUND_SECONDS = 1.0, 3, 3, 2.0
AXES = ("batch", "threads", "concurrency", "sessions")


def by_hand(batch, threads, concurrency, sessions, seconds):
    """Returns the items a second, and the p99 in ms."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    loaded = [ort.InferenceSession(model_path("MiniLM"), options) for _ in range(sessions)]
    ids = np.random.default_rng(0).integers(30_000, size=(batch, TOKENS))
    feeds = dict(zip(INPUTS, (ids, np.ones_like(ids), np.zeros_like(ids)), strict=True))
    for session in loaded * 2:
        session.run(None, feeds)
    times_ms = []
    began = time.perf_counter()

    def call(session):
        while (start := time.perf_counter()) < began + seconds:
            session.run(None, feeds)
            times_ms.append((time.perf_counter() - start) * 1000)

    callers = [threading.Thread(target=call, args=(loaded[index % sessions],)) for index in range(concurrency)]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    return batch * len(times_ms) / (time.perf_counter() - began), np.percentile(times_ms, 99)


def full_grid():
    """Yields each setting's figures, also with more threads than cores. A batch doubles until it is over the limit."""
    counts = [2**power for power in range(os.cpu_count().bit_length())]
    for threads, callers in itertools.product(counts, [*counts, 2 * counts[-1]]):
        for sessions in sorted({1, callers}):
            batch, p99_ms = 1, 0
            while p99_ms <= LIMIT_MS:
                rate, p99_ms = by_hand(batch, threads, callers, sessions, GRID_SECONDS)
                yield (batch, threads, callers, sessions), (rate, p99_ms)
                batch *= 2


def search(**options):
    began = time.perf_counter()
    found = rooflight.throughput(model_path("MiniLM"), tokens=TOKENS, progress=False, **options)
    return found, time.perf_counter() - began


def describe(setting):
    return ", ".join(f"{axis} {value}" for axis, value in zip(AXES, setting, strict=True))


def on_cpu():
    found, seconds = search(max_p99=LIMIT_MS)
    chosen = tuple(found.best[axis] for axis in AXES)
    yield "the search", f"{seconds:.0f} s; {len(found.cells)} measured, {len(found.to_dict()['skipped'])} skipped"
    yield "it chose", f"{describe(chosen)}: {found.best['items_per_s']:.0f} a second, p99 {found.best['p99_ms']:.0f} ms"
    same = statistics.median(by_hand(*chosen, ROUND_SECONDS)[0] for _ in range(ROUNDS))
    yield "over that setting by hand", f"{found.best['items_per_s'] / same:.2f} (by hand: {same:.0f})"
    grid = dict(full_grid())
    allowed = sorted((each for each in grid if grid[each][1] <= LIMIT_MS), key=grid.get, reverse=True)
    # The best of a grid is partly luck, so its leaders and the choice are run again, in turn.
    rates = {setting: [] for setting in (chosen, *allowed[:FINALISTS])}
    for _, setting in itertools.product(range(ROUNDS), rates):
        rates[setting].append(by_hand(*setting, ROUND_SECONDS)[0])
    medians = {setting: statistics.median(each) for setting, each in rates.items()}
    best = max(medians, key=medians.get)
    yield f"the best of all {len(grid)}, by hand", f"{describe(best)}: {medians[best]:.0f} a second"
    yield "the choice over that, both by hand", f"{medians[chosen] / medians[best]:.2f}"


def benchmark_app(shape_flag, batch):
    """It computes in f32, as Rooflight does for a model that is in fp32."""
    program = shutil.which("benchmark_app", path=Path(sys.executable).parent)
    shapes = ",".join(f"{name}[{batch},{TOKENS}]" for name in INPUTS)
    flags = ["-hint", "throughput", "-infer_precision", "f32", "-t", "5", shape_flag, shapes]
    done = subprocess.run([program, "-m", model_path("MiniLM"), *flags], capture_output=True, text=True, check=True)
    iterations, duration_ms = (
        float(re.search(rf"{name}:\s+([\d.]+)", done.stdout)[1]) for name in ("Count", "Duration")
    )
    return batch * iterations / duration_ms * 1000


def on_openvino():
    found, seconds = search(provider="openvino")
    best = found.best
    yield "the search", f"{seconds:.0f} s; {len(found.cells)} measured, {len(found.to_dict()['skipped'])} skipped"
    yield "it chose", f"{describe([best[axis] for axis in AXES])}: {best['items_per_s']:.0f} a second"
    # The machine drifts, so that setting is measured again, in turn with the other program.
    chosen = {axis: best[axis] for axis in ("batch", "threads", "concurrency")}
    ratios = {"-data_shape": [], "-shape": []}
    for _ in range(ROUNDS):
        rate = search(provider="openvino", **chosen)[0].best["items_per_s"]
        for flag, each in ratios.items():
            each.append(rate / benchmark_app(flag, best["batch"]))
    for flag, each in ratios.items():
        listed = ", ".join(f"{ratio:.2f}" for ratio in each)
        yield f"over `benchmark_app -hint throughput {flag}`", f"{statistics.median(each):.2f} (of {listed})"


if __name__ == "__main__":
    for provider, rows in (("cpu", on_cpu), ("openvino", on_openvino)):
        if provider in sys.argv[2:] or not sys.argv[2:]:
            print_table(f"MiniLM's throughput on {provider}", ("what", "outcome"), rows())
