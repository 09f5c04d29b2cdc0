"""Finds the samples in a folder or a zip of .npz files, and splits them between a search and its check."""

import math
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from rooflight.errors import RooflightError
from rooflight.models.zips import unzip_to_cache
from rooflight.store.paths import user_path

Entries = tuple[str, ...]  # each FILE or NAME=FILE; together they make one sample
Shapes = tuple[tuple[int, ...], ...]
# NumPy's own reader of headers refuses the float8_e5m2 arrays that it writes.
_SHAPE_IN_HEADER, _MAX_HEADER_BYTES = re.compile(rb"'shape': \(([\d, ]*)\)"), 512
_DAMAGED_ZIP_ERRORS = (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


def sample_files(entries: Sequence[str]) -> list[Path]:
    """Returns the .npz files in those entries that are folders or zips, smallest first."""
    files = [file for entry in entries for file in _samples_in(entry)]
    return sorted(files, key=lambda file: (file.stat().st_size, file))


def split_samples(entries: Sequence[str]) -> tuple[list[Entries], list[Entries]]:
    """Returns the entries of each sample for a search, and of each held-out sample, of which the first is typical.

    Entries that are single files belong to every sample. A single sample has to serve on both sides.
    """
    files = sample_files(entries)
    if not files:
        return [tuple(entries)], [tuple(entries)]
    shared = [entry for entry in entries if not _samples_in(entry)]
    middle = len(files) // 2
    samples = [(str(file), *shared) for file in (*files[middle:], *files[:middle])]
    return samples[1::2] or samples, samples[::2]


def samples_by_size(entries: Sequence[str]) -> list[list[Entries]]:
    """Groups the samples whose arrays have the same shapes. The typical sample's group leads, then the smallest."""
    search, held_out = split_samples(entries)
    if search == held_out:
        return [held_out]
    groups: dict[Shapes, list[Entries]] = {}
    for sample in (*held_out, *search):
        groups.setdefault(_array_shapes(sample[0]), []).append(sample)
    typical, *others = groups
    return [groups[shapes] for shapes in (typical, *sorted(others, key=_element_count))]


def _array_shapes(file: str) -> Shapes:
    """Reads only the arrays' headers. A damaged file has no shapes, and reading it whole says what is wrong."""
    shapes = []
    with suppress(*_DAMAGED_ZIP_ERRORS), zipfile.ZipFile(file) as archive:
        for name in sorted(archive.namelist()):
            with archive.open(name) as member:
                header = _SHAPE_IN_HEADER.search(member.read(_MAX_HEADER_BYTES))
            shapes.append(tuple(map(int, re.findall(rb"\d+", header[1]))) if header else ())
    return tuple(shapes)


def _element_count(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes))


def _samples_in(entry: str) -> list[Path]:
    """Returns nothing for an entry that is a single file. Reading that file reports whatever is wrong with it."""
    path = user_path(entry)
    if entry and path.is_dir():
        names = _sample_names((file.name for file in path.glob("*") if file.is_file()), path)
        return [path / name for name in names]
    if path.suffix.lower() == ".zip" and path.is_file() and os.access(path, os.R_OK) and not _holds_only_arrays(path):
        folder, names = unzip_to_cache(path, lambda members: _sample_names(members, path))
        return [folder / name for name in names]
    return []


def _holds_only_arrays(path: Path) -> bool:
    """Tells whether a zip is really one .npz file under another name."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return all(name.endswith(".npy") for name in archive.namelist())
    return False


def _sample_names(names: Iterable[str], container: Path) -> list[str]:
    # macOS adds a hidden "._" twin of each file.
    found = [name for name in names if name.lower().endswith(".npz") and not PurePosixPath(name).name.startswith(".")]
    if not found:
        raise RooflightError(
            "no-samples", "{folder} holds no .npz file. Save each sample there with numpy.savez.", folder=container
        )
    return found
