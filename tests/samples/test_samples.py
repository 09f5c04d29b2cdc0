import subprocess
import sys

import numpy as np
import onnxruntime as ort
import pytest

from rooflight.errors import RooflightError
from rooflight.models.file import open_model
from rooflight.models.inputs.plan import plan_inputs
from rooflight.records.spec import RunSpec
from rooflight_samples import SAMPLES


def planned(name, **request):
    model = open_model(f"sample:{name}")
    return model, next(plan_inputs(model, RunSpec("", **request)))


def outputs(model, feeds):
    return ort.InferenceSession(model.path).run(None, {name: feeds[name] for name in model.graph.inputs})


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_suits_old_runtimes_and_needs_no_guess(name):
    model, plan = planned(name)
    assert model.proto.ir_version == 10
    assert model.graph.opsets[""] <= 21
    assert not model.rewritten
    assert {info.origin for info in plan.infos} == {"preset"}
    assert SAMPLES[name].dims.items() <= plan.dims.items()
    assert plan.warnings == ()


@pytest.mark.parametrize("name", ["rope-fused", "rope-decomposed"])
@pytest.mark.parametrize("tokens", [1, 9])
def test_rope_samples_rotate_each_pair_by_its_angle(name, tokens):
    model, plan = planned(name, dims={"sequence_length": tokens})
    feeds = plan.feeds(0)
    feeds["position_ids"] = feeds["position_ids"] + 5
    pairs = feeds["query"][..., :64] + 1j * feeds["query"][..., 64:]
    turned = pairs * np.exp(1j * np.outer(np.arange(5, 5 + tokens), 10_000 ** (-np.arange(64) / 64)))
    np.testing.assert_allclose(outputs(model, feeds)[0], np.concatenate([turned.real, turned.imag], -1), atol=1e-5)


@pytest.mark.parametrize("phase", ["prefill", "decode"])
def test_the_two_llamas_compute_the_same(phase):
    decomposed, plan = planned("llama-decoder", phase=phase, tokens=7)
    feeds = plan.feeds(0)
    for one, other in zip(outputs(decomposed, feeds), outputs(open_model("sample:llama-gqa"), feeds), strict=True):
        np.testing.assert_allclose(one, other, atol=2e-3)


def test_mobilenet_has_the_published_size_and_a_live_signal():
    model, plan = planned("mobilenet-v2")
    assert sum(node.op == "Conv" for node in model.graph.nodes) == 52
    # torchvision's has 3,504,872 parameters. Folding leaves one of the two for each of 17,056 normalised channels.
    assert sum(np.prod(tensor.dims) for tensor in model.proto.graph.initializer if tensor.dims) == 3_504_872 - 17_056
    first, second = (outputs(model, plan.feeds(seed))[0] for seed in (0, 1))
    assert 0.1 < first.std() < 10
    assert np.abs(first - second).max() > 0.01


def test_narrow_io_has_one_op_at_three_widths():
    model, plan = planned("narrow-io", dims={"sequence_length": 2})
    assert [node.op for node in model.graph.nodes] == ["Transpose"] * 3
    assert [array.itemsize for array in plan.feeds(0).values()] == [4, 2, 1]
    ort.InferenceSession(model.path)


def test_building_is_repeatable():
    sample = SAMPLES["mobilenet-v2"]
    assert sample.build().SerializeToString() == sample.build().SerializeToString()


def test_a_mistyped_sample_is_named():
    with pytest.raises(RooflightError, match="Did you mean 'rope-fused'"):
        open_model("sample:rope_fused")
    with pytest.raises(RooflightError, match="Did you mean 'sample:llama-gqa'"):
        open_model("llama-gqa")


def test_listing_samples_does_not_load_onnx():
    code = "import sys, rooflight_samples; sys.exit('onnx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
