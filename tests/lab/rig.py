"""A hub and two members on loopback, each a process with a home, a temporary folder and a key file of its own."""

import os
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

GFLOPS = {"a": 1111.0, "b": 2222.0}
WAIT_S = 120


def wait_until(condition):
    deadline = time.monotonic() + WAIT_S
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return found


class Rig:
    def __init__(self, folder):
        self.folder, self.processes = folder, {}
        self.files = folder / "caller"  # No other machine may open these.
        self.files.mkdir()
        self.key = self.files / "lab.key"

    def start(self):
        self.start_hub()
        shutil.copy(self.folder / "hub" / "lab.key", self.key)
        for name in GFLOPS:
            (self.folder / name).mkdir()
            shutil.copy(self.key, self.folder / name)
            self._launch(name, "join", "lab.key", "--name", name)
        for name in GFLOPS:
            self.wait_for(name, "Joined the lab")

    def start_hub(self):
        self._launch("hub", "start", "lab.key")
        self.wait_for("hub", "The hub is at")

    def kill(self, name):
        process = self.processes.pop(name)
        with suppress(psutil.Error):
            for each in [process, *process.children(recursive=True)]:
                with suppress(psutil.Error):
                    each.kill()
        process.wait()

    def stop(self):
        for name in list(self.processes):
            self.kill(name)

    def printed(self, name):
        return (self.folder / name / "printed.log").read_text(encoding="utf-8")

    def wait_for(self, name, text):
        wait_until(lambda: text in self.printed(name) or self.processes[name].poll() is not None)
        assert text in self.printed(name), self.printed(name)

    def pieces(self, name):
        """Returns the size of each piece that the member has been sent."""
        log = self.folder / name / "pieces.log"
        return list(map(int, log.read_text().split())) if log.exists() else []

    def _launch(self, name, *arguments):
        home = self.folder / name
        (home / "temp").mkdir(parents=True, exist_ok=True)
        environment = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"}
        environment |= {"ROOFLIGHT_HOME": str(home), "TMPDIR": str(home / "temp"), "CALLERS_FOLDER": str(self.files)}
        environment["SYNTHETIC_GFLOPS"] = str(GFLOPS.get(name))
        command = [sys.executable, str(Path(__file__).with_name("machine.py")), "lab", *arguments]
        with (home / "printed.log").open("wb") as log:
            self.processes[name] = psutil.Popen(command, cwd=home, env=environment, stdout=log, stderr=log)
