"""Measures what a lab costs: a remote profile beside a local one, and how busy a sweep keeps many members.

python -m benchmarks.lab MODELS [profile|sweep]
"""

import asyncio
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace
from scipy import stats

from benchmarks.commands import ROOFLIGHT
from benchmarks.common import model_path, print_table
from rooflight.api import sweeping
from rooflight.execution.control import Control
from rooflight.execution.lab import member, network
from rooflight.execution.lab.key import read_key
from rooflight.experiments.lab import messages
from rooflight.experiments.lab.machines import describe_this_machine
from rooflight.records.run import ModelInfo, ProviderInfo, Run
from rooflight.records.spec import RunSpec

ROUNDS = 100  # With fewer, a noisy machine leaves an interval that is wider than the target of 5%.
MEMBERS, CELLS = 50, 1000
STAND_IN_S = (1.0, 3.0)  # shorter than a real cell, which makes the gaps between cells count for more


@contextmanager
def running(command: list[str | Path], home: Path, greeting: str, times: int = 1) -> Iterator[None]:
    """Runs a hub or members with a home of their own, from the moment that they have printed `greeting`."""
    environment = os.environ | {"ROOFLIGHT_HOME": str(home), "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            for _ in range(times):
                next(line for line in process.stdout if greeting in line)
            yield
        finally:
            process.terminate()


def timed_profile(*options: str) -> tuple[float, float, float]:
    """Returns the latency in ms, the kernels' sum over it, and the whole command's seconds.

    The number of runs is fixed. Otherwise the machine's noise would decide it, and with it the command's time.
    """
    command = [ROOFLIGHT, "profile", model_path("MiniLM"), "--runs", "30", "--json", *options]
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, check=True)
    wall_s, report = time.perf_counter() - began, json.loads(done.stdout)
    latency_ms = report["latency_ms"]["median"]
    time.sleep(0.3)  # The member starts its next worker, on cores that here are the local profile's too.
    return latency_ms, 1 - report["unattributed_ms"] / latency_ms, wall_s


def with_interval(differences: np.ndarray, form: str) -> str:
    low, high = stats.ttest_1samp(differences, 0).confidence_interval()
    return f"{differences.mean():{form}} ({low:{form}} to {high:{form}})"


def compare_profiles(folder: Path, key: str) -> None:
    """The first round sends the model and measures ceilings, and is left out. The order reverses every round."""
    sides: dict[tuple[str, ...], list[tuple[float, float, float]]] = {(): [], ("--on", "other"): []}
    with running([ROOFLIGHT, "lab", "join", key, "--name", "other"], folder / "member", "Joined"):
        for number in range(1 + ROUNDS):
            for options in reversed(sides) if number % 2 else sides:
                sides[options].append(timed_profile(*options))
    latency_ms, kernel_share, wall_s = np.array([rounds[1:] for rounds in sides.values()]).transpose(2, 0, 1)

    def row(title: str, figures: np.ndarray, form: str, difference: str = "") -> list[str]:
        return [title, *(f"{np.median(side):{form}}" for side in figures), difference]

    rows = [
        row("Latency (ms)", latency_ms, ".2f", with_interval(np.log(latency_ms[1] / latency_ms[0]), "+.1%")),
        row("Kernels' sum, of the latency", kernel_share, ".1%"),
        row("Whole command (s)", wall_s, ".2f", with_interval(wall_s[1] - wall_s[0], "+.2f")),
    ]
    header = ("", "Local", "Remote", "Mean difference (95% interval)")
    print_table(f"MiniLM here and on a member, medians of {ROUNDS} pairs", header, rows)


def stand_in(name: str, request: bytes, control: Control) -> bytes:
    """Sleeps in place of measuring. Its synthetic run holds the time that it slept, as its latency."""
    began = time.perf_counter()
    spec = messages.decode(request, messages.SweepCell).spec
    for stage in ("Loading the model", "Timing the model"):
        control.report(stage)
        time.sleep(random.Random(spec.dims["batch"]).uniform(*STAND_IN_S) / 2)
    busy_ms = 1000 * (time.perf_counter() - began)
    run = Run(replace(spec, on=name), ModelInfo("stand-in"), ProviderInfo("cpu", "cpu"), (), (busy_ms,))
    return messages.encode(messages.Answer(messages.MeasuredCell(run, resumed=False)))


def serve_stand_ins(key_file: str) -> None:
    """The members are real Dask workers with connections of their own, in one process."""
    key, machine = read_key(key_file), describe_this_machine("", Control())

    def membership(name: str) -> member.Membership:
        description = msgspec.json.encode(replace(machine, name=name)).decode()
        return member.Membership(key, name, description, partial(stand_in, name))

    async def main() -> None:
        await asyncio.gather(*(member.stay_joined(membership(f"box-{n}"), print) for n in range(MEMBERS)))

    network.serve(main)


def keep_members_busy(folder: Path, key: str) -> None:
    command = [sys.executable, "-c", f"from benchmarks.lab import serve_stand_ins; serve_stand_ins({key!r})"]
    with running(command, folder / "stand-ins", "Joined", MEMBERS):
        began = time.perf_counter()
        spec = RunSpec("sample:mobilenet-v2", on="box-*")
        sweep = sweeping.sweep(spec, Control(), dims={"batch": range(1, CELLS + 1)})
        wall_s = time.perf_counter() - began
    busy_s = sum(cell.latency_ms for cell in sweep.cells) / 1000
    row = [len(sweep.cells), len({cell.machine for cell in sweep.cells}), f"{busy_s:.0f} s", f"{wall_s:.1f} s"]
    header = ("Cells", "Members", "Stand-in time", "Whole sweep", "Busy")
    print_table("A sweep of stand-in measurements", header, [[*row, f"{busy_s / MEMBERS / wall_s:.1%}"]])


def main() -> None:
    parts = {"profile": compare_profiles, "sweep": keep_members_busy}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        key = str(folder / "lab.key")
        os.environ |= {"ROOFLIGHT_LAB": key, "ROOFLIGHT_HOME": str(folder / "caller")}
        stack.enter_context(running([ROOFLIGHT, "lab", "start", key], folder / "hub", "The hub is at"))
        for name in sys.argv[2:] or parts:
            parts[name](folder, key)


if __name__ == "__main__":
    main()
