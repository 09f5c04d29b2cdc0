"""A bug of ours, or a full disk, is never reported as a fault of the model."""

import pytest

from rooflight.backends.context import ExecutionContext
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.execution.failures import explain
from rooflight.execution.worker.task import Failure
from rooflight.measure.prepare import open_context, prepare
from rooflight.models.file import open_model
from rooflight.records.spec import RunSpec
from tests.graphs import dense, saved


@pytest.mark.parametrize(("ir_version", "code"), [(10, "internal-error"), (0, "damaged-model")])
def test_an_exception_in_our_reader_blames_only_a_model_that_onnx_rejects(tmp_path, monkeypatch, ir_version, code):
    monkeypatch.setattr("rooflight.models.file.describe", lambda proto: {}["a bug"])
    with pytest.raises(RooflightError) as raised:
        open_model(saved(dense(ir=ir_version), tmp_path))
    assert raised.value.code == code


def test_a_full_disk_is_not_taken_for_a_provider_that_cannot_run_the_model(tmp_path, monkeypatch):
    def run(self, task):
        raise explain("Loading", Failure("RuntimeError", "write failed: No space left on device", from_runtime=True))

    monkeypatch.setattr(ExecutionContext, "run", run)
    spec = RunSpec(str(saved(dense(), tmp_path)), dtype="fp16")
    with pytest.raises(RooflightError) as raised, open_context(spec, Control()) as context:
        prepare(context)
    assert raised.value.code == "disk-full"
