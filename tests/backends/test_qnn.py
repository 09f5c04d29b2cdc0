"""The real QNN plug-in, on its emulator of the NPU. Its times say nothing of any NPU."""

import platform
import sys

import pytest

from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.measure.prepare import open_context
from rooflight.measure.profile import record_run
from rooflight.records.spec import RunSpec
from tests.backends.rigs import installed
from tests.graphs import model, node, saved, value, weight

pytestmark = pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="it has no emulator")


@pytest.fixture(scope="module", autouse=True)
def status(tmp_path_factory):
    with installed(tmp_path_factory, "qnn") as status:
        yield status


def recorded(folder, **settings):
    proto = model([node("MatMul", "x w", "y")], [value("x", ["rows", 16])], [value("y")], [weight("w", 16, 16)])
    spec = RunSpec(str(saved(proto, folder)), "QNNExecutionProvider", dims={"rows": 4}, runs=3, **settings)
    with open_context(spec, Control()) as context:
        return record_run(context, check_outputs=False)[1]


def test_the_emulator_is_offered_but_never_taken_for_the_npu(status):
    assert status.installed and not status.available and "no device 'NPU'. Choose from: software" in status.reason


def test_a_dynamic_model_is_compiled_at_its_sizes_and_its_ops_are_replayed(tmp_path):
    run = recorded(tmp_path, device="software")
    assert [(k.provider, k.timing, bool(k.samples_ms)) for k in run.kernels] == [
        ("qnn", "isolated", True),
        ("qnn", "partition", True),
    ]
    assert run.provider.caveats == ("software adapter",)
    assert "dimensions-fixed" in {warning.code for warning in run.warnings}


def test_a_backend_that_does_not_start_is_refused_where_the_runtime_would_use_the_cpu(tmp_path):
    with pytest.raises(RooflightError, match="did not start: QNN SetupBackend failed"):
        recorded(tmp_path, device="software", options={"backend_type": "gpu"})
