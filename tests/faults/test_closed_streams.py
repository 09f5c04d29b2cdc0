"""A command whose output nobody reads still does its work, and exits with the status of its result."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from rooflight.store import runs
from tests.cli.command import COMMAND
from tests.runs import kernel, synthetic_run


@pytest.fixture(autouse=True)
def synthetic_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, latency_ms in (("fast", 1.0), ("slow", 10.0)):
        Path(name).write_bytes(runs.encode(synthetic_run([kernel("a", "Relu")], (latency_ms,) * 10)))


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("compare slow fast --fail-over 10", 0),
        ("compare fast slow --fail-over 10 --json", 1),
        ("show missing -v", 2),
        ("show --no-such-flag", 2),
        ("--help", 0),
    ],
)
def test_the_status_survives_a_closed_pipe_on_both_streams(arguments, status):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        assert subprocess.run([*COMMAND, *arguments.split()], stdout=pipe, stderr=pipe).returncode == status


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_streams_that_were_closed_before_the_start():
    assert subprocess.run(["sh", "-c", '"$@" >&- 2>&-', "sh", *COMMAND, "show", "fast"]).returncode == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_report_that_is_lost_on_a_full_disk_is_an_error():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*COMMAND, "show", "fast", "--json"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("error: Could not print the result: No space left")
