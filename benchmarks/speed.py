"""Rooflight's own cost, against a bare script that makes the same runs: `python -m benchmarks.speed MODELS_DIR`."""

import statistics
import sys

from benchmarks.commands import ROOFLIGHT, floor, run, save_inputs
from benchmarks.common import model_path, print_table
from rooflight import units
from rooflight.store.home import scratch

RUNS, REPEATS = 20, 5


def ratio(pairs, field, spell):
    ours, bare = ([getattr(done, field) for done in side] for side in zip(*pairs, strict=True))
    times = statistics.median(a / b for a, b in zip(ours, bare, strict=True))
    return f"{spell(statistics.median(ours))} / {spell(statistics.median(bare))} = {times:.2f}"


def rows():
    for name in ("MiniLM", "SmolLM2 torch"):
        with scratch() as folder:
            model = model_path(name)
            inputs, command = save_inputs(model, folder), (ROOFLIGHT, "profile", model, "--runs", RUNS)
            run(*command)  # measures the ceilings, if they are not cached
            pairs = [(run(*command), floor(model, inputs, RUNS)) for _ in range(REPEATS)]
        assert all(done.ok for pair in pairs for done in pair)
        yield name, ratio(pairs, "seconds", lambda s: f"{s:.2f} s"), ratio(pairs, "peak_bytes", units.size)
    pairs = [(run(ROOFLIGHT, "--help"), run(sys.executable, "-c", "")) for _ in range(REPEATS)]
    yield "`--help`, against Python doing nothing", ratio(pairs, "seconds", lambda s: f"{s:.2f} s"), ""


if __name__ == "__main__":
    print_table(f"Rooflight / floor, median of {REPEATS} pairs", ("case", "time", "peak memory"), rows())
