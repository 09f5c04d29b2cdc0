"""`rooflight fix`, with nothing scripted."""

import onnx

from rooflight.api import history
from tests.cli.command import report_of, rooflight
from tests.graphs import dense, saved


def test_the_sample_is_fused_with_a_predicted_and_a_measured_gain(tmp_path):
    out = tmp_path / "fixed.onnx"
    stored_runs = len(history.list_runs())
    report = report_of("fix", "sample:rope-decomposed", "--out", out, "--only", "fuse-rotary", "--tokens", 256)
    (attempt,) = report["attempts"]
    assert (attempt["outcome"], report["files"]) == ("kept", [str(out)])
    assert attempt["predicted_ms"] > 0
    assert len(history.list_runs()) == stored_runs
    assert report["gain"]["speedup"] == report["gain"]["before_ms"] / report["gain"]["after_ms"]
    assert report["output_error"] < 1e-6
    assert "Neg" not in [node.op_type for node in onnx.load(out).graph.node]


def test_finding_no_fix_is_a_result_unless_one_was_asked_for(tmp_path):
    command = ("fix", saved(dense(), tmp_path), "--out", tmp_path / "fixed.onnx")
    assert "No fix was kept" in rooflight(*command, "--time-budget", 0.001).stdout
    assert "no unfused rotary embedding" in rooflight(*command, "--only", "fuse-rotary", status=2).stderr
    assert not (tmp_path / "fixed.onnx").exists()
