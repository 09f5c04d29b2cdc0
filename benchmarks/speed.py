"""Rooflight's own cost, against a bare script that makes the same runs.

`python -m benchmarks.speed MODELS_DIR [CHECKOUT]`. CHECKOUT is another version, to time beside this one.
"""

import os
import shutil
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks.commands import ROOFLIGHT, floor, run, save_inputs
from benchmarks.common import model_path, print_table
from rooflight import units
from rooflight.models.file import open_model
from rooflight.store.home import scratch

RUNS = 20
ROUNDS = {"MiniLM": 5, "SmolLM2 torch": 3}
AIMS = {"MiniLM": 1.6, "SmolLM2 torch": 1.15}


class Checkout:
    """One version of Rooflight, with a home of its own in which the ceilings are measured and nothing else."""

    def __init__(self, name, root, folder):
        self.name, self._home, self._fresh_home = name, folder / "home", folder / "fresh"
        roots = (str(Path(root, part).absolute()) for part in ("profilers", "app", "sample_models"))
        self._environment = {"PYTHONPATH": os.pathsep.join(roots), "ROOFLIGHT_HOME": str(self._home)}
        self.profile("sample:llama-decoder")
        self._home.rename(self._fresh_home)

    def forget_models(self):
        shutil.rmtree(self._home, ignore_errors=True)
        shutil.copytree(self._fresh_home, self._home)

    def keep_ceilings(self):
        """Keeps ceilings that were measured again because a model beat them, so that no later round pays for that."""
        shutil.copytree(self._home / "cache/ceilings", self._fresh_home / "cache/ceilings", dirs_exist_ok=True)

    def profile(self, model):
        done = run(ROOFLIGHT, "profile", model, "--runs", RUNS, variables=self._environment)
        assert done.ok, f"{self.name} could not profile {model}."
        return done


def ratio(pairs, field, spell):
    ours, bare = ([getattr(done, field) for done in side] for side in zip(*pairs, strict=True))
    times = [a / b for a, b in zip(ours, bare, strict=True)]
    medians = f"{spell(statistics.median(ours))} / {spell(statistics.median(bare))}"
    return f"{medians} = {statistics.median(times):.2f} ({min(times):.2f} to {max(times):.2f})"


def seconds(value):
    return f"{value:.2f} s"


def model_rows(name, checkouts, folder):
    model = model_path(name)
    inputs, pairs = save_inputs(model, folder), defaultdict(list)
    assert open_model(model).digest  # This reads the files, so that nobody is timed on a cold disk.
    for _ in range(ROUNDS[name]):
        done = {}
        for checkout in checkouts:
            checkout.forget_models()
            done[checkout.name, "first"] = checkout.profile(model)
        bare = floor(model, inputs, RUNS)
        assert bare.ok
        for checkout in checkouts:
            done[checkout.name, "repeat"] = checkout.profile(model)
            checkout.keep_ceilings()
        for case, each in done.items():
            pairs[case].append((each, bare))
    for (checkout, profile), each in pairs.items():
        aim = AIMS[name] if profile == "repeat" else ""
        yield name, checkout, profile, ratio(each, "seconds", seconds), aim, ratio(each, "peak_bytes", units.size)


def rows():
    roots = {"this one": Path(__file__).parents[1], **{Path(root).name: root for root in sys.argv[2:]}}
    with scratch() as folder:
        checkouts = [Checkout(name, root, folder / name) for name, root in roots.items()]
        for name in ROUNDS:
            yield from model_rows(name, checkouts, folder)
    pairs = [(run(ROOFLIGHT, "--help"), run(sys.executable, "-c", "")) for _ in range(5)]
    yield "`--help`, against Python doing nothing", "this one", "", ratio(pairs, "seconds", seconds), "", ""


if __name__ == "__main__":
    header = ("model", "checkout", "profile", "time", "aim", "peak memory")
    print_table("Rooflight / floor: the median of the rounds, and their range", header, rows())
