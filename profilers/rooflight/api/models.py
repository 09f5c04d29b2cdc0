"""Describes a model and its inputs without running it, and puts uploaded files on disk."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from rooflight import units
from rooflight.errors import RooflightError
from rooflight.models import upload
from rooflight.models.confine import safe_name
from rooflight.models.file import ModelFile, open_model
from rooflight.models.inputs import length_limit, plan
from rooflight.models.locate import locate
from rooflight.models.samples import PREFIX
from rooflight.models.weights import weight_bytes
from rooflight.records.diagnostics import Diagnostic
from rooflight.records.spec import Phase, RunSpec
from rooflight.store import cache
from rooflight.store.stamp import file_stamp
from rooflight_samples import SAMPLES, Sample

InputPlan = plan.InputPlan  # It is not in `types`, because importing it loads ONNX.
_TRIAL_TOKENS = 128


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


def plan_inputs(spec: RunSpec) -> InputPlan:
    """Returns the inputs that measuring this request would try first."""
    model = _open(spec.model)
    if spec.phase == "decode" and spec.inputs:
        from rooflight.measure.prompt_cache import preview_after_prompt  # Few requests need it.

        if preview := preview_after_prompt(model, spec):
            return preview
    return next(plan.plan_inputs(model, spec))


def explain_too_long(spec: RunSpec, inputs: InputPlan) -> Diagnostic | None:
    """Says so if the planned inputs are longer than the model's table of positions."""
    return length_limit.explain_too_long(_open(spec.model).graph, inputs)


def has_phases(source: str) -> bool:
    """Tells whether the model is a decoder that can both prefill and decode."""
    return _has_phases(source, _open(source).stamp)


def free_dimensions(specs: Sequence[RunSpec]) -> list[str]:
    """Returns the dimensions that a sweep can vary: those that no request's phase, shapes or real inputs settle."""
    sizes = plan_inputs(specs[0]).dims if specs else {}
    return [
        name
        for name, size in sizes.items()
        if all(_try_plan(replace(spec, dims={**spec.dims, name: size + 1})) for spec in specs)
    ]


def bundled_inputs(source: str) -> tuple[str, ...]:
    """Returns the real inputs that lie beside the model under its name, as a reproducer's do."""
    path = upload.bundled_inputs_path(_open(source).path)
    return (str(path),) if path.is_file() else ()


def store_uploaded_model(files: upload.Files, earlier: str = "") -> str:
    """Puts a model with its weights files, or a zip, into the cache.

    Args:
        files: Each file's name and content.
        earlier: What the previous upload returned. Weights are added to its model, and another model replaces it.

    Returns:
        The path to measure.

    Raises:
        RooflightError: The files hold no model or several, or one is too large.
    """
    return str(upload.stage(files, Path(earlier) if earlier else None))


def uploaded_names(model: str) -> list[str]:
    """Names the files of an uploaded model."""
    return [file.name for file in upload.files_in(Path(model).parent)] or [Path(model).name]


def store_uploaded_inputs(files: upload.Files, earlier: Sequence[str] = ()) -> tuple[str, ...]:
    """Puts real inputs into the cache.

    Args:
        files: Each file's name and content: one sample's parts, several samples, or a zip of samples.
        earlier: What the previous upload returned. The new files are added to those, or replace them by name.

    Returns:
        The entries for `RunSpec.inputs`.

    Raises:
        RooflightError: Two files have one name, or one is too large.
    """
    return tuple(map(str, upload.stage_inputs(files, [Path(entry) for entry in earlier])))


def describe_uploaded_input(entry: str) -> str:
    """Names an uploaded file, or counts the samples in a folder of them."""
    path = Path(entry)
    return units.count(len(upload.files_in(path)), "sample") if path.is_dir() else path.name


def store_uploaded_file(name: str, content: bytes | memoryview, upload_id: str) -> Path:
    """Puts any other file into the cache, once for each `upload_id`. Returns its path."""
    file_name = safe_name(name)

    def write(folder: Path) -> None:
        (folder / file_name).write_bytes(content)

    return cache.entry("uploads", upload_id, write) / file_name


def _try_plan(spec: RunSpec) -> InputPlan | None:
    try:
        return plan_inputs(spec)
    except RooflightError:
        return None


@lru_cache(maxsize=4)
def _has_phases(source: str, stamp: str) -> bool:
    plans = (_try_plan(RunSpec(source, phase=phase, tokens=_TRIAL_TOKENS)) for phase in get_args(Phase))
    return all(each and each.decoding for each in plans)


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
