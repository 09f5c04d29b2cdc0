"""Describes a model and its inputs without running it, and puts uploaded files on disk."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from rooflight.errors import RooflightError
from rooflight.models.confine import safe_name
from rooflight.models.file import ModelFile, open_model
from rooflight.models.inputs import plan
from rooflight.models.locate import locate
from rooflight.models.samples import PREFIX
from rooflight.models.upload import stage
from rooflight.models.weights import weight_bytes
from rooflight.records.spec import RunSpec
from rooflight.store import cache
from rooflight.store.stamp import file_stamp
from rooflight_samples import SAMPLES, Sample


@dataclass(frozen=True)
class ModelSummary:
    name: str
    op_counts: Counter[str]
    weight_bytes: int
    opset: int | None  # of the default domain
    input_count: int
    output_count: int


def list_samples() -> Mapping[str, Sample]:
    """Returns the built-in samples, by name."""
    return SAMPLES


def sample_source(name: str) -> str:
    """Returns what stands for a sample wherever a model's path is expected."""
    return PREFIX + name


def is_sample(source: str) -> bool:
    """Tells whether a request's model is a sample, and not a path."""
    return source.startswith(PREFIX)


def describe_model(source: str) -> ModelSummary:
    """Summarises a model, leaving its weights on disk."""
    model = _open(source)
    graph = model.graph
    op_counts = Counter(node.op for node in graph.nodes)
    return ModelSummary(
        model.name, op_counts, weight_bytes(model.proto), graph.opsets.get(""), len(graph.inputs), len(graph.outputs)
    )


def plan_inputs(spec: RunSpec) -> plan.InputPlan:
    """Returns the inputs that measuring this request would try first."""
    return next(plan.plan_inputs(_open(spec.model), spec))


def runs_as_decoder(spec: RunSpec) -> bool:
    """Tells whether the model is a decoder that can take the request's phase and tokens."""
    try:
        return plan_inputs(spec).decoding is not None
    except RooflightError:
        return False


def store_uploaded_model(files: Iterable[tuple[str, BinaryIO]]) -> str:
    """Puts a model with its weights files, or a zip, into the cache. Returns the path to measure."""
    return str(stage(files))


def store_uploaded_file(name: str, content: bytes | memoryview, upload_id: str) -> Path:
    """Puts any other file into the cache, once for each `upload_id`. Returns its path."""
    file_name = safe_name(name)

    def write(folder: Path) -> None:
        (folder / file_name).write_bytes(content)

    return cache.entry("uploads", upload_id, write) / file_name


def _open(source: str) -> ModelFile:
    """Reads the model again only if its file has changed, as a page asks about it on every click."""
    try:
        stamp = "" if is_sample(source) else file_stamp(locate(source)[0])
    except (OSError, RuntimeError):
        return open_model(source)  # It explains what is wrong.
    return _open_version(source, stamp)


@lru_cache(maxsize=4)
def _open_version(source: str, stamp: str) -> ModelFile:
    return open_model(source)
