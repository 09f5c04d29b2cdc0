import logging
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from rooflight.errors import Cancelled, RooflightError
from rooflight.execution.control import Control
from rooflight.execution.failures import InputsRejected, explain
from rooflight.execution.local import LocalExecutor
from rooflight.execution.lock import exclusive
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Failure
from tests.cli.command import COMMAND
from tests.execution.tasks import Crash, Echo, Fail, Grow, Hang
from tests.graphs import loop, saved

WITH_TASKS = Target(environment={"PYTHONPATH": str(Path(__file__).parents[2])})


def eventually(holds):
    for _ in range(1200):
        if result := holds():
            return result
        time.sleep(0.05)
    return False


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_task_answers_and_reports_with_telemetry_off(tmp_path, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    heard = []
    values = {"é": (tmp_path, [None, Target(custom_ops=("a",))])}
    reply = LocalExecutor(tmp_path, Control(lambda *stage: heard.append(stage))).run(Echo(values), WITH_TASKS)
    assert reply.result == (values, "11")
    assert heard == [("Halfway", 0.5)]


def test_a_crash_names_its_stage_and_last_words(tmp_path):
    with pytest.raises(RooflightError, match=r"crashed with exit status 139 \(loading the model\).*driver fault"):
        LocalExecutor(tmp_path, Control()).run(Crash(), WITH_TASKS)


@pytest.mark.parametrize(
    ("how", "code"),
    [("bug", "internal-error"), ("disk", "disk-full"), ("runtime", "runtime-failed"), ("ours", "too-big")],
)
def test_only_the_runtimes_own_errors_blame_the_model_and_the_traceback_is_logged(tmp_path, caplog, how, code):
    with pytest.raises(RooflightError) as raised, caplog.at_level(logging.DEBUG, "rooflight"):
        LocalExecutor(tmp_path, Control()).run(Fail(how), WITH_TASKS)
    assert raised.value.code == code
    assert ("model is valid" in str(raised.value)) == (how == "runtime")
    assert "Traceback" in caplog.text and "tasks.py" in caplog.text


def test_whatever_fails_on_a_full_disk_is_put_down_to_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    for task in (Fail("runtime"), Crash()):
        with pytest.raises(RooflightError, match="disk is full"):
            LocalExecutor(tmp_path, Control()).run(task, WITH_TASKS)


def test_a_hang_meets_the_time_limit(tmp_path):
    with pytest.raises(RooflightError, match="time limit of 1 s"):
        LocalExecutor(tmp_path, Control(), timeout_s=1).run(Hang(), WITH_TASKS)


def test_a_deadline_limits_all_tasks_together_but_not_our_own_probes(tmp_path):
    executor = LocalExecutor(tmp_path, Control(), timeout_s=500, deadline=time.monotonic())
    with pytest.raises(RooflightError, match="time limit of 500 s"):
        executor.run(Hang(), WITH_TASKS)
    assert executor.with_default_limits().run(Echo({}), WITH_TASKS).result[0] == {}


def test_growth_meets_the_memory_limit(tmp_path):
    with pytest.raises(RooflightError, match="memory limit of 200 MB"):
        LocalExecutor(tmp_path, Control(), memory_limit_gb=0.2).run(Grow(), WITH_TASKS)


def test_cancelling_ends_the_worker_and_its_children(tmp_path):
    pids, cancel = [], threading.Event()
    control = Control(lambda stage, _: (pids.extend(stage.split()), cancel.set()), cancel)
    with pytest.raises(Cancelled):
        LocalExecutor(tmp_path, control).run(Hang(with_child=True), WITH_TASKS)
    assert len(pids) == 2
    assert eventually(lambda: all(map(is_gone, pids)))


@pytest.mark.parametrize("stop", ["kill", *(["interrupt"] if sys.platform != "win32" else [])])
def test_a_stopped_command_leaves_no_process_and_no_file(tmp_path, empty_home, monkeypatch, stop):
    for name in ("TMPDIR", "TEMP"):  # a lock of its own, so that it waits for no other test
        monkeypatch.setenv(name, str(tmp_path))
    default_interrupt = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    command = [*COMMAND[:2], default_interrupt + COMMAND[2], "profile", saved(loop(None), tmp_path)]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as parent:
        assert eventually(lambda: any(b"Running" in p.read_bytes() for p in empty_home.glob("tmp/*/*/progress.jsonl")))
        family = parent.children(recursive=True)
        real = family[0] if sys.platform == "win32" else parent  # there, a launcher stands before the interpreter
        real.kill() if stop == "kill" else real.send_signal(signal.SIGINT)
        assert "Traceback" not in parent.communicate()[1]
    assert family
    assert eventually(lambda: all(is_gone(process.pid) for process in family))
    assert not list((empty_home / "tmp").iterdir())


def test_a_second_measurement_waits_and_says_so():
    events = []

    def second():
        with exclusive(Control(lambda stage, _: events.append(stage))):
            events.append("second")

    with exclusive(Control()), exclusive(Control()):  # the thread that has the turn may ask again
        thread = threading.Thread(target=second)
        thread.start()
        assert eventually(lambda: events)
        events.append("first")
    thread.join()
    assert events[0].startswith("Waiting for another measurement")
    assert events.index("first") < events.index("second")


def test_an_unfamiliar_error_keeps_its_words_and_loses_its_source_location():
    said = (
        "[ONNXRuntimeError] : 1 : FAIL : Name:'n' Status Message: /src/core/math/ops.h:560 "
        "void onnxruntime::Iterator::Append(ptrdiff_t, ptrdiff_t) axis == 1 was false."
    )
    error = explain("Running", Failure("RunFailed", said))
    assert isinstance(error, InputsRejected)
    assert str(error).endswith("Name:'n' Status Message: axis == 1 was false.")
