"""The one way in which Rooflight writes a file: never over an input, and never half way."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rooflight.errors import RooflightError
from rooflight.store.home import cannot_write
from rooflight.store.owner import is_abandoned, owner_tag
from rooflight.store.paths import user_path

_DRAFT_PREFIX = ".rooflight-"


class Destination:
    """A file to be written, with the side files that may be written beside it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = user_path(path)

    def write(self, data: bytes) -> None:
        """Whatever happens, the file holds either its old content or all of the new."""
        with self.draft() as draft:
            draft.write_bytes(data)

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A temporary path to write to. When the block ends, that file and any beside it take their real places."""
        with self._temporary_folder() as folder:
            new, old = folder / "new", folder / "old"
            new.mkdir()
            old.mkdir()
            yield new / self.path.name
            self._move_into_place(new, old)

    def check_writable(self) -> None:
        if self.path.is_dir():
            raise RooflightError("output-is-a-folder", "{path} is a folder. Name a file in it.", path=self.path)
        if self.path.exists() and not (self.path.is_file() and os.access(self.path, os.W_OK)):
            raise RooflightError(
                "output-not-writable", "{path} is read-only, a device or a pipe. Name an ordinary file.", path=self.path
            )
        with self._temporary_folder() as folder:
            (folder / self.path.name).touch()

    @contextmanager
    def _temporary_folder(self) -> Iterator[Path]:
        """Beside the file, because only a rename within one file system is atomic."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._remove_abandoned_drafts()
            with tempfile.TemporaryDirectory(prefix=_DRAFT_PREFIX + owner_tag(), dir=self.path.parent) as folder:
                yield Path(folder)
        except OSError as error:
            raise cannot_write(self.path, error) from error

    def _remove_abandoned_drafts(self) -> None:
        """Removes what a killed process left in this folder, unless it holds the side files of the user's old file."""
        for folder in self.path.parent.glob(f"{_DRAFT_PREFIX}????????.*-*"):
            if is_abandoned(folder) and not any(folder.glob("old/*")):
                shutil.rmtree(folder, ignore_errors=True)

    def _move_into_place(self, new: Path, old: Path) -> None:
        """The main file goes last. If it never does, the side files of the old one are put back."""
        folder, main = self.path.parent, new / self.path.name
        side_files = [file for file in new.iterdir() if file != main]
        for file in (*side_files, main):
            with file.open("rb+") as opened:
                os.fsync(opened.fileno())
            if (folder / file.name).is_file():
                shutil.copymode(folder / file.name, file)
        try:
            for file in side_files:
                if (folder / file.name).is_file():
                    (folder / file.name).replace(old / file.name)
                file.replace(folder / file.name)
            main.replace(self.path)
        finally:
            if main.exists():
                for file in side_files:
                    if (old / file.name).exists():
                        (old / file.name).replace(folder / file.name)
                    elif not file.exists():
                        (folder / file.name).unlink()


class Writer:
    """Hands out one command's destinations, and refuses those that would replace a file that the command reads."""

    def __init__(self, list_files_read: Callable[[], Iterable[Path]]) -> None:
        """The files are listed only if a destination exists already, because that means opening the model."""
        self._list_files_read = list_files_read
        self._reserved: set[Path] = set()

    def reserve(self, path: str | os.PathLike[str], side_names: Iterable[str] = ()) -> Destination:
        """Call it before any measuring, so that a bad name costs no time. `side_names` lie in the same folder."""
        destination = Destination(path)
        destination.check_writable()
        for file in (destination.path, *map(destination.path.with_name, side_names)):
            if file.exists() and any(read.exists() and file.samefile(read) for read in self._list_files_read()):
                raise RooflightError(
                    "output-is-an-input",
                    "{path} is part of the input, and would be lost. Choose another name to write.",
                    path=file,
                )
            if file.resolve() in self._reserved:
                raise RooflightError(
                    "outputs-collide", "Two outputs would both be written to {path}. Give each its own name.", path=file
                )
            self._reserved.add(file.resolve())
        return destination

    def reserve_model(self, path: str | os.PathLike[str]) -> Destination:
        """For a model, whose weights get a file of their own if they are too large for one."""
        return self.reserve(path, [f"{Path(path).name}.data"])
