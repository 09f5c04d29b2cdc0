"""The worker that is started before its task is known."""

import os
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest

from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.execution.local import LocalExecutor
from rooflight.execution.spare import SPARE
from tests.execution.tasks import Crash, Hang, Introspect
from tests.execution.test_executor import WITH_TASKS, eventually, is_gone


@pytest.fixture
def executor(tmp_path, monkeypatch):
    monkeypatch.setattr(SPARE, "always_wanted", False)
    SPARE.discard()
    yield LocalExecutor(tmp_path, Control())
    SPARE.discard()


def spares(parent=None):
    """Lists the ids of the live processes that were started as spares, whether or not they have had a task since."""
    children = psutil.Process(parent).children()  # A workbench that another test started has a spare of its own.
    return {child.pid for child in children if not is_gone(child.pid) and "--spare" in child.cmdline()}


def test_a_spare_has_its_runtime_loaded_works_in_its_jobs_folder_and_serves_once(executor):
    SPARE.start(WITH_TASKS)
    with executor.start(Introspect(), WITH_TASKS) as running:
        first = running.wait().result
    assert first.has_runtime
    assert first.working_folder.resolve() == first.temporary_folder.resolve() == running.folder.resolve()
    assert is_gone(first.pid)
    assert not executor.run(Introspect(), WITH_TASKS).result.has_runtime


def test_a_spares_crash_has_its_last_words(executor):
    SPARE.start(WITH_TASKS)
    with pytest.raises(RooflightError, match=r"exit status 139.*driver fault"):
        executor.run(Crash(), WITH_TASKS)


@pytest.mark.parametrize("change", ["runtime", "target's environment", "our environment", "death"])
def test_a_spare_that_does_not_suit_is_ended_before_the_task_runs(executor, monkeypatch, change):
    SPARE.start(WITH_TASKS)
    target, waiting = WITH_TASKS, eventually(spares)
    if change == "runtime":
        target = replace(target, runtime="openvino")
    elif change == "target's environment":
        target = replace(target, environment=target.environment | {"OMP_NUM_THREADS": "3"})
    elif change == "our environment":
        monkeypatch.setenv("OMP_NUM_THREADS", "3")
    else:
        for pid in waiting:
            psutil.Process(pid).kill()
        assert eventually(lambda: not spares())
    with executor.start(Introspect(), target) as running:
        assert all(map(is_gone, waiting))
        assert not running.wait().result.has_runtime


@pytest.mark.parametrize("always_wanted", [True, False])
def test_no_spare_starts_beside_a_task_and_one_follows_the_request_if_wanted(executor, always_wanted):
    SPARE.always_wanted = always_wanted
    with SPARE.during_request(WITH_TASKS):
        assert eventually(spares)
        executor.run(Introspect(), WITH_TASKS)
        with executor.start(Hang(), WITH_TASKS):
            SPARE.start(WITH_TASKS)
            assert SPARE._process is None
    assert bool(eventually(spares) if always_wanted else spares()) == always_wanted


@pytest.mark.parametrize("forked", [False, *([True] if hasattr(os, "fork") else [])])
def test_a_spare_ends_when_its_parent_is_killed(forked):
    start = "from rooflight.api.workers import keep_worker_ready; import os, sys; keep_worker_ready()"
    fork = "os.fork() or (sys.stdin.read(), os._exit(0))" if forked else "pass"
    command = [sys.executable, "-c", f"{start}; {fork}; print(os.getpid(), flush=True); sys.stdin.read()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        parent = int(process.stdout.readline())
        waiting = eventually(lambda: spares(parent))
        psutil.Process(parent).kill()
        process.wait()
        assert waiting
        assert eventually(lambda: all(map(is_gone, waiting)))
