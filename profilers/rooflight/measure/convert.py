"""Gives a prepared model the dtype that its request names."""

import hashlib
import json
from dataclasses import asdict, replace
from functools import cache
from importlib import metadata
from pathlib import Path

import msgspec
import numpy as np

from rooflight import models
from rooflight.backends.context import ExecutionContext
from rooflight.backends.registry import PROVIDERS
from rooflight.errors import RooflightError
from rooflight.execution.failures import LimitReached
from rooflight.execution.worker.values import load_values, save_values
from rooflight.models.dtypes.narrowing import rounded
from rooflight.models.dtypes.order import Order, Outcome
from rooflight.models.dtypes.recipes import CALIBRATED, RECIPES
from rooflight.models.dtypes.task import Convert
from rooflight.models.prepared import PreparedModel
from rooflight.records.run import Conversion
from rooflight.store.cache import entry

_MODEL, _OUTCOME = "model.onnx", "outcome.json"
_CALIBRATION_RUNS = 8
_CALIBRATION_BYTES = 256_000_000  # large inputs get fewer runs, and hold enough values anyway


def convert(prepared: PreparedModel, context: ExecutionContext, dtype: str) -> PreparedModel:
    """Gives the model in `dtype`, in a form that has run on the context's target."""
    context = replace(context, spec=msgspec.structs.replace(context.spec, dtype=dtype))
    context.control.report(f"Converting to {context.spec.dtype}")
    folder = entry("converted", _key(prepared, context), lambda folder: _build(prepared, context, folder))
    return _converted(prepared, context, folder, msgspec.json.decode((folder / _OUTCOME).read_bytes(), type=Outcome))


def _build(prepared: PreparedModel, context: ExecutionContext, folder: Path) -> None:
    """Leaves in `folder` the result of the first recipe that the target runs."""
    dtype, recipes = context.spec.dtype, RECIPES[context.spec.dtype]
    failure: RooflightError | None = None
    for recipe in recipes:
        for leftover in folder.iterdir():
            leftover.unlink()
        outcome = _apply(prepared, context, recipe, folder / _MODEL)
        try:
            if outcome.converted_nodes or recipe != recipes[-1]:  # a model that is bf16 already may not run either
                context.outputs(_converted(prepared, context, folder, outcome), 0)
        except LimitReached:
            raise
        except RooflightError as error:
            failure = failure or error
            continue
        (folder / _OUTCOME).write_bytes(msgspec.json.encode(_explained(outcome, failure, dtype)))
        return
    raise RooflightError(
        "converted-model-does-not-run",
        "The model was converted to {dtype}, but {provider} did not run it. {cause}",
        dtype=dtype,
        provider=context.provider.name,
        cause=failure,
    )


def _apply(prepared: PreparedModel, context: ExecutionContext, recipe: str, path: Path) -> Outcome:
    skeleton = context.new_folder() / "skeleton.onnx"
    skeleton.write_bytes(prepared.model.proto.SerializeToString())
    calibration, note = _calibration(prepared, context) if context.spec.dtype in CALIBRATED else ([], "")
    order = Order(
        recipe=recipe,
        dtype=context.spec.dtype,
        skeleton=str(skeleton),
        folder=str(prepared.model.folder),
        save_to=str(path),
        int8_per_tensor=context.provider.int8_per_tensor,
        max_opset=context.provider.max_opset,
        kv_cache=(*prepared.plan.cache_pairs, *prepared.plan.cache_pairs.values()),
        calibration=tuple(map(str, calibration)),
        calibration_note=note,
        custom_ops=context.target.custom_ops,
    )
    return context.executor.run(Convert(order)).result


def _calibration(prepared: PreparedModel, context: ExecutionContext) -> tuple[list[Path], str]:
    """Files of inputs, and what the user should know of them."""
    if prepared.plan.has_given_values:
        return [prepared.feeds], (
            "Calibrated on your inputs. The error is measured on those same inputs, so others may fare worse."
        )
    runs = min(_CALIBRATION_RUNS, max(1, _CALIBRATION_BYTES // prepared.feeds.stat().st_size))
    folder = context.new_folder()
    paths = [folder / f"calibration{index}.npz" for index in range(runs)]
    for seed, path in enumerate(paths, abs(context.spec.seed) + 1):
        save_values(path, prepared.plan.feeds(seed))
    return paths, (
        "Calibrated on synthetic inputs, drawn with other seeds than the ones that the error is measured on. "
        "The speed holds for real data and the scales may not: give --inputs before you deploy this model."
    )


def _explained(outcome: Outcome, failure: RooflightError | None, dtype: str) -> Outcome:
    """Says why a fallback was needed."""
    if failure is None:
        return outcome
    lacks_kernels = failure.code == "missing-kernel"
    why = f"this provider lacks {dtype} kernels" if lacks_kernels else f"this provider did not run it in {dtype}"
    notes = (f"The whole graph in {dtype} was tried first. {str(failure).partition(' Try ')[0]}", *outcome.notes)
    return replace(outcome, label=f"{outcome.label}: {why}", notes=notes)


def _converted(prepared: PreparedModel, context: ExecutionContext, folder: Path, outcome: Outcome) -> PreparedModel:
    path = folder / _MODEL if outcome.converted_nodes else None
    facts = outcome.stored, outcome.converted_nodes, outcome.label, outcome.notes
    conversion = Conversion(context.spec.dtype, *facts, str(path) if path else None)
    return replace(
        prepared, path=path or prepared.path, feeds=_feeds(prepared, context, outcome), conversion=conversion
    )


def _feeds(prepared: PreparedModel, context: ExecutionContext, outcome: Outcome) -> Path:
    if not outcome.input_types:
        return prepared.feeds
    values, path = load_values(prepared.feeds), context.new_folder() / "feeds.npz"
    save_values(path, values | {name: rounded(np.asarray(values[name]), dtype) for name, dtype in outcome.input_types})
    return path


def _key(prepared: PreparedModel, context: ExecutionContext) -> str:
    """Everything that the result depends on. The target counts because it chose among the recipes."""
    target = asdict(replace(context.target, threads=None))
    parts = [
        prepared.model.digest,
        context.spec.dtype,
        context.provider.name,
        target,
        prepared.plan.cache_pairs,
        _versions(),
    ]
    if context.spec.dtype in CALIBRATED:
        with prepared.feeds.open("rb") as file:
            parts += [
                hashlib.file_digest(file, "sha256").hexdigest(),
                f"{context.spec.seed} {prepared.plan.has_given_values}",
            ]
    return json.dumps(parts, sort_keys=True)


@cache
def _versions() -> list[str]:
    """Of our recipes, and of whichever runtime wheels are installed."""
    code = b"".join(path.read_bytes() for path in sorted(Path(models.__file__).parent.rglob("*.py")))
    wheels = sorted({"onnx", *(name for each in PROVIDERS.values() for name in each.backend.distributions)})
    found = [f"{name} {each.version}" for name in wheels for each in metadata.distributions(name=name)]
    return [hashlib.sha256(code).hexdigest(), *found]
