"""Gives a workload the dtype that its request names."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from rooflight.dtypes.narrowing import rounded
from rooflight.dtypes.order import Order, Outcome
from rooflight.dtypes.recipes import RECIPES
from rooflight.errors import RooflightError, suggest
from rooflight.records.run import Conversion
from rooflight.store import cache
from rooflight.worker.values import load_values, save_values
from rooflight.workload import Workload

_MODEL, _OUTCOME = "model.onnx", "outcome.json"


def convert(work: Workload) -> Workload:
    """The same workload on the converted model, which has run on its target."""
    if work.spec.dtype not in RECIPES:
        raise RooflightError(f"There is no dtype '{work.spec.dtype}'. {suggest(work.spec.dtype, RECIPES)}")
    folder = cache.entry("converted", _key(work), lambda folder: _build(work, folder))
    return _converted(work, folder, msgspec.json.decode((folder / _OUTCOME).read_bytes(), type=Outcome))


def _build(work: Workload, folder: Path) -> None:
    skeleton = work.runner.folder() / "skeleton.onnx"
    skeleton.write_bytes(work.model.proto.SerializeToString())
    kv_cache = (*work.plan.cache_pairs, *work.plan.cache_pairs.values())
    order = Order(
        RECIPES[work.spec.dtype][0],
        work.spec.dtype,
        str(skeleton),
        str(work.model.folder),
        str(folder / _MODEL),
        work.provider.name,
        work.provider.max_opset,
        kv_cache,
        (),
        work.target.custom_ops,
    )
    reply = work.runner.run("rooflight.dtypes.task:convert", msgspec.to_builtins(order))
    outcome = msgspec.convert(reply.result, Outcome)
    _converted(work, folder, outcome).outputs(0)
    (folder / _OUTCOME).write_bytes(msgspec.json.encode(outcome))


def _converted(work: Workload, folder: Path, outcome: Outcome) -> Workload:
    path = folder / _MODEL if outcome.converted_nodes else None
    conversion = Conversion(
        work.spec.dtype, outcome.stored, outcome.converted_nodes, outcome.label, outcome.notes, path and str(path)
    )
    return replace(work, path=path or work.path, feeds=_feeds(work, outcome), conversion=conversion)


def _feeds(work: Workload, outcome: Outcome) -> Path:
    if not outcome.input_types:
        return work.feeds
    values, path = load_values(work.feeds), work.runner.folder() / "feeds.npz"
    save_values(path, values | {name: rounded(np.asarray(values[name]), dtype) for name, dtype in outcome.input_types})
    return path


def _key(work: Workload) -> str:
    code = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))))
    return json.dumps([work.model.digest, work.spec.dtype, work.provider.name, code.hexdigest()])
