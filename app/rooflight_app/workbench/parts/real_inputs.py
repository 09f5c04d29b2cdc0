"""The controls that give the request real inputs."""

from pathlib import Path

import streamlit as st

from rooflight.api import models
from rooflight_app.workbench import access, request
from rooflight_app.workbench.controls import label
from rooflight_app.workbench.parts import fields, uploads

_KINDS = (
    "An .npz file with an array for each input, or .npy or .pb files named after the inputs. Several .npz files with "
    "the same arrays, or a zip of them, are samples: a profile uses a typical one, and a fix uses them all."
)


def show() -> None:
    asked = request.current()
    with st.container(horizontal=True):
        with st.container():
            uploads.drop_zone("inputs", label("--inputs"), _receive, _KINDS)
        if not access.is_shared():
            fields.text(
                "inputs_path",
                "Or their path on this machine",
                placeholder="An .npz file, or a folder or zip of them",
                disabled=bool(asked.uploaded_inputs),
            )
    if asked.uploaded_inputs:
        names = [models.describe_uploaded_input(entry) for entry in asked.uploaded_inputs]
        uploads.attached("inputs", names, lambda: request.update(uploaded_inputs=()))


def offer_bundled() -> None:
    """Lets the inputs that came with the model, as a reproducer's do, be left out."""
    asked = request.current()
    if not asked.own_inputs and models.bundled_inputs(asked.model):
        fields.checkbox("use_bundled_inputs", "Use the inputs that came with the model")


def describe(asked: request.Request, entries: tuple[str, ...]) -> str:
    """Names the real inputs in a few words."""
    if asked.uploaded_inputs:
        return ", ".join(map(models.describe_uploaded_input, entries))
    return ", ".join(Path(entry).name for entry in entries)


def _receive(files: uploads.Files) -> None:
    request.update(uploaded_inputs=models.store_uploaded_inputs(files, request.current().uploaded_inputs))
