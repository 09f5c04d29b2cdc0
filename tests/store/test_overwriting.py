"""No output replaces a file that the command read, and none is left half written."""

import errno
import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import rooflight as library
from rooflight.errors import RooflightError
from rooflight.models import weights
from rooflight.models.converted import save_converted
from rooflight.reporting.export.write import FORMATS
from rooflight.store import history
from rooflight.store.writer import Destination, Writer
from rooflight_app.cli.show import import_trace
from tests import graphs
from tests.cli.command import COMMAND, rooflight

TRACE = Path(__file__).parents[1] / "backends/importing/recorded/webgpu_device_times.json"
QUICK = {"runs": 2, "progress": False}


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A user's home folder, with a model whose weights file is named after another model."""
    folder = tmp_path / "net"
    folder.mkdir()
    onnx.save(graphs.dense(), folder / "model.onnx", save_as_external_data=True, location="other.onnx.data")
    np.savez(tmp_path / "real.npz", x=np.ones((4, 64), np.float32))
    np.save(tmp_path / "x.npy", np.ones((4, 64), np.float32))
    shutil.copy(TRACE, tmp_path / "trace.json")
    with zipfile.ZipFile(tmp_path / "net.zip", "w") as archive:
        for file in folder.iterdir():
            archive.write(file, file.name)
    (tmp_path / "link").symlink_to(folder, target_is_directory=True)
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "profile net --dtype int8 --save-model net/model.onnx",
        "profile net --dtype int8 --save-model net/other.onnx",
        "profile net --save net/model.onnx",
        "profile net/model.onnx --save net/other.onnx.data",
        "profile net --inputs real.npz --save real.npz",
        "profile net --inputs x=~/x.npy --save x.npy",
        "profile ~/net/model.onnx --save net/model.onnx",
        "profile net/model.onnx --save ~/net/model.onnx",
        "profile link --save net/model.onnx",
        "profile net --dtype fp16 --save-model link/model.onnx",
        "profile net.zip --save net.zip",
        "import trace.json --save ~/trace.json",
        "import ~/trace.json --save trace.json",
        "import trace.json --model net --save net/model.onnx",
        "import trace.json --model link/model.onnx --save net/other.onnx.data",
        "fix net --out link/other.onnx",
    ],
)
def test_a_command_refuses_to_replace_what_it_reads_before_it_measures(project, command):
    before, stored = contents(project), history.entries()
    assert "is part of the input" in rooflight(*command.split(), status=2).stderr
    assert contents(project) == before
    assert history.entries() == stored


def test_saving_a_model_that_is_not_converted_is_refused_before_measuring(project):
    before, stored = contents(project), history.entries()
    assert "converts nothing" in rooflight("profile", "net", "--save-model", "new.onnx", status=2).stderr
    assert (contents(project), history.entries()) == (before, stored)


def test_a_run_file_is_not_replaced_by_its_own_export(project):
    report = library.import_trace("trace.json")
    for suffix in FORMATS:
        report.save(f"run{suffix}")
    before = contents(project)
    assert "is part of the input" in rooflight("export", "run.json", "--to", "~/run.json", status=2).stderr
    for suffix in FORMATS:
        with pytest.raises(RooflightError, match="is part of the input"):
            library.load(f"run{suffix}").export(f"run{suffix}")
    assert contents(project) == before


def test_files_are_written_even_if_nobody_reads_the_report(project):
    """As in `rooflight profile ... | head -1`."""
    arguments = "profile net --dtype fp16 --runs 2 --save run --save-model half.onnx"
    with subprocess.Popen([*COMMAND, *arguments.split()], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdout.close()
    assert library.load("run").to_dict()["dtype"]["requested"] == "fp16"
    assert onnx.TensorProto.FLOAT16 in [tensor.data_type for tensor in onnx.load("half.onnx").graph.initializer]


def test_the_report_is_printed_even_if_a_file_cannot_be_written(project, monkeypatch, capsys):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(RooflightError, match="No space left"):
        import_trace("trace.json", save="run", as_json=True)
    assert json.loads(capsys.readouterr().out)["model"] == "trace.json"


def test_two_outputs_cannot_share_a_name(project):
    said = rooflight("profile", "net", "--dtype", "fp16", "--save", "a", "--save-model", "~/a", status=2).stderr
    assert "Two outputs" in said


def test_a_report_protects_its_sources_from_any_folder_and_after_loading(project, monkeypatch):
    before = contents(project)
    report = library.profile("link", inputs="real.npz", **QUICK)
    monkeypatch.chdir(project / "net")
    for each in (report, library.load(report.to_dict()["id"])):
        for name in ("model.onnx", "other.onnx.data", "~/real.npz"):
            with pytest.raises(RooflightError, match="is part of the input"):
                each.save(name)
    with pytest.raises(RooflightError, match="is part of the input"):
        library.profile("~/net.zip", **QUICK).save("../net.zip")
    with pytest.raises(RooflightError, match="is part of the input"):
        library.import_trace("~/trace.json").export("../trace.json")
    assert contents(project) == before


def test_a_loaded_run_can_be_saved_where_it_came_from(project):
    library.import_trace("trace.json").save("a.rooflight")
    library.load("a.rooflight").save("a.rooflight")
    assert library.load("a.rooflight").to_dict()["model"] == "trace.json"


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_fault_while_saving_a_model_leaves_the_old_one(project, monkeypatch, fault):
    run = history.get(library.profile("net", dtype="fp16", **QUICK).to_dict()["id"])
    (project / "half.onnx").write_bytes(b"the old model")
    (project / "half.onnx.data").write_bytes(b"the old weights")
    before = contents(project)

    def write_a_little(path, data):
        with path.open("wb") as file:
            file.write(data[:10])
        raise fault

    monkeypatch.setattr(weights, "SINGLE_FILE_BYTES", 0)
    monkeypatch.setattr(Path, "write_bytes", write_a_little)
    with pytest.raises((RooflightError, KeyboardInterrupt)):
        save_converted(run, Destination("half.onnx"))
    assert contents(project) == before
    assert not list(project.glob(".rooflight-*"))


def test_side_files_are_put_back_if_the_main_file_cannot_follow_them(tmp_path, monkeypatch):
    (tmp_path / "m").write_bytes(b"old model")
    (tmp_path / "m.data").write_bytes(b"old weights")
    before, replace = contents(tmp_path), Path.replace

    def interrupted(source, target):
        if source.name == "m":
            raise KeyboardInterrupt
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt), Destination(tmp_path / "m").draft() as draft:
        for name in ("m", "m.data", "m.extra"):
            draft.with_name(name).write_bytes(b"new")
    assert contents(tmp_path) == before


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes or pipes")
def test_a_replaced_file_keeps_its_mode_and_a_pipe_is_not_replaced(tmp_path):
    (tmp_path / "private").touch(mode=0o600)
    Writer(list).reserve(tmp_path / "private").write(b"new")
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(RooflightError, match="a device or a pipe"):
        Writer(list).reserve(tmp_path / "pipe")
