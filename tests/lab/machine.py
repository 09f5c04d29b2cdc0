"""Runs `rooflight` as one machine of the tests' lab, and notes in its home what the tests cannot see from outside.

Its ceilings are synthetic, as real ones take seconds, and it never counts as busy, as other tests run beside it.
"""

import math
import os
import sys
from pathlib import Path

from rooflight_app.cli.main import main

HOME = Path(os.environ["ROOFLIGHT_HOME"])
CALLERS_FOLDER = os.environ["CALLERS_FOLDER"]


def note(kind, text):
    with (HOME / f"{kind}.log").open("a", encoding="utf-8") as log:
        print(text, file=log)


def watch(event, arguments):
    if event == "socket.connect" and arguments[1][0] != "127.0.0.1":
        raise SystemExit(f"It tried to reach {arguments[1]}")
    if event == "open" and str(arguments[0]).startswith(CALLERS_FOLDER):
        raise SystemExit(f"It tried to open the caller's {arguments[0]}")


def become_member():
    from rooflight.backends import survey
    from rooflight.backends.registry import find_provider
    from rooflight.execution import executor, machine
    from rooflight.execution.lab import bundles
    from rooflight.experiments.lab import machines
    from rooflight.measure.ceilings import measure
    from rooflight.measure.ceilings.cached import Measured

    def write_piece(token, digest, offset, piece, real=bundles.write_piece):
        note("pieces", len(piece))
        real(token, digest, offset, piece)

    def synthetic_survey(control):
        cpu = survey.status_of(find_provider("cpu"), control)
        other = survey.ProviderStatus("openvino", "OpenVINO", HOME.name == "a", "synthetic timing")
        return [cpu, other]

    bundles.write_piece = write_piece
    machines.survey = synthetic_survey
    machine.cpu_name = lambda: "Synthetic CPU"
    executor.busy_threshold_cores = lambda: math.inf
    measure._measure_memory = lambda *_: Measured({})
    measure._measure_peak = lambda *_: Measured({"peak": float(os.environ["SYNTHETIC_GFLOPS"])})


if __name__ == "__main__":
    sys.addaudithook(watch)
    if "join" in sys.argv:
        become_member()
    main()
