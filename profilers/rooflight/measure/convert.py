"""Gives a workload the dtype that its request names."""

import hashlib
import json
from dataclasses import asdict, replace
from functools import cache
from importlib import metadata
from pathlib import Path

import msgspec
import numpy as np

from rooflight import models
from rooflight.backends.context import Workload
from rooflight.errors import RooflightError, suggest
from rooflight.execution.failures import LimitReached
from rooflight.execution.worker.values import load_values, save_values
from rooflight.models.dtypes.narrowing import rounded
from rooflight.models.dtypes.order import Order, Outcome
from rooflight.models.dtypes.recipes import CALIBRATED, RECIPES
from rooflight.records.run import Conversion
from rooflight.store.cache import entry

_MODEL, _OUTCOME = "model.onnx", "outcome.json"
_CALIBRATION_RUNS = 8
_CALIBRATION_BYTES = 256_000_000  # large inputs get fewer runs, and hold enough values anyway


def convert(work: Workload) -> Workload:
    """The same workload on the converted model, which has run on its target."""
    if work.spec.dtype not in RECIPES:
        raise RooflightError(f"There is no dtype '{work.spec.dtype}'. {suggest(work.spec.dtype, RECIPES)}")
    work.runner.control.report(f"Converting to {work.spec.dtype}")
    folder = entry("converted", _key(work), lambda folder: _build(work, folder))
    return _converted(work, folder, msgspec.json.decode((folder / _OUTCOME).read_bytes(), type=Outcome))


def _build(work: Workload, folder: Path) -> None:
    """Leaves in `folder` the result of the first recipe that the target runs."""
    dtype, recipes = work.spec.dtype, RECIPES[work.spec.dtype]
    failure: RooflightError | None = None
    for recipe in recipes:
        for leftover in folder.iterdir():
            leftover.unlink()
        outcome = _apply(work, recipe, folder / _MODEL)
        try:
            if outcome.converted_nodes or recipe != recipes[-1]:  # a model that is bf16 already may not run either
                _converted(work, folder, outcome).outputs(0)
        except LimitReached:
            raise
        except RooflightError as error:
            failure = failure or error
            continue
        (folder / _OUTCOME).write_bytes(msgspec.json.encode(_explained(outcome, failure, dtype)))
        return
    raise RooflightError(f"The model was converted to {dtype}, but {work.provider.name} did not run it. {failure}")


def _apply(work: Workload, recipe: str, path: Path) -> Outcome:
    skeleton = work.runner.folder() / "skeleton.onnx"
    skeleton.write_bytes(work.model.proto.SerializeToString())
    calibration, note = _calibration(work) if work.spec.dtype in CALIBRATED else ([], "")
    order = Order(
        recipe=recipe,
        dtype=work.spec.dtype,
        skeleton=str(skeleton),
        folder=str(work.model.folder),
        save_to=str(path),
        provider=work.provider.name,
        max_opset=work.provider.max_opset,
        kv_cache=(*work.plan.cache_pairs, *work.plan.cache_pairs.values()),
        calibration=tuple(map(str, calibration)),
        calibration_note=note,
        custom_ops=work.target.custom_ops,
    )
    return msgspec.convert(
        work.runner.run("rooflight.models.dtypes.task:convert", msgspec.to_builtins(order)).result, Outcome
    )


def _calibration(work: Workload) -> tuple[list[Path], str]:
    """Files of inputs, and what the user should know of them."""
    if work.plan.has_given_values:
        return [work.feeds], (
            "Calibrated on your inputs. The error is measured on those same inputs, so others may fare worse."
        )
    runs = min(_CALIBRATION_RUNS, max(1, _CALIBRATION_BYTES // work.feeds.stat().st_size))
    folder = work.runner.folder()
    paths = [folder / f"calibration{index}.npz" for index in range(runs)]
    for seed, path in enumerate(paths, abs(work.spec.seed) + 1):
        save_values(path, work.plan.feeds(seed))
    return paths, (
        "Calibrated on synthetic inputs, drawn with other seeds than the ones that the error is measured on. "
        "The speed holds for real data and the scales may not: give --inputs before you deploy this model."
    )


def _explained(outcome: Outcome, failure: RooflightError | None, dtype: str) -> Outcome:
    """Says why a fallback was needed."""
    if failure is None:
        return outcome
    lacks_kernels = "has no kernel for" in str(failure)
    why = f"this provider lacks {dtype} kernels" if lacks_kernels else f"this provider did not run it in {dtype}"
    notes = (f"The whole graph in {dtype} was tried first. {str(failure).partition(' Try ')[0]}", *outcome.notes)
    return msgspec.structs.replace(outcome, label=f"{outcome.label}: {why}", notes=notes)


def _converted(work: Workload, folder: Path, outcome: Outcome) -> Workload:
    path = folder / _MODEL if outcome.converted_nodes else None
    facts = outcome.stored, outcome.converted_nodes, outcome.label, outcome.notes
    conversion = Conversion(work.spec.dtype, *facts, str(path) if path else None)
    return replace(work, path=path or work.path, feeds=_feeds(work, outcome), conversion=conversion)


def _feeds(work: Workload, outcome: Outcome) -> Path:
    if not outcome.input_types:
        return work.feeds
    values, path = load_values(work.feeds), work.runner.folder() / "feeds.npz"
    save_values(path, values | {name: rounded(np.asarray(values[name]), dtype) for name, dtype in outcome.input_types})
    return path


def _key(work: Workload) -> str:
    """Everything that the result depends on. The target counts because it chose among the recipes."""
    target = asdict(replace(work.target, threads=None))
    parts = [work.model.digest, work.spec.dtype, work.provider.name, target, work.plan.cache_pairs, _versions()]
    if work.spec.dtype in CALIBRATED:
        with work.feeds.open("rb") as file:
            parts += [hashlib.file_digest(file, "sha256").hexdigest(), f"{work.spec.seed} {work.plan.has_given_values}"]
    return json.dumps(parts, sort_keys=True)


@cache
def _versions() -> list[str]:
    """Of our recipes, and of whichever runtime wheels are installed."""
    code = b"".join(path.read_bytes() for path in sorted(Path(models.__file__).parent.rglob("*.py")))
    wheels = ("onnx", "onnxruntime", "onnxruntime-directml", "openvino")
    found = [f"{name} {each.version}" for name in wheels for each in metadata.distributions(name=name)]
    return [hashlib.sha256(code).hexdigest(), *found]
