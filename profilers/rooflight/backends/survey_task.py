"""Tries providers on a trivial model."""

from pathlib import Path

from rooflight.execution.worker import trivial
from rooflight.execution.worker.job import Job, Json, ProviderAbsent
from rooflight.execution.worker.session import open_session
from rooflight.execution.worker.target import Target


def survey(job: Job) -> Json:
    model = job.folder / "trivial.onnx"
    model.write_bytes(trivial.MODEL)
    return {name: _try(Target(**target), model) for name, target in job.request["targets"].items()}


def _try(target: Target, model: Path) -> Json:
    try:
        session = open_session(target, model)
        session.bind(dict(trivial.FEEDS), {})
        session.run()
    except Exception as error:
        return {"error": str(error), "absent": isinstance(error, ProviderAbsent | ModuleNotFoundError)}
    if target.runtime == "openvino":
        from rooflight.backends.openvino.session import devices

        return {**session.describe(), "devices": devices()}
    from rooflight.backends.onnxruntime import ort_provider

    found = {"devices": ort_provider.devices(target), "providers": ort_provider.available()}
    return {**session.describe(), **found}
