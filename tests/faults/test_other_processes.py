"""Runs that are suspended, terminated or killed, and hosts that share a home."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager

import psutil
import pytest

import rooflight
from rooflight import limits
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.execution.lock import exclusive
from rooflight.store import owner, runs
from rooflight.store.home import scratch
from rooflight.store.writer import Destination
from tests.graphs import dense, saved
from tests.runs import kernel, synthetic_run

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
# Python handles a signal that comes just before a blocking call only once that call returns, so each sleep is short.
DEFINE_PAUSE = """
import os, sys, time
def pause(*_):
    print(os.getpid(), flush=True)
    for _ in range(6000):
        time.sleep(0.05)
"""


@contextmanager
def paused(program, *arguments):
    """Runs a program up to its `pause()`, and kills it at the end."""
    command = [sys.executable, "-c", DEFINE_PAUSE + program, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as launcher:
        process = psutil.Process(int(launcher.stdout.readline()))
        try:
            yield process
        finally:
            if process.is_running():
                process.kill()


@pytest.fixture
def holder(tmp_path, monkeypatch):
    """A process that holds a measuring lock of this test's own."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with paused("from rooflight.execution.lock import *\nwith exclusive(Control()): pause()") as process:
        yield process


@pytest.mark.parametrize("command", ["profile", "compare", "fix"])
def test_a_suspended_run_is_named_and_blocks_no_longer_than_the_timeout(holder, tmp_path, command):
    holder.suspend()
    model = saved(dense(), tmp_path)
    arguments = {"profile": [model], "compare": [model, model], "fix": [model, tmp_path / "out.onnx"]}[command]
    with pytest.raises(RooflightError, match=rf"process {holder.pid} .*suspended") as raised:
        getattr(rooflight, command)(*arguments, timeout_s=0.1, progress=False)
    assert raised.value.code == "machine-in-use"


def test_without_a_timeout_only_a_suspended_holder_is_given_up_on(holder, monkeypatch):
    monkeypatch.setattr(limits, "TIME_S", 0.01)
    heard = []

    def suspend_later(stage):
        heard.append(stage)
        if len(heard) == 3:
            holder.suspend()

    with pytest.raises(RooflightError, match="suspended"), exclusive(Control(on_wait=suspend_later)):
        pass
    assert len(heard) > 3
    assert f"process {holder.pid} " in heard[0]
    assert "suspended" not in heard[0]


def test_a_killed_holder_frees_the_lock_and_its_mark_is_removed(holder, tmp_path):
    holder.kill()
    with exclusive(Control(), timeout_s=30):
        pass
    assert not list(tmp_path.glob("*-holder"))


def test_another_hosts_scratch_folder_stays_for_a_week(empty_home, monkeypatch):
    """None of the other host's process ids exist here."""
    with scratch() as theirs:
        monkeypatch.setattr(owner, "_host", lambda: "0123abcd")
        monkeypatch.setattr(psutil, "pid_exists", lambda pid: False)
        with scratch():
            assert theirs.is_dir()
        eight_days_ago = theirs.stat().st_mtime - 8 * 86_400
        os.utime(theirs, (eight_days_ago, eight_days_ago))
        with scratch():
            assert not theirs.exists()


@posix_only
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_command_that_is_terminated_while_it_writes_leaves_the_folder_as_it_was(tmp_path, name):
    (tmp_path / "run").write_bytes(runs.encode(synthetic_run([kernel("a", "Relu")])))
    (tmp_path / "out.json").write_text("old")
    program = (
        "import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL)\n"  # The tests may run under nohup.
        "os.fsync = pause\nfrom rooflight_app.cli.main import main; main()"
    )
    with paused(program, "export", tmp_path / "run", "--to", tmp_path / "out.json") as process:
        assert len(list(tmp_path.glob(".rooflight-*"))) == 1
        process.send_signal(signal.Signals[name])
        assert process.wait(60) == 128 + signal.Signals[name]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.json", "run"]
    assert (tmp_path / "out.json").read_text() == "old"


def test_a_killed_writers_draft_goes_with_the_next_write_and_a_living_ones_stays(tmp_path):
    program = "from rooflight.store.writer import Destination\nwith Destination(sys.argv[1]).draft(): pause()"
    with paused(program, tmp_path / "theirs"):
        Destination(tmp_path / "mine").write(b"")
        assert len(list(tmp_path.glob(".rooflight-*"))) == 1
    Destination(tmp_path / "mine").write(b"")
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]


def test_a_draft_that_holds_the_users_old_weights_is_never_removed(tmp_path, monkeypatch):
    old_weights = tmp_path / f".rooflight-{owner.owner_tag()}killed/old/model.onnx.data"
    old_weights.parent.mkdir(parents=True)
    old_weights.touch()
    monkeypatch.setattr(psutil, "pid_exists", lambda pid: False)
    Destination(tmp_path / "mine").write(b"")
    assert old_weights.exists()
