"""Lists the user's files that a request reads, and that no output may therefore replace."""

from contextlib import suppress
from pathlib import Path

from rooflight.errors import RooflightError
from rooflight.models.file import open_model
from rooflight.models.inputs.folders import sample_files
from rooflight.records.spec import RunSpec
from rooflight.store.paths import user_path


def files_read(spec: RunSpec) -> list[Path]:
    """Returns the model with its weights files and the zip that held it, the inputs, custom ops and the interpreter."""
    # An entry of `inputs` is FILE or NAME=FILE, and a file's own name may hold "=". Both readings are protected.
    inputs = [name for entry in spec.inputs for name in (entry, entry.partition("=")[2])]
    named = filter(None, [spec.model, *inputs, *spec.custom_ops, spec.python])
    files = [user_path(name) for name in named]
    with suppress(RooflightError):  # The code that needs the model reports why it does not open.
        model = open_model(spec.model)
        files += [model.path, *(model.folder / name for name in model.weights_files)]
    with suppress(RooflightError):
        files += sample_files(spec.inputs)
    return files
