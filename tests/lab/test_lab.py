"""A real hub and two real members. The tests share them, so those that kill one come last."""

import json
import socket
import ssl
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from msgspec.structs import replace

import rooflight
from rooflight.api import comparing, confirming, history, lab, profiling, results, sweeping
from rooflight.errors import Cancelled, RooflightError
from rooflight.execution.control import Control
from rooflight.execution.lab import extra, transfer
from rooflight.execution.lab.key import new_key, read_key, write_key
from rooflight.experiments.doctor import checkups
from rooflight.records.checkup import Check, Checkup
from rooflight.records.spec import RunSpec
from rooflight.store.writer import Destination
from rooflight_app.workbench import access
from rooflight_app.workbench.parts import machine_picker
from tests import graphs
from tests.cli.command import report_of
from tests.lab.rig import GFLOPS, WAIT_S, Rig, wait_until
from tests.workbench.forms import Forms

WEIGHT_BYTES = 256 * 256 * 4


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    rig = Rig(tmp_path_factory.mktemp("lab"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROOFLIGHT_LAB", str(rig.key))
        patch.setenv("ROOFLIGHT_HOME", str(rig.files / "home"))
        try:
            rig.start()
            yield rig
        finally:
            rig.stop()
            machine_picker.survey_again()


def layer(last_op="Tanh"):
    nodes = [graphs.node("MatMul", "x w", "h"), graphs.node(last_op, "h", "y")]
    ends = [graphs.value("x", ["rows", 256])], [graphs.value("y", ["rows", 256])]
    return graphs.model(nodes, *ends, [graphs.weight("w", 256, 256)])


@pytest.fixture(scope="module")
def spec(rig):
    return RunSpec(str(graphs.saved(layer(), rig.files, "layer.onnx")), runs=3, on="a")


def swept(spec, on, rows, listener=None):
    return sweeping.sweep(replace(spec, on=on), Control(listener), dims={"rows": rows})


def refusal(call, *arguments, **options):
    with pytest.raises(RooflightError) as caught:
        call(*arguments, **options)
    return caught.value


def test_two_commands_make_a_lab_that_is_closed_to_others(rig):
    assert "Members can run code on each other" in rig.printed("hub")
    assert sys.platform == "win32" or (rig.folder / "hub" / "lab.key").stat().st_mode & 0o777 == 0o600
    for process in rig.processes.values():  # A dashboard would be a second port.
        assert [each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"] == ["127.0.0.1"]
    members = report_of("lab", "list")
    assert {each["name"]: [p["name"] for p in each["providers"]] for each in members} == {
        "a": ["cpu", "openvino"],
        "b": ["cpu"],
    }


def test_the_hub_and_the_members_talk_to_nobody_without_the_key(rig):
    anonymous = ssl.create_default_context(cadata=read_key(rig.key).certificate)
    anonymous.check_hostname, anonymous.verify_flags = False, ssl.VERIFY_DEFAULT
    for process in rig.processes.values():
        (address,) = (each.laddr for each in process.net_connections() if each.status == "LISTEN")
        with (
            anonymous.wrap_socket(socket.create_connection(address, 30)) as tls,
            pytest.raises(ssl.SSLError, match="CERTIFICATE_REQUIRED"),
        ):
            tls.recv(1)


def test_a_wrong_key_and_another_version_are_refused_by_name(rig, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        older = extra.versions() | {"Python": "2.7"}
        patch.setattr(extra, "versions", lambda: older)
        python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
        assert f"has Python 2.7, and the lab's hub has {python}." in str(refusal(lab.list_machines, Control()))
    real = read_key(rig.key)
    write_key(new_key(real.host, real.port), Destination(tmp_path / "other.key"))
    monkeypatch.setenv("ROOFLIGHT_LAB", str(tmp_path / "other.key"))
    assert refusal(lab.list_machines, Control()).code == "lab-wrong-key"


def test_external_weights_travel_in_pieces_and_only_once(rig, monkeypatch):
    monkeypatch.setattr(transfer, "PIECE_BYTES", 100_000)
    monkeypatch.chdir(rig.files)
    for name, op in (("first.onnx", "Tanh"), ("second.onnx", "Sigmoid")):
        (rig.files / "weights.bin").unlink(missing_ok=True)
        onnx.save(layer(op), name, save_as_external_data=True, location="weights.bin")
    np.save("x.npy", np.ones((7, 256), np.float32))
    size = {file.name: file.stat().st_size for file in rig.files.iterdir()}
    first = RunSpec("first.onnx", inputs=("x=x.npy",), runs=3, on="b")

    run = profiling.profile(first, Control()).run
    assert sum(rig.pieces("b")) == WEIGHT_BYTES + size["first.onnx"] + size["x.npy"]
    assert max(rig.pieces("b")) == 100_000 and not rig.pieces("a")
    assert (run.spec.on, run.environment.cpu, run.ceilings.gflops["fp32"]) == ("b", "Synthetic CPU", GFLOPS["b"])
    assert (run.spec.model, run.spec.inputs) == (str(rig.files / "first.onnx"), (f"x={rig.files / 'x.npy'}",))
    assert run.inputs[0].shape == (7, 256) and len(run.latencies_ms) == 3
    assert history.open_stored(run.id).run == run and str(rig.folder / "b") not in repr(run)
    assert not (rig.folder / "b" / "runs").exists()

    sent = len(rig.pieces("b"))
    again = report_of("profile", "second.onnx", "--inputs", "x=x.npy", "--runs", 3, "--on", "b")
    assert rig.pieces("b")[sent:] == [size["second.onnx"]]
    assert again["machine"] == "b" and "Sigmoid" in json.dumps(again["kernels"])

    # Whatever acts on the stored run goes back to its machine, which still has everything.
    opened, told = history.open_stored(run.id), []
    kernels = confirming.select_kernels(opened.analysis, "MatMul_h", None)
    assert confirming.confirm(opened.analysis, kernels, Control(lambda stage, _: told.append(stage))).trials
    assert len(rig.pieces("b")) == sent + 1 and any(stage.startswith("b: ") for stage in told)


def test_a_members_error_names_the_member_and_the_callers_file(rig, spec):
    with zipfile.ZipFile(rig.files / "samples.zip", "w") as archive:
        archive.writestr("notes.txt", "no samples")
    error = refusal(profiling.profile, replace(spec, inputs=(str(rig.files / "samples.zip"),)), Control())
    assert str(error).startswith(f"On a: {rig.files / 'samples.zip'} holds no .npz file.")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"on": "c"}, "no member 'c' now. Choose from: a, b. Members that have cpu: a, b."),
        ({"on": "b", "provider": "openvino"}, "does not run on b. Members that have openvino: a."),
        ({"provider": "cuda"}, "Members that have cuda: none."),
        ({"on": "a,b"}, "names several"),
        ({"on": ""}, "empty name"),
    ],
)
def test_a_request_that_no_member_can_take_is_refused(spec, changes, words):
    assert words in str(refusal(profiling.profile, replace(spec, **changes), Control()))


def test_a_sweep_has_a_machine_axis_and_reuses_its_cells(spec):
    sweep = rooflight.sweep(spec.model, dims={"rows": 1}, on=["a", "b"], runs=3, progress=False)
    assert list(sweep.cells.machine) == ["a", "b"]
    assert [rooflight.load(run).to_dict()["ceilings"]["gflops"] for run in sweep.cells.run] == [*GFLOPS.values()]
    assert len(sweep.figure("matrix").data[0].y) == 2
    assert [cell.machine for cell in results.open_result(sweep.id).value.cells] == ["a", "b"]

    history.delete(sweep.cells.run[0])
    again = sweeping.sweep(replace(spec, on="a,b", dims={"rows": 1}), Control())
    assert [cell.resumed for cell in again.cells] == [False, True]
    mixed = sweeping.sweep(replace(spec, on="b", dims={"rows": 1}), Control(), providers=["cpu", "openvino"])
    assert mixed.cells[0].resumed and "Members that have openvino: a." in mixed.cells[1].error


def test_cells_that_may_go_to_like_machines_are_spread(spec):
    assert sorted(cell.machine for cell in swept(spec, "*", [8, 9]).cells) == ["a", "b"]


def test_a_member_keeps_the_cells_that_its_caller_lost(spec, monkeypatch, rig):
    (kept,) = swept(spec, "b", [1]).cells
    monkeypatch.setenv("ROOFLIGHT_HOME", str(rig.files / "home that never heard of it"))
    (found,) = swept(spec, "b", [1]).cells
    assert found.resumed and found.analysis.run.id == kept.analysis.run.id


def test_a_race_on_one_member_is_interleaved_and_one_across_two_says_that_it_is_not(rig, spec):
    limits = comparing.Limits(max_error=1e-9)
    other = graphs.saved(layer("Relu"), rig.files, "relu.onnx")
    race = comparing.compare([spec.model, str(other)], spec, Control(), limits=limits)
    assert race.interleaved and race.gate.outcome == "failed"
    assert [(each.run.spec.on, each.run.spec.model) for each in race.analyses] == [("a", spec.model), ("a", str(other))]

    across = results.open_result(comparing.compare([spec.model], replace(spec, on="a,b"), Control()).id).value
    assert across.names == ("A (a)", "B (b)") and not across.interleaved and "not interleaved" in across.method
    assert "not-interleaved" in [warning.code for warning in across.warnings]
    assert refusal(comparing.compare, [spec.model], replace(spec, on="a,b"), Control(), limits=limits).code == (
        "outputs-across-machines"
    )


def test_files_wait_for_a_measurement_and_cancel_ends_its_worker(rig, spec):
    endless = replace(spec, model=str(graphs.saved(graphs.loop(None), rig.files, "endless.onnx")))
    new = replace(spec, model=str(graphs.saved(layer("Abs"), rig.files, "new.onnx")))
    stages, later_stages = [], []
    first, second = Control(lambda stage, _: stages.append(stage)), Control(lambda stage, _: later_stages.append(stage))
    with ThreadPoolExecutor() as threads:
        try:
            running = threads.submit(profiling.profile, endless, first)
            wait_until(lambda: "a: Running the model" in stages)
            (worker,) = rig.processes["a"].children()
            assert not {"OMP_NUM_THREADS", "MKL_NUM_THREADS", "MALLOC_TRIM_THRESHOLD_"} & worker.environ().keys()
            sent = rig.pieces("a")
            waiting = threads.submit(profiling.profile, new, second)
            wait_until(lambda: "Waiting to send files until a measurement on a has finished" in later_stages)
            assert rig.pieces("a") == sent and worker.is_running()
        finally:
            first.cancel.set()
        try:
            with pytest.raises(Cancelled):
                running.result()
            assert waiting.result(WAIT_S).run.spec.on == "a"
        finally:
            second.cancel.set()
    assert not worker.is_running()


def test_the_workbench_offers_the_lab_only_on_loopback(rig, spec, monkeypatch):
    failed = Check("cpu", "synthetic check", False, "It is made up.", "nothing")
    with monkeypatch.context() as patch:
        patch.setenv("ROOFLIGHT_HOME", str(rig.folder / "b"))
        checkups.store(Checkup("cpu", "Another CPU", None, "2026-01-01T00:00:00+00:00", (failed,), device_ids=("",)))
    machine_picker.survey_again()
    forms = Forms().visit("providers")
    assert all(words in forms.text for words in ("Synthetic CPU", "1,111", "2,222", "synthetic check"))
    forms.visit("profile").set("Or give its path", spec.model).set("Machine", "b").press("Profile")
    assert history.list_runs()[0].machine == "b"

    monkeypatch.setattr(access, "_shared", threading.Event())
    access.listen_on("0.0.0.0")
    assert "Synthetic CPU" not in forms.visit("providers").text
    assert refusal(access.permit, RunSpec("sample:llama-gqa", on="a")).code == "lab-is-local-only"


def test_a_sweep_goes_on_after_the_hub_restarts(rig, spec):
    restarted = []

    def restart_once_a_cell_is_done(stage, _):
        if stage.startswith("1 of 2 done") and not restarted:
            restarted.append({entry.id for entry in history.list_runs()})
            rig.kill("hub")
            rig.start_hub()

    first, second = swept(spec, "a", [2, 3], restart_once_a_cell_is_done).cells
    assert len({first.analysis.run.id, second.analysis.run.id} & restarted[0]) == 1
    assert "Wrote the key" not in rig.printed("hub")
    wait_until(lambda: all(rig.printed(name).count("Joined the lab") == 2 for name in "ab"))


def test_the_cells_of_a_killed_member_move_or_fail(rig, spec):
    def kill_b_in_its_cell(stage, _):
        if "; b has" in stage and "b" in rig.processes:
            rig.kill("b")

    sweep = swept(spec, "a+b,b", [4, 5], kill_b_in_its_cell)
    assert [cell.machine for cell in sweep.cells if cell.analysis] == ["a", "a"]
    assert [cell.error[:14] for cell in sweep.cells[2:]] == ["b left the lab"] * 2
    assert [each.name for each in lab.list_machines(Control())] == ["a"]
