"""Finds the samples in a folder of .npz files, and splits them between a search and its check."""

from collections.abc import Sequence
from pathlib import Path

from rooflight.errors import RooflightError


def sample_files(entries: Sequence[str]) -> list[Path]:
    """Returns the .npz files in those entries that are folders, smallest first."""
    files: list[Path] = []
    for folder in filter(Path.is_dir, (Path(entry).expanduser() for entry in entries if entry)):
        found = [file for file in folder.glob("*.npz") if file.is_file() and not file.name.startswith(".")]
        if not found:
            raise RooflightError(
                "no-samples", "{folder} holds no .npz file. Save each sample there with numpy.savez.", folder=folder
            )
        files += found
    return sorted(files, key=lambda file: (file.stat().st_size, file))


def split_samples(entries: Sequence[str]) -> tuple[list[tuple[str, ...]], list[tuple[str, ...]]]:
    """Returns the entries of each sample for a search, and of each held-out sample, of which the first is typical.

    Entries that are not folders belong to every sample. A single sample has to serve on both sides.
    """
    files = sample_files(entries)
    if not files:
        return [tuple(entries)], [tuple(entries)]
    shared = [entry for entry in entries if not Path(entry).expanduser().is_dir()]
    middle = len(files) // 2
    samples = [(str(file), *shared) for file in (*files[middle:], *files[:middle])]
    return samples[1::2] or samples, samples[::2]
