"""Converts a prepared model to another dtype, checks that the result runs, and caches it."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from functools import cache
from importlib import metadata
from pathlib import Path

import msgspec
import numpy as np

from rooflight import models, units
from rooflight.backends.context import ExecutionContext
from rooflight.backends.registry import PROVIDERS
from rooflight.errors import RooflightError
from rooflight.execution.failures import LimitReached
from rooflight.execution.worker.values import load_values
from rooflight.measure.accuracy.cases import Cases
from rooflight.models.dtypes.messages import ConversionRequest, ConversionResult
from rooflight.models.dtypes.recipes import CALIBRATED, RECIPES
from rooflight.models.dtypes.rounding import saturating_cast
from rooflight.models.dtypes.task import Convert
from rooflight.models.prepared import PreparedModel
from rooflight.records.diagnostics import setting_name
from rooflight.records.run import Conversion
from rooflight.store.cache import entry

MODEL_FILE, RESULT_FILE = "model.onnx", "result.json"


@dataclass(frozen=True)
class Limits:
    """What a conversion may change, and which inputs it may see."""

    keep: tuple[str, ...] = ()  # These nodes stay at their precision.
    keep_io_types: bool = False  # Otherwise a KV cache takes the new float type.
    samples: tuple[Path, ...] = ()  # With none, it calibrates on the model's own inputs.


NO_LIMITS = Limits()


def convert(
    prepared: PreparedModel, context: ExecutionContext, dtype: str, limits: Limits = NO_LIMITS
) -> PreparedModel:
    """Returns the model in `dtype`, in a form that has run on the context's target."""
    context = replace(context, spec=msgspec.structs.replace(context.spec, dtype=dtype))
    context.control.report(f"Converting to {context.spec.dtype}")
    if dtype in CALIBRATED and not limits.samples and context.spec.inputs:  # Their content is part of the key.
        limits = replace(limits, samples=tuple(Cases(prepared, context).for_calibration))
    key = _cache_key(prepared, context, limits)
    folder = entry("converted", key, lambda folder: _convert_into(prepared, context, limits, folder))
    result = msgspec.json.decode((folder / RESULT_FILE).read_bytes(), type=ConversionResult)
    return _with_conversion(prepared, context, folder, result)


def _convert_into(prepared: PreparedModel, context: ExecutionContext, limits: Limits, folder: Path) -> None:
    """Leaves in `folder` the result of the first recipe that the target runs."""
    dtype, recipes = context.spec.dtype, RECIPES[context.spec.dtype]
    failure: RooflightError | None = None
    for recipe in recipes:
        for leftover in folder.iterdir():
            leftover.unlink()
        result = _apply_recipe(prepared, context, limits, recipe, folder / MODEL_FILE)
        try:
            # An unchanged model is run too if there is a fallback, because one that is bf16 already may not run.
            if result.converted_nodes or recipe != recipes[-1]:
                context.outputs(_with_conversion(prepared, context, folder, result), 0)
        except LimitReached:
            raise
        except RooflightError as error:
            failure = failure or error
            continue
        if failure is not None:
            result = _explain_fallback(result, failure, dtype)
        (folder / RESULT_FILE).write_bytes(msgspec.json.encode(result))
        return
    raise RooflightError(
        "converted-model-does-not-run",
        "The model was converted to {dtype}, but {provider} did not run it. {cause}",
        dtype=dtype,
        provider=context.provider.name,
        cause=failure,
    )


def _apply_recipe(
    prepared: PreparedModel, context: ExecutionContext, limits: Limits, recipe: str, path: Path
) -> ConversionResult:
    skeleton = context.new_folder() / "skeleton.onnx"
    skeleton.write_bytes(prepared.model.proto.SerializeToString())
    calibration, note = _calibration_inputs(prepared, context, limits) if context.spec.dtype in CALIBRATED else ([], "")
    request = ConversionRequest(
        recipe=recipe,
        dtype=context.spec.dtype,
        skeleton=str(skeleton),
        weights_dir=str(prepared.model.folder),
        save_to=str(path),
        int8_per_tensor=context.provider.int8_per_tensor,
        max_opset=context.provider.max_opset,
        keep=limits.keep,
        kv_cache=() if limits.keep_io_types else (*prepared.plan.cache_pairs, *prepared.plan.cache_pairs.values()),
        calibration_files=tuple(map(str, calibration)),
        calibration_note=note,
        custom_ops=context.target.custom_ops,
    )
    return context.executor.run(Convert(request)).result


def _calibration_inputs(prepared: PreparedModel, context: ExecutionContext, limits: Limits) -> tuple[list[Path], str]:
    """Returns the files of inputs to calibrate on, and a note that tells the user what they are."""
    cases = Cases(prepared, context)
    files = list(limits.samples or cases.for_calibration)
    if not cases.are_held_out:
        return files, (
            "Calibrated on your inputs. The error is measured on those same inputs, so others may have a larger error."
        )
    if not cases.are_real:
        return files, (
            "Calibrated on synthetic inputs, drawn with other seeds than the ones that the error is measured on. "
            "The speed holds for real data and the scales may not: "
            f"give {setting_name('--inputs')} before you deploy this model."
        )
    return files, f"Calibrated on {units.count(len(files), 'sample')}, which the error is not measured on."


def _explain_fallback(result: ConversionResult, failure: RooflightError, dtype: str) -> ConversionResult:
    """Adds to the label and the notes why the first recipe was not used."""
    if failure.code == "missing-kernel":
        reason = f"this provider lacks {dtype} kernels"
        missing = failure.diagnostic.parameters
        cause = f"This provider has no kernel for {missing['op']} (opset {missing['opset']}, node '{missing['node']}')."
    else:
        reason, cause = f"this provider did not run it in {dtype}", str(failure)
    note = f"The whole graph in {dtype} was tried first. {cause}"
    return replace(result, label=f"{result.label}: {reason}", notes=(note, *result.notes))


def _with_conversion(
    prepared: PreparedModel, context: ExecutionContext, folder: Path, result: ConversionResult
) -> PreparedModel:
    path = folder / MODEL_FILE if result.converted_nodes else None
    provider_note = context.provider.dtype_notes.get(context.spec.dtype) if path else None
    conversion = Conversion(
        requested=context.spec.dtype,
        stored=result.weight_dtype,
        converted_nodes=result.converted_nodes,
        label=result.label,
        notes=(provider_note, *result.notes) if provider_note else result.notes,
        path=str(path) if path else None,
    )
    feeds = _cast_feeds(prepared, context, result)
    return replace(prepared, path=path or prepared.path, feeds=feeds, conversion=conversion)


def _cast_feeds(prepared: PreparedModel, context: ExecutionContext, result: ConversionResult) -> Path:
    """Returns a file of the inputs in the types that the converted model takes."""
    if not result.input_types:
        return prepared.feeds
    values = load_values(prepared.feeds)
    for name, dtype in result.input_types:
        values[name] = saturating_cast(np.asarray(values[name]), dtype)
    return context.save_feeds(values)


def _cache_key(prepared: PreparedModel, context: ExecutionContext, limits: Limits) -> str:
    """Names everything that the result depends on. The target counts because it decides which recipe runs."""
    target = asdict(replace(context.target, threads=None))
    parts = [
        prepared.model.digest,
        context.spec.dtype,
        context.provider.name,
        target,
        prepared.plan.cache_pairs,
        limits.keep,
        limits.keep_io_types,
        _versions(),
    ]
    if context.spec.dtype in CALIBRATED:
        parts.append(f"{context.spec.seed} {prepared.plan.has_given_values}")
        for path in (prepared.feeds, *limits.samples):
            with path.open("rb") as file:
                parts.append(hashlib.file_digest(file, "sha256").hexdigest())
    return json.dumps(parts, sort_keys=True)


@cache
def _versions() -> list[str]:
    """Returns a hash of the conversion code, and the versions of the installed runtimes."""
    code = b"".join(path.read_bytes() for path in sorted(Path(models.__file__).parent.rglob("*.py")))
    wheels = sorted({"onnx", *(name for each in PROVIDERS.values() for name in each.backend.distributions)})
    found = [f"{name} {each.version}" for name in wheels for each in metadata.distributions(name=name)]
    return [hashlib.sha256(code).hexdigest(), *found]
