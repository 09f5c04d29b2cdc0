"""The public report, its exports, and the lines that reproduce it."""

import csv
import html
import json
import re
import shlex
import subprocess
import sys

import pytest
from msgspec.structs import replace

import rooflight
from rooflight.records.spec import RunSpec
from rooflight.reporting import reproduce
from rooflight.reporting.export.spreadsheet import escape_formula
from rooflight.reporting.report import Report
from rooflight_app.cli.main import main
from tests.reporting.synthetic import HOSTILE, add, hostile_run, matmul, rope, run_of

CONTRACT = "name op source_nodes provider compute_dtype timing time_ms bytes flops gbps bound efficiency pattern"
EVERY_OPTION = RunSpec(
    "my model's $(x).onnx", "openvino", "int8", {"a b": 2}, {"x;y": (1, 3)}, ("in 1.npz", "x=-2.npy"), "decode", 0,
    True, 7, "kl", "GPU.1", {"k": "v w"}, "basic", "/my env/python", ("-lib.so",), 2, "bench", 5, 32.5,
    1.5, 2.5, 40.0, 200.0,
)  # fmt: skip


def test_kernels_follow_the_contract_and_agree_with_the_json():
    report = Report(run_of([add(), matmul(time_ms=None), rope()]))
    frame = report.kernels
    assert list(frame)[:13] == CONTRACT.split()
    assert frame.loc[0, ["bytes", "flops", "gbps", "bound"]].tolist() == [12_000_000, 1_000_000, 6, "bandwidth"]
    rows = json.loads(frame[CONTRACT.split()].to_json(orient="records", double_precision=15))
    for row, kernel in zip(rows, report.to_dict()["kernels"], strict=True):
        assert row.pop("source_nodes") == kernel["source_nodes"]
        assert row == pytest.approx({name: kernel[name] for name in row})
    assert report.patterns[["kind", "form", "count"]].to_numpy().tolist() == [["rotary_embedding", "fused", 1]]
    assert list(Report(run_of([])).findings)[:3] == ["id", "text", "recoverable_ms"]


def test_mistakes_get_a_suggestion(tmp_path):
    report = Report(run_of([add()]))
    with pytest.raises(rooflight.RooflightError, match="Did you mean 'roofline'"):
        report.figure("rooflin")
    with pytest.raises(rooflight.RooflightError, match="Did you mean 'module'"):
        report.figure("time", by="modules")
    with pytest.raises(rooflight.RooflightError, match=r"\.html"):
        report.export(tmp_path / "report.pdf")


def test_a_saved_run_exports_with_no_runtime_and_no_streamlit(tmp_path):
    Report(run_of([add()])).save(tmp_path / "run")
    script = "import sys, rooflight; rooflight.load('run').export('r.html'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert {"onnx", "onnxruntime", "openvino", "streamlit"}.isdisjoint(loaded.stdout.split())
    assert (tmp_path / "r.html").stat().st_size > 1_000_000  # Plotly is inside


@pytest.mark.parametrize("cell", ["=1+1", "+1", "-1", "@A1", "\t=1", "\r=1", "  =1", "＝1"])
def test_formulas_get_an_apostrophe(cell):
    assert escape_formula(cell) == f"'{cell}"


@pytest.mark.parametrize("text", HOSTILE)
def test_exports_keep_names_as_typed(text, tmp_path):
    report = Report(hostile_run(text))
    for suffix in ("csv", "json", "html"):
        report.export(tmp_path / f"out.{suffix}")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        first, _, custom = csv.DictReader(file)
    assert first["name"] == first["source_nodes"] == custom["op"] == ("'" + text if text[0] == "=" else text)
    assert (first["time_ms"], first["bytes"], custom["efficiency"]) == ("2.0", "12000000", "")
    assert text in [event["name"] for event in json.loads((tmp_path / "out.json").read_bytes())["traceEvents"]]
    page = (tmp_path / "out.html").read_text(encoding="utf-8").partition("<body>")[2]
    for markup in (page, report._repr_html_()):
        assert text in html.unescape(markup)
        assert not re.search("<img|<b>bold", markup)
    assert page.count("</script>") == 2  # those of the graph and of the charts


def test_the_chrome_trace_has_lanes_bytes_and_verdicts(tmp_path):
    Report(run_of([add(), matmul(provider="gpu", timing="device"), add("lost", None)])).export(tmp_path / "t.JSON")
    events = json.loads((tmp_path / "t.JSON").read_bytes())["traceEvents"]
    lanes = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    spans = [
        (lanes[e["tid"]], e["ts"], e["dur"], e["args"]["bytes"], e["args"]["bound"]) for e in events if e["ph"] == "X"
    ]
    assert spans == [("cpu", 0, 2000, 12_000_000, "bandwidth"), ("gpu", 2000, 5000, 3_000_000, "compute")]
    assert events[-1]["ph"] == "i"


class Asked(BaseException):
    """Stops a command where it would start to measure."""


@pytest.fixture
def asked(monkeypatch):
    def measure(spec, control, **_):
        raise Asked(spec)

    monkeypatch.setattr("rooflight.experiments.lab.remote.measure", measure)  # EVERY_OPTION names a lab's member.
    return pytest.raises(Asked)


def test_the_command_asks_for_the_same_run(asked, monkeypatch):
    assert all(getattr(EVERY_OPTION, name) != getattr(RunSpec(""), name) for name in RunSpec.__struct_fields__)
    monkeypatch.setattr(sys, "argv", shlex.split(reproduce.command(run_of([], spec=EVERY_OPTION), windows=False)))
    with asked as caught:
        main()
    assert caught.value.args == (EVERY_OPTION,)


def test_the_python_call_asks_for_the_same_run(asked):
    with asked as caught:
        exec(reproduce.python_call(run_of([], spec=EVERY_OPTION)), {})
    assert caught.value.args == (EVERY_OPTION,)


def test_commands_are_short_and_quoted_for_their_shell():
    run = run_of([], spec=RunSpec("sample:rope-fused"))
    assert reproduce.command(run) == "rooflight profile sample:rope-fused"
    assert (
        reproduce.command(replace(run, spec=RunSpec("C:\\it's $x.onnx")), True)
        == "rooflight profile 'C:\\it''s $x.onnx'"
    )
    assert reproduce.command(replace(run, imported_from="-t.json"), False) == "rooflight import ./-t.json"
