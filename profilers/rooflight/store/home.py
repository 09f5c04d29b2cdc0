"""Rooflight's folders."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from rooflight.errors import RooflightError
from rooflight.store.owner import is_abandoned, owner_tag


def home() -> Path:
    chosen = os.environ.get("ROOFLIGHT_HOME")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_data_path("rooflight", appauthor=False)


def cannot_write(path: Path, error: OSError) -> RooflightError:
    return RooflightError(
        "cannot-write",
        "Could not write {path}: {cause}. Check that the folder exists, is writable and has room; "
        "`rooflight cache --clear` frees space, and ROOFLIGHT_HOME moves Rooflight's own files.",
        path=path,
        cause=error.strerror or error,
    )


@contextmanager
def scratch() -> Iterator[Path]:
    """Yields a temporary folder in the home. The system's own may be too small for weights, or held in memory."""
    root = home() / "tmp"
    try:
        root.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(root)
        folder = Path(tempfile.mkdtemp(prefix=owner_tag(), dir=root))
    except OSError as error:
        raise cannot_write(root, error) from error
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned(root: Path) -> None:
    """Removes what killed processes left."""
    for folder in filter(is_abandoned, root.iterdir()):
        shutil.rmtree(folder, ignore_errors=True)
