"""Runs whole commands, for their time and memory."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from rooflight.models.file import open_model
from rooflight.models.inputs.plan import plan_inputs
from rooflight.records.spec import RunSpec

ROOFLIGHT = Path(sys.executable).with_name("rooflight")


class Done(NamedTuple):
    ok: bool
    seconds: float
    peak_bytes: int  # of all its processes together
    output: str


def run(*command: object, variables: dict[str, str] | None = None) -> Done:
    environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1", **(variables or {})}
    with tempfile.TemporaryFile("w+", encoding="utf-8") as output:
        began, peak_bytes = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=subprocess.DEVNULL, env=environment)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in family))
            with suppress(psutil.Error):
                process.wait(0.05)
        seconds = time.perf_counter() - began
        output.seek(0)
        return Done(process.returncode == 0, seconds, peak_bytes, output.read())


def save_inputs(model: str, folder: Path) -> Path:
    """The inputs that Rooflight would make, for tools that make none."""
    np.savez(folder / "inputs.npz", **next(plan_inputs(open_model(model), RunSpec(model))).feeds(0))
    return folder / "inputs.npz"


def floor(model: str, inputs: Path, runs: int) -> Done:
    return run(sys.executable, Path(__file__).with_name("floor.py"), model, inputs, runs)
