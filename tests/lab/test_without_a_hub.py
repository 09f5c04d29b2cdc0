"""What needs no running lab: the key file, refusals, like machines, a member's copies, and life without Dask."""

import hashlib
import socket
import subprocess
import sys

import pytest
from msgspec.structs import replace

import rooflight
from rooflight.api import lab
from rooflight.backends.survey import ProviderStatus
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.execution.lab import bundles, extra, network, turns
from rooflight.execution.lab.key import new_key, read_key, write_key
from rooflight.execution.lock import exclusive
from rooflight.experiments.lab.machines import Machine, members_for
from rooflight.measure.prepare import open_context
from rooflight.records.run import Environment
from rooflight.records.spec import RunSpec
from rooflight.store.writer import Destination
from rooflight_app.workbench import access
from tests.runs import synthetic_run

SAMPLE = "sample:llama-gqa"


def code_of(call, *arguments, **options):
    with pytest.raises(RooflightError) as caught:
        call(*arguments, **options)
    return caught.value.code


def test_nothing_imports_dask_until_a_lab_is_used():
    script = """
import sys
sys.modules["distributed"] = sys.modules["dask"] = sys.modules["cryptography"] = None
import rooflight.api.comparing, rooflight.api.confirming, rooflight.api.fixing, rooflight.api.sweeping
import rooflight_app.workbench.screens.providers
from rooflight_app.cli.main import main
main()
"""
    done = subprocess.run(
        [sys.executable, "-c", script, "profile", SAMPLE, "--on", "a"], capture_output=True, text=True
    )
    assert done.returncode == 2 and "--on, needs the extra rooflight[lab]" in done.stderr


def test_what_a_member_cannot_do_is_never_done_here_instead(tmp_path, monkeypatch):
    monkeypatch.delenv("ROOFLIGHT_LAB", raising=False)
    assert code_of(rooflight.fix, SAMPLE, tmp_path / "out.onnx", on="a") == "not-in-a-lab"
    assert code_of(open_context(RunSpec(SAMPLE, on="a"), Control()).__enter__) == "not-in-a-lab"
    for call in (rooflight.profile, rooflight.sweep, lambda model, **rest: rooflight.compare(model, model, **rest)):
        assert code_of(call, SAMPLE, on="a") == "no-lab"
        assert code_of(call, SAMPLE, on="a", metric=lambda *_: 0.0) == "metric-function-in-a-lab"


def test_the_workbench_offers_no_fix_for_a_member_s_run():
    assert "only on this machine" in access.why_not_fix(synthetic_run(spec=RunSpec("synthetic.onnx", on="a")))


def test_starting_a_hub_harms_no_file_and_listens_widely_only_when_asked(tmp_path):
    def start(name, host=None):
        return code_of(lab.start, tmp_path / name, host, None, print, print)

    (tmp_path / "notes.txt").write_text("mine")
    assert start("notes.txt") == "not-a-lab-key" and (tmp_path / "notes.txt").read_text() == "mine"
    assert start("new.key", "0.0.0.0") == "lab-host-is-wildcard" and not (tmp_path / "new.key").exists()
    write_key(new_key("192.0.2.1", 8786), Destination(tmp_path / "wide.key"))
    assert start("wide.key") == "lab-needs-host"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such mode bits.")
def test_a_key_that_others_can_read_is_refused(tmp_path):
    write_key(new_key("127.0.0.1", 1), Destination(tmp_path / "lab.key"))
    assert "PRIVATE" not in repr(read_key(tmp_path / "lab.key"))
    (tmp_path / "lab.key").chmod(0o640)
    assert code_of(read_key, tmp_path / "lab.key") == "lab-key-exposed"


def test_a_hub_that_is_down_is_said_to_be_so(tmp_path, monkeypatch):
    monkeypatch.setattr(network, "CONNECT_S", 0.1)
    monkeypatch.setenv("ROOFLIGHT_LAB", str(tmp_path / "lab.key"))
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        write_key(new_key(*not_listening.getsockname()), Destination(tmp_path / "lab.key"))
        assert code_of(rooflight.lab_members) == "lab-hub-unreachable"


def test_each_version_that_differs_is_named():
    with pytest.raises(RooflightError, match=r"the lab's hub has Rooflight 0\.0\.1 and Dask 1\.0\."):
        extra.check_versions(extra.versions() | {"Rooflight": "0.0.1", "Dask": "1.0"})


def test_work_is_spread_only_over_like_machines():
    host = Environment("Linux 6.1 x86_64", "Synthetic CPU", 8, 1 << 34, "3.11.7", "0.1.0")
    cpu = ProviderStatus("cpu", "CPU", True, "each kernel", "Synthetic Runtime 1")
    synthetic = [
        Machine("box-1", host, (cpu,)),
        Machine("box-2", replace(host, system="Linux 6.2 x86_64", memory_bytes=1 << 35), (cpu,)),
        Machine("small", replace(host, cores=4), (cpu,)),
    ]
    machines = {each.name: each for each in synthetic}
    assert members_for(RunSpec("", on="box-*"), machines) == synthetic[:2]
    with pytest.raises(RooflightError, match="box-1 and small differ in cores: 8 against 4"):
        members_for(RunSpec("", on="box-1+small"), machines)


def test_a_file_that_changed_on_the_way_or_was_damaged_later_is_not_measured(empty_home):
    digest = hashlib.sha256(b"abcdef").hexdigest()
    bundle = bundles.Bundle("", {"sub/w.bin": digest})
    while not turns.take("token", False):
        pass
    bundles.write_piece("token", digest, 0, b"abcxyz")
    assert code_of(bundles.keep, "token", [bundle]) == "lab-file-changed"
    bundles.write_piece("token", digest, 3, b"def")
    bundles.write_piece("token", digest, 0, b"abc")
    bundles.keep("token", [bundle])
    turns.end("token")
    copy = bundles.folder_of(bundle.key) / "sub" / "w.bin"
    assert copy.read_bytes() == b"abcdef" and bundles.find_lacking([bundle]) is None
    copy.write_bytes(b"abcdeg")
    assert code_of(bundles.folder_of, bundle.key) == "lab-copy-damaged"
    assert bundles.find_lacking([bundle]) == {digest}


def test_a_sender_that_dies_frees_the_machine(monkeypatch):
    while not turns.take("token", True):
        pass
    assert code_of(exclusive(Control(), 0.01).__enter__) == "machine-in-use"
    monkeypatch.setattr(turns, "LEASE_S", 0)
    with exclusive(Control(), 60):
        assert code_of(bundles.write_piece, "token", "digest", 0, b"late") in ("lab-transfer-stalled", "cannot-write")
