"""The file that a trial writes. It is never one that the trial reads, and never left half written."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rooflight.errors import RooflightError
from rooflight.model import walk, weights
from rooflight.model.file import ModelFile
from rooflight.records.spec import RunSpec
from rooflight.store.home import cannot_write


def check_destination(out: Path, spec: RunSpec, model: ModelFile) -> None:
    """Refuses now what would otherwise fail, or do harm, after minutes of measuring."""
    if out.is_dir():
        raise RooflightError(f"{out} is a folder. Name a file, such as {out / 'fixed.onnx'}.")
    read = {model.path, Path(spec.model).expanduser()}
    read |= {
        model.folder / where.location for each in walk.tensors(model.proto.graph) if (where := weights.extent(each))
    }
    read |= {Path(name).expanduser() for given in spec.inputs for name in (given, given.partition("=")[2])}
    with _draft_folder(out):
        for target in filter(Path.exists, (out, out.with_name(f"{out.name}.data"))):
            if any(source.is_file() and target.samefile(source) for source in read):
                raise RooflightError(f"{target} is part of the input, and would be lost. Choose another name to write.")


def write_model(model: ModelFile, out: Path) -> tuple[Path, ...]:
    """The files written: `out`, then its weights if they need their own."""
    with _draft_folder(out) as folder:
        weights.save_model(model.proto, model.folder, folder / out.name)
        drafts = sorted(folder.iterdir(), reverse=True)  # the weights first
        return tuple(reversed([draft.replace(out.with_name(draft.name)) for draft in drafts]))


@contextmanager
def _draft_folder(out: Path) -> Iterator[Path]:
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".rooflight-", dir=out.parent) as folder:
            yield Path(folder)
    except OSError as error:
        raise cannot_write(out, error) from error
