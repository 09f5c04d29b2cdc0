import os
import subprocess
import sys

import pytest
from typer.main import get_command

from rooflight.store import runs
from rooflight_app.cli.main import app
from tests.cli.command import COMMAND, report_of, rooflight
from tests.graphs import dense, model, node, saved, value
from tests.runs import kernel, synthetic_run

KERNEL_KEYS = "name op source_nodes provider compute_dtype timing time_ms bytes flops gbps bound efficiency pattern"


@pytest.fixture(scope="module")
def profiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profiled")
    path = saved(dense(names=("[bold]proj[/bold]\x1b[2J", "第二")), folder)
    return folder / "run", report_of("profile", path, "--runs", 7, "--save", folder / "run")


def test_the_json_report_has_the_public_keys(profiled):
    _, report = profiled
    assert report["provider"].keys() >= {"requested", "used", "device", "runtime"}
    assert report["dtype"].items() >= {"requested": "as-is", "converted_nodes": 0, "output_error": None}.items()
    assert report["inputs"][0].items() >= {"name": "x", "dtype": "float32", "shape": [4, 64]}.items()
    assert report["runs"] == 7
    latency = report["latency_ms"]
    assert latency["low"] <= latency["median"] <= latency["p90"] <= latency["high"]
    assert report["unattributed_ms"] == pytest.approx(latency["median"] - sum(k["time_ms"] for k in report["kernels"]))
    assert report["ceilings"]["dram_gbps"] > 0 < report["ceilings"]["gflops"]
    assert all(each.keys() >= set(KERNEL_KEYS.split()) for each in report["kernels"])
    assert report.keys() >= {"patterns", "findings", "warnings"}


def test_a_saved_run_shows_the_same_report_by_file_and_by_id(profiled):
    path, report = profiled
    assert report_of("show", path) == report == report_of("show", report["id"])
    assert report["id"] in [entry["id"] for entry in report_of("history")]


def test_names_are_printed_as_text(profiled):
    text = rooflight("show", profiled[0]).stdout
    assert "[bold]proj[/bold]\\x1b[2J" in text
    assert "第二" in text
    assert "\x1b" not in text


@pytest.mark.parametrize(("suffix", "start"), [("html", "<!doctype html"), ("csv", '"name","op"'), ("json", "{")])
def test_export(profiled, tmp_path, suffix, start):
    rooflight("export", profiled[0], "--to", tmp_path / f"out.{suffix}")
    assert (tmp_path / f"out.{suffix}").read_text(encoding="utf-8-sig").lower().startswith(start)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--dtype", "fp61"], "Did you mean 'fp16'?"),
        (["--provider", "opnevino"], "openvino"),
        (["--runs", "0"], "runs must be above zero"),
        (["--timeout", "nan"], "timeout_s must be above zero"),
        (["--dim", "batch"], "--dim takes NAME=N"),
        (["--dim", "batch=two"], "whole number"),
        (["--shape", "x=4xa"], "whole number"),
        (["--custom-ops", "nowhere.so"], "no custom-op library"),
        (["--python", "/no/such/python"], "--python"),
        (["--share-kv"], "Leave out --share-kv"),
    ],
)
def test_a_mistake_gets_its_cause_and_status_2(tmp_path, arguments, message):
    done = rooflight("profile", saved(dense(), tmp_path), *arguments, status=2)
    assert message in done.stderr
    assert done.stdout == ""


def test_saving_over_the_model_is_refused(tmp_path):
    path = saved(dense(), tmp_path)
    before = path.read_bytes()
    assert "would be lost" in rooflight("profile", path, "--save", path, status=2).stderr
    assert path.read_bytes() == before


@pytest.mark.parametrize(("after_ms", "status"), [(10.0, 0), (13.5, 0), (14.5, 1), (20.0, 1), (5.0, 0)])
def test_the_gate_trips_past_the_percentage_and_30_percent_of_drift(tmp_path, after_ms, status):
    for name, time_ms in (("a", 10.0), ("b", after_ms)):
        runs.save(synthetic_run([kernel("k", "Relu", time_ms)], (time_ms,) * 10), tmp_path / name)
    report = report_of("compare", tmp_path / "a", tmp_path / "b", "--fail-over", 10, status=status)
    assert report["gate_tripped"] == bool(status)


def test_a_sweep_goes_on_past_a_failed_cell_and_resumes(tmp_path):
    path = saved(model([node("Relu", "x", "y")], [value("x", ["n"])], [value("y")]), tmp_path)
    arguments = ("sweep", path, "--provider", "cann,cpu", "--runs", 2)
    first = report_of(*arguments, "--dim", "n=8")["cells"]
    second = report_of(*arguments, "--dim", "n=8,16")["cells"]
    is_reused = not first[1]["disturbed"]  # Other tests may be running.
    assert [(c["provider"], c["dims"]["n"], bool(c["error"]), c["resumed"]) for c in second] == [
        ("cann", 8, True, False),
        ("cann", 16, True, False),
        ("cpu", 8, False, is_reused),
        ("cpu", 16, False, False),
    ]
    assert (second[2]["run"] == first[1]["run"]) == is_reused
    assert second[3]["output_error"] == 0


@pytest.mark.parametrize(
    ("arguments", "debug"), [("-v show nowhere", ""), ("show nowhere --verbose", ""), ("show nowhere", "1")]
)
def test_verbose_shows_the_traceback_once_and_keeps_the_status(arguments, debug):
    environment = {**os.environ, "ROOFLIGHT_DEBUG": debug}
    done = subprocess.run([*COMMAND, *arguments.split()], capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stdout, done.stderr.count("Traceback")) == (2, "", 1)
    assert done.stderr.splitlines()[-1].startswith("error: There is no stored run")


def test_every_command_takes_verbose_and_the_measuring_ones_share_their_options():
    root = get_command(app)
    commands = {"": root, **root.commands, **root.commands["providers"].commands, **root.commands["lab"].commands}
    flags = {name: [flag for option in command.params for flag in option.opts] for name, command in commands.items()}
    for name, own in flags.items():
        assert {"-v", "--verbose"} <= set(own), name
        assert len(own) == len(set(own)), name
    for name in ("profile", "compare", "sweep", "fix", "throughput", "generate"):
        assert {"--dim", "--shape", "--provider", "--threads", "--memory-limit", "--custom-ops"} <= set(flags[name])


def test_samples_are_listed():
    names = {sample["name"] for sample in report_of("samples")}
    assert names == {"rope-fused", "rope-decomposed", "llama-decoder", "llama-gqa", "mobilenet-v2", "narrow-io"}


def test_clearing_the_cache_keeps_the_runs(empty_home):
    for folder in ("cache/samples", "runs"):
        (empty_home / folder).mkdir(parents=True)
        (empty_home / folder / "file").write_bytes(bytes(2000))
    assert "holds 2.00 kB" in rooflight("cache").stdout
    assert "holds 0 B" in rooflight("cache", "--clear").stdout
    assert (empty_home / "runs/file").exists()


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import rooflight_app.cli.main", "numpy pandas onnx rich plotly streamlit"),
        ("import rooflight; rooflight.load(sys.argv[1])", "onnx onnxruntime openvino pandas plotly"),
        ("import rooflight_app.cli.show as cli; cli.show(sys.argv[1], top=1)", "onnx onnxruntime pandas plotly"),
        ("import rooflight; rooflight.load(sys.argv[1]).kernels", "onnx onnxruntime openvino streamlit"),
    ],
)
def test_what_is_not_needed_is_not_loaded(profiled, code, unwanted):
    script = f"import sys; {code}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, profiled[0]], text=True).split()
    assert not set(unwanted.split()) & set(loaded)
