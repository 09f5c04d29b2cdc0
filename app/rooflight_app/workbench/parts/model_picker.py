"""The controls that choose the request's model: an upload, a local path or a sample."""

from pathlib import Path

from rooflight.api import models
from rooflight.errors import RooflightError
from rooflight.records.spec import RunSpec
from rooflight_app.workbench import access, request
from rooflight_app.workbench.parts import fields, ui, uploads


def show() -> None:
    asked = request.current()
    uploads.drop_zone("model", "Upload a model, with any weight files, or a zip", _receive)
    if asked.upload:
        uploads.attached("model", models.uploaded_names(asked.upload), lambda: request.update(upload=""))
    if not access.is_shared():
        placeholder = "A file or a folder, of any size"
        fields.text("path", "Or give its path on this machine", placeholder=placeholder, disabled=bool(asked.upload))
    samples = models.list_samples()
    fields.pill("sample", "Or choose a sample", list(samples), disabled=bool(asked.own_model))
    ui.panel("soft", "Remove your own model to choose a sample." if asked.own_model else samples[asked.sample].summary)


def read() -> models.ModelSummary:
    """Describes the request's model, if the browser may open it."""
    asked = request.current()
    if asked.upload and not Path(asked.upload).exists():
        raise RooflightError(
            "upload-gone", "The cache no longer holds {name}. Upload it again.", name=Path(asked.upload).name
        )
    access.permit(RunSpec(asked.model))
    return models.describe_model(asked.model)


def _receive(files: uploads.Files) -> None:
    request.update(upload=models.store_uploaded_model(files, request.current().upload))
