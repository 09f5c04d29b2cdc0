"""The server's own conduct: where it listens, what it allows, and how it ends. None of this needs Chromium."""

import errno
import signal
import socket
import sys
import threading
import urllib.request
from unittest.mock import Mock

import psutil
import pytest
from streamlit.testing.v1 import AppTest

from rooflight.api import runs
from rooflight.api.fixing import spec_for_fixed_model
from rooflight.errors import Cancelled, RooflightError
from rooflight.execution.control import Control
from rooflight.experiments.fix.results import FixReport, Settings
from rooflight.models.file import open_model
from rooflight.models.inputs.plan import plan_inputs
from rooflight.models.upload import stage
from rooflight.records import diagnostics
from rooflight.records.spec import RunSpec
from rooflight_app.workbench import access, controls, jobs, launch, opened, tasks
from tests.browser.driver import workbench
from tests.graphs import dense, saved
from tests.reporting.synthetic import add, run_of


@pytest.fixture
def shared():
    """As if told to listen beyond loopback. Nothing listens."""
    access.listen_on("0.0.0.0")
    yield
    access.listen_on("127.0.0.1")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process.")
@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_it_listens_on_loopback_alone_and_leaves_nothing_behind(tmp_path, ending):
    with workbench(tmp_path) as server:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(server.url) as reply:
            assert reply.status == 200
        process = psutil.Process(server.process.pid)
        assert {each.laddr.ip for each in process.net_connections()} == {"127.0.0.1"}
        family = [process, *process.children(recursive=True)]
        process.send_signal(getattr(signal, ending))
        assert server.process.wait(60) == (0 if ending == "SIGINT" else -signal.SIGKILL)
        _, alive = psutil.wait_procs(family, 10)
        assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []


def test_a_taken_port_is_avoided_or_else_refused(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        monkeypatch.setattr(launch, "DEFAULT_PORT", port)
        assert launch._free_port("127.0.0.1", None) not in (0, port)
        with pytest.raises(RooflightError, match="another --port"):
            launch.launch(port, False)


def test_a_foreign_origin_is_refused_without_asking_anyone(monkeypatch):
    from streamlit.web.server.server_util import is_url_from_allowed_origins

    network = Mock(side_effect=OSError)
    monkeypatch.setattr("requests.get", network)
    monkeypatch.setattr("socket.socket", network)
    launch.stop_address_lookups()
    assert not is_url_from_allowed_origins("http://foreign.invalid")
    network.assert_not_called()


def test_beyond_loopback_only_samples_and_uploads_run(shared, tmp_path):
    local = saved(dense(), tmp_path)
    with local.open("rb") as file:
        uploaded = str(stage([("model.onnx", file)]))
    assert access.permit(RunSpec(uploaded)) and access.permit(RunSpec("sample:rope-fused"))
    refused = [
        RunSpec(str(local)),
        RunSpec(uploaded + "/.." * 40 + str(local)),
        RunSpec(uploaded, inputs=(str(local),)),
    ]
    refused += [
        RunSpec(uploaded, **option) for option in ({"python": "x"}, {"custom_ops": ("x",)}, {"options": {"a": "b"}})
    ]
    for spec in refused:
        with pytest.raises(RooflightError, match="Beyond loopback"):
            next(tasks.profile_phases([spec], Control()))
        assert "Beyond loopback" in access.why_not_rerun(run_of([], spec=spec))


def test_beyond_loopback_the_pages_offer_nothing_local(shared):
    def offered(screen):
        script = f"from rooflight_app.workbench.screens import {screen}; {screen}.show()"
        page = AppTest.from_string(script, default_timeout=120).run()
        assert not page.exception
        return " ".join(widget.label for widget in (*page.text_input, *page.text_area, *page.button))

    assert offered("profile") == "Profile"
    assert "Install" not in offered("providers")
    access.listen_on("localhost")
    assert all(word in offered("profile") for word in ("path", "Python", "options", "Custom op"))


def test_an_unforeseen_failure_becomes_a_message():
    job = jobs.start(jobs.Job("failing", "Failing"), lambda control: 1 / 0)
    assert job.ended.wait(30)
    assert "ZeroDivisionError" in str(job.error)


def test_a_cancelled_job_ends_as_cancelled():
    released = threading.Event()

    def work(control):
        released.wait(30)
        control.report("Timing")
        return "finished"

    job = jobs.start(jobs.Job("cancelled", "Waiting"), work)
    job.cancel.set()
    released.set()
    assert job.ended.wait(30)
    assert (type(job.error), job.result) == (Cancelled, None)


def test_a_message_names_a_control_that_the_page_has(monkeypatch):
    monkeypatch.setattr(diagnostics, "_name_setting", controls.name_control)  # It is put back after the test.
    script = "from rooflight_app.workbench.screens import profile; profile.show()"
    page = AppTest.from_string(script, default_timeout=120).run()
    widgets = (*page.number_input, *page.text_input, *page.text_area, *page.selectbox, *page.checkbox)
    labels = {widget.label for widget in widgets}
    for flag in ("--threads", "--timeout", "--memory-limit", "--python", "--option", "--share-kv", "--provider"):
        assert str(RooflightError("synthetic", f"Use {{{flag}}}.")).split("“")[1].split("”")[0] in labels
    assert str(RooflightError("synthetic", "Use {--wheel}.")) == "Use --wheel (on the command line)."


def test_a_full_disk_does_not_lose_the_measurement(monkeypatch):
    monkeypatch.setattr("os.fsync", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    result = opened.open_run(opened.remember(runs.store(run_of([add()]))))
    assert result.analysis.kernel_ms == 2
    assert any("No space left" in str(warning) for warning in result.analysis.warnings)


def test_a_fixed_model_is_profiled_at_the_sizes_of_the_original():
    """A sample's preset sizes do not travel with its file."""
    for sample in ("sample:rope-decomposed", "sample:llama-decoder"):
        original, spec = open_model(sample), RunSpec(sample, dtype="fp16")
        plan = next(plan_inputs(original, spec))
        settings = Settings("cpu", None, 1, "all", {}, "")
        report = FixReport("", "cpu", 0, (), spec, plan.infos, out=str(original.path), settings=settings)
        fixed = spec_for_fixed_model(report)
        again = next(plan_inputs(open_model(fixed.model), fixed))
        assert ([info.shape for info in again.infos], again.decoding) == (
            [info.shape for info in plan.infos],
            plan.decoding,
        )
        assert (fixed.dtype, fixed.threads) == ("as-is", 1)  # The written model is converted already.
