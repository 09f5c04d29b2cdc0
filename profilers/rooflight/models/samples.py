"""Finds the built-in samples, and builds them as files."""

from pathlib import Path

from rooflight.errors import RooflightError, suggest
from rooflight.store import cache
from rooflight_samples import SAMPLES, Sample

PREFIX = "sample:"


def find_sample(source: str) -> Sample | None:
    """Returns the sample that `source` names, or None if it is a path."""
    if not source.startswith(PREFIX):
        return None
    name = source.removeprefix(PREFIX)
    if name not in SAMPLES:
        raise RooflightError(
            "no-such-sample", "There is no sample '{name}'. {suggestion}", name=name, suggestion=suggest(name, SAMPLES)
        )
    return SAMPLES[name]


def sample_path(sample: Sample) -> Path:
    """Returns the sample's file in the cache, which is built on first use."""
    name = f"{sample.name}.onnx"

    def build(folder: Path) -> None:
        (folder / name).write_bytes(sample.build().SerializeToString())

    return cache.entry("samples", f"{sample.name} {sample.version}", build) / name
