"""A model that PyTorch really exported, from its kernels back to its lines. See export_slow_line.py."""

import csv
import gzip
from pathlib import Path

import pytest

import rooflight
from rooflight.reporting.export.write import FORMATS
from tests.cli.command import rooflight as command

MODEL = Path(__file__).with_name("slow_line.onnx")
SCRIPT = Path(__file__).with_name("export_slow_line.py")


def line_with(text):
    """Finds the line in the script itself, not in what the exporter recorded."""
    lines = enumerate(SCRIPT.read_text(encoding="utf-8").splitlines(), 1)
    number, code = next((number, code.strip()) for number, code in lines if text in code)
    return {"file": SCRIPT.name, "line": number, "code": code}


SLOW, PROJECTION = line_with("deliberately slow"), line_with("self.proj(self.norm(x))")


def profile(**options):
    return rooflight.profile(MODEL, runs=5, dram_gbps=10, gflops=100, progress=False, **options)


@pytest.fixture(scope="module")
def report():
    return profile()


def table(output, title):
    """Returns the lines of a printed table, without its title and headings."""
    return output.partition(f"\n{title}")[2].partition("\n\n")[0].splitlines()[3:]


def test_the_slow_line_comes_first_in_show_by_line(report):
    first, second, *_ = table(command("show", report.to_dict()["id"], "--by", "line").stdout, "By line")
    assert first.split()[0] == f"export_slow_line.py:{SLOW['line']}"
    assert "distances = (hidden[:, :, None]" in second


def test_modules_roll_up_to_a_depth(report):
    run = report.to_dict()["id"]
    rows = table(command("show", run, "--by", "module", "--depth", 1).stdout, "By module")
    assert {row.split()[0] for row in rows} == {"/blocks.*", "/head", "(top"}
    assert rows[0].split()[:2] == ["/blocks.*", "Block"]
    assert "--by module" in command("show", run, "--depth", 1, status=2).stderr
    assert len(report.figure("time", by="module", depth=1).layout.yaxis.ticktext) == 3
    assert len(report.figure("time", by="module").layout.yaxis.ticktext) == 5  # also each block's norm and proj


def test_a_layer_of_torch_points_at_the_line_that_calls_it(report):
    products = [row for row in report.to_dict()["kernels"] if row["op"] in ("MatMul", "Gemm")]
    assert [row["module"] for row in products] == ["/blocks.0/proj", "/blocks.1/proj", "/head"]
    assert {row["module_class"] for row in products} == {"Linear"}
    assert [row["source"] for row in products] == [PROJECTION, PROJECTION, line_with("self.head(x.mean")]
    assert products[2]["label"] == "head · Gemm"
    assert products[2]["output_shapes"] == [[1, 4]]
    assert [output["shape"] for output in report.to_dict()["outputs"]] == [[1, 4]]


@pytest.mark.parametrize("options", [{"provider": "openvino"}, {"dtype": "int8"}], ids=str)
def test_lines_survive_fusion_and_conversion(options):
    kernels = profile(**options).to_dict()["kernels"]
    assert all(row["added"] or (row["module"] and row["source"]) for row in kernels)
    assert PROJECTION in [row["source"] for row in kernels if row["module"] == "/blocks.1/proj"]
    assert SLOW in [row["source"] for row in kernels if row["module"] == "/blocks.1"]


def test_lines_add_up_and_a_caller_includes_what_it_calls(report):
    lines, kernels = report.lines.set_index("line"), report.kernels
    assert list(lines.index) == sorted(lines.index)
    assert lines["time_ms"].sum() == pytest.approx(kernels["time_ms"].sum())
    caller = lines.loc[line_with("x = block(x)")["line"]]
    assert caller["kernels"] == 0
    in_blocks = kernels["module"].str.startswith("/blocks")
    assert caller["time_ms_with_calls"] == pytest.approx(kernels["time_ms"][in_blocks].sum())


def test_every_format_has_the_lines_and_none_has_the_exporters_folders(report, tmp_path):
    assert b"/home/someone/project" in MODEL.read_bytes()
    report.save(tmp_path / "run.rooflight")
    written = {"run": gzip.decompress((tmp_path / "run.rooflight").read_bytes()).decode()}
    written |= {"dict": str(report.to_dict()), "notebook": report._repr_html_()}
    for suffix in FORMATS:
        report.export(tmp_path / f"out{suffix}")
        written[suffix] = (tmp_path / f"out{suffix}").read_text(encoding="utf-8-sig")
    for name, text in written.items():
        assert "export_slow_line.py" in text, name
        assert "someone" not in text, name
        assert "site-packages" not in text, name
    row = next(row for row in csv.DictReader(written[".csv"].splitlines()) if row["op"] == "Pow")
    assert (row["source"], row["source_code"]) == (f"export_slow_line.py:{SLOW['line']}", SLOW["code"])
