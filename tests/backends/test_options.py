"""Options that a runtime would ignore either take effect or are named."""

import numpy as np
import pytest

from rooflight.backends.observation import observe
from rooflight.backends.options import option_warnings
from rooflight.backends.registry import find_provider
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.execution.worker.values import load_values
from rooflight.measure.prepare import open_context, prepare
from rooflight.records.spec import RunSpec
from tests.graphs import const, dense, model, node, saved, value, weight


def observed(proto, folder, **spec):
    """The observation, and the outputs of the profiled session."""
    with open_context(RunSpec(str(saved(proto, folder)), runs=2, **spec), Control()) as context:
        observation = observe(prepare(context), context, keep_outputs=True)
        return observation, load_values(observation.outputs)


@pytest.mark.parametrize(
    ("provider", "key", "words"),
    [
        ("cpu", "session.set_denormals_as_zero", "Did you mean 'session.set_denormal_as_zero'"),
        ("cpu", "intra_op.allow_spinning", "Did you mean 'session.intra_op.allow_spinning'"),
        ("directml", "disable_metacommand", "Did you mean 'disable_metacommands'"),
        ("openvino", "session.disable_prepacking", "OpenVINO ignores it"),
        ("cpu", "session.disable_prepacking", None),
        ("directml", "ep.dml.disable_graph_fusion", None),
        ("directml", "io_binding", None),
        ("CoreMLExecutionProvider", "ModelFormat", None),
    ],
)
def test_an_option_that_would_be_ignored_is_named(provider, key, words):
    warnings = [str(each) for each in option_warnings(find_provider(provider), [key])]
    assert [words in each for each in warnings] == ([True] if words else [])


def test_session_options_reach_the_profiled_session(tmp_path):
    nodes = [
        node("MatMul", "x w", "h"),
        node("Add", "h bias", "sum"),
        node("Relu", "sum", "y"),
        node("Mul", "x tiny", "denormal"),
    ]
    weights = [weight("w", 8, 8), weight("bias", 8), const("tiny", 1e-40, np.float32)]
    proto = model(nodes, [value("x", [1, 8])], [value("y"), value("denormal")], weights)
    plain, outputs = observed(proto, tmp_path)
    assert outputs["denormal"].any() and "Add" not in {kernel.op for kernel in plain.kernels}
    options = {
        "session.set_denormal_as_zero": "1",
        "optimization.disable_specified_optimizers": "MatMulAddFusion, GemmActivationFusion",
        "session.made_up": "1",
    }
    changed, outputs = observed(proto, tmp_path, options=options)
    assert not outputs["denormal"].any() and "Add" in {kernel.op for kernel in changed.kernels}
    assert "unknown-option" in {warning.code for warning in changed.warnings}


def test_openvino_suggests_the_property_that_was_meant(tmp_path):
    with pytest.raises(RooflightError, match="Did you mean 'NUM_STREAMS'"):
        observed(dense(), tmp_path, provider="openvino", options={"NUM_STREAM": "1"})
