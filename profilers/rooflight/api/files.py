"""Decides which of the user's files an operation read, so that none of its outputs replaces one."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from rooflight.records.spec import RunSpec
from rooflight.store.paths import user_path
from rooflight.store.writer import Writer

File: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class SourceFiles:
    """The files that a request names, and others that it does not: a trace, or the zip that held the model."""

    spec: RunSpec
    others: tuple[Path, ...] = ()

    def including(self, *paths: File | None) -> "SourceFiles":
        """Adds files. Their paths are made absolute now, as a notebook may change its folder before it saves."""
        added = [user_path(path) for path in paths if path]
        return SourceFiles(self.spec, (*self.others, *added))

    def paths(self) -> list[Path]:
        """Lists them all. That opens the model, to find its weights files."""
        from rooflight.models.files_read import files_read

        return [*self.others, *files_read(self.spec)]

    def writer(self) -> Writer:
        """Returns a writer that refuses to replace any of them."""
        return Writer(self.paths)
