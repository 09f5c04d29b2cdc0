"""A folder of the home that holds one file for each id, and whose deletions can be undone for a while."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rooflight import limits
from rooflight.errors import RooflightError
from rooflight.store.home import cannot_write, home

ID = re.compile(r"[0-9A-Za-z][0-9A-Za-z_-]{0,63}")
_DAY_S = 24 * 60 * 60


@dataclass(frozen=True)
class Shelf:
    folder_name: str
    suffix: str

    def path(self, stored_id: str) -> Path:
        """Returns where the file of this id belongs. No id leads outside the folder."""
        if not ID.fullmatch(stored_id):
            raise RooflightError(
                "not-a-run-id", "'{id}' is not an id. `rooflight history` lists what is stored.", id=stored_id[:80]
            )
        return home() / self.folder_name / f"{stored_id}{self.suffix}"

    def files(self) -> list[Path]:
        self._purge_trash()
        return list((home() / self.folder_name).glob(f"*{self.suffix}"))

    def delete(self, stored_id: str) -> None:
        """Moves the file to the trash. It does nothing if the file is gone already."""
        path = self.path(stored_id)
        try:
            if path.exists():
                _trash().mkdir(exist_ok=True)
                path.replace(_trash() / path.name).touch()  # Its time now says when it was deleted.
        except OSError as error:
            raise cannot_write(path, error) from error

    def is_in_trash(self, stored_id: str) -> bool:
        return (_trash() / self.path(stored_id).name).exists()

    def restore(self, stored_id: str) -> None:
        """Moves the file back from the trash. It does nothing if the file is in its place already."""
        path = self.path(stored_id)
        if path.exists():
            return
        if not self.is_in_trash(stored_id):
            raise RooflightError(
                "cannot-restore",
                "Nothing with the id '{id}' was deleted in the last {days} days, so it cannot be restored.",
                id=stored_id,
                days=limits.TRASH_DAYS,
            )
        try:
            (_trash() / path.name).replace(path)
        except OSError as error:
            raise cannot_write(path, error) from error

    def _purge_trash(self) -> None:
        for path in _trash().glob(f"*{self.suffix}"):
            with suppress(OSError):  # Another process may be purging too.
                if time.time() - path.stat().st_mtime > limits.TRASH_DAYS * _DAY_S:
                    path.unlink()


def _trash() -> Path:
    return home() / "trash"
