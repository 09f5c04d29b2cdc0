"""Rotary embedding inside attention."""

import subprocess
import sys

import pytest

from rooflight.execution.control import Control
from rooflight.experiments.profile import measure
from rooflight.records.spec import RunSpec
from tests.graphs import dense, saved


@pytest.mark.parametrize(
    "settings", [{"phase": "prefill"}, {"phase": "decode", "share_kv": True}, {"phase": "decode", "dtype": "fp16"}]
)
def test_attention_nodes_of_one_shape_share_one_interleaved_probe(settings):
    run = measure(RunSpec("sample:llama-gqa", tokens=16, runs=1, **settings), Control())
    (probe,) = run.rotary_probes
    assert probe.nodes == tuple(node.name for node in run.graph.nodes if node.op == "GroupQueryAttention")
    assert len(probe.nodes) == 4 and len(probe.with_ms) == len(probe.without_ms) >= 5


def test_a_model_without_such_a_node_starts_no_worker_for_it(tmp_path):
    stages = []
    run = measure(RunSpec(str(saved(dense(), tmp_path)), runs=1), Control(lambda stage, _: stages.append(stage)))
    assert run.rotary_probes == () and not any("rotary" in stage for stage in stages)


def test_a_plain_profile_with_a_probe_does_not_import_onnx_ir():
    program = (
        "import sys, rooflight; rooflight.profile('sample:llama-gqa', tokens=16, runs=1); "
        "sys.exit('onnx_ir' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
