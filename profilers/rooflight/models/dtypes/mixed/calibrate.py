"""Prepares a model for mixed precision, and records what its layers read. This runs in a worker."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from rooflight.execution.worker.session import Session, open_session
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Job
from rooflight.execution.worker.values import Value, load_values
from rooflight.models.dtypes import editing
from rooflight.models.dtypes.batch_norm import fold_batch_norms
from rooflight.models.dtypes.equalize import equalize
from rooflight.models.dtypes.fused_layers import expose_fused_layers
from rooflight.models.dtypes.layers import Layer, find_layers, fold_weight_ops
from rooflight.models.dtypes.mixed.statistics import Calibration
from rooflight.models.dtypes.opset import raise_opset
from rooflight.models.dtypes.qdq import MIN_OPSET, STATIC_OPS, activations_to_calibrate
from rooflight.models.dtypes.recipe_steps import upcast_notes
from rooflight.models.dtypes.retype import retype
from rooflight.models.dtypes.smoothing import Activations
from rooflight.models.file import open_model
from rooflight.models.ir import to_ir, to_proto
from rooflight.models.weights import save_model

MAX_ROWS = 2048
MAX_ROW_BYTES = 600_000_000  # It is for all the layers together.


def calibrate(
    job: Job, path: Path, keep: Collection[str], samples: Sequence[Path], timing_feeds: Path, target: Target
) -> Calibration:
    """Saves the prepared model and its statistics in the job's folder. A layer that reads NaN or Inf is left out."""
    job.report("Calibrating", 0)
    model, saved = to_ir(open_model(path).proto, path.parent), job.folder / "model.onnx"
    editing.lift_constants(model)
    split_from = expose_fused_layers(model, keep)
    notes = _prepare(model)
    layers = [each for each in find_layers(model, STATIC_OPS) if each.node.graph is model.graph]
    layers = [each for each in layers if each.node.name not in keep and not editing.is_constant(each.node.inputs[0])]
    if not layers:
        return Calibration(saved, [], {}, {}, {}, {}, notes)
    save_model(to_proto(model), path.parent, saved, single_file=False)
    watched = activations_to_calibrate(model)
    recorder = _Recorder(layers, len(samples))
    session = open_probe(to_ir(open_model(saved).proto, job.folder), watched, job.folder, target)
    for index, sample in enumerate(samples):
        job.report("Calibrating", index / len(samples))
        outputs = run(session, load_values(sample, raw=True))
        recorder.add({name: outputs[name] for name in watched})
    timed = run(session, load_values(timing_feeds, raw=True))
    layers = [each for each in layers if recorder.is_usable(each.input_name) and timed[each.input_name].size]
    shapes = {each.name: list(timed[each.input_name].shape) for each in layers}
    del session, timed  # The session holds the weights' file open, and it is about to be written again.
    files = _equalize_and_save(model, layers, recorder, job.folder)
    save_model(to_proto(model), path.parent, saved, single_file=False)
    return Calibration(saved, list(shapes), shapes, recorder.ranges, files, split_from, notes)


def open_probe(model: ir.Model, watched: Iterable[str], weights_dir: Path, target: Target) -> Session:
    """Adds the named values to the model's outputs, and loads it from a file beside its weights."""
    values = ir.convenience.create_value_mapping(model.graph, include_subgraphs=False)
    for name in watched:
        if not values[name].is_graph_output():
            model.graph.outputs.append(values[name])
    path = weights_dir / "probe.onnx"
    path.write_bytes(to_proto(model).SerializeToString())
    return open_session(target, path)


def run(session: Session, feeds: dict[str, Value]) -> dict[str, Any]:
    session.bind(feeds, {})
    session.run()
    return session.outputs()


def _prepare(model: ir.Model) -> list[str]:
    """Makes the layers plain fp32 nodes with constant weights, and returns notes on what that changed."""
    fold_weight_ops(model, STATIC_OPS)
    layers, notes = find_layers(model, STATIC_OPS), []
    if any(layer.dtype != "float32" for layer in layers):
        notes += upcast_notes(retype(model, "float32").converted)
    if layers and (opset := model.opset_imports[""]) < MIN_OPSET:
        raise_opset(model, MIN_OPSET, "int8")
        notes.append(f"The opset was raised from {opset} to {MIN_OPSET}.")
    fold_batch_norms(model)
    return notes


class _Recorder:
    def __init__(self, layers: list[Layer], samples: int) -> None:
        products = [layer for layer in layers if layer.node.op_type != "Conv"]
        channels = {each.input_name: each.input_channels for each in products}
        rows = min(MAX_ROWS, MAX_ROW_BYTES // max(1, 4 * sum(channels.values())))
        self._rows_per_sample = max(1, rows // samples)
        self._rows: dict[str, list[NDArray[np.float32]]] = {name: [] for name in channels}
        self._extremes: dict[str, list[NDArray[np.float32]]] = {name: [] for name in channels}
        self._random = np.random.default_rng(0)
        self._not_finite: set[str] = set()
        self.ranges: dict[str, tuple[float, float]] = {}

    def add(self, values: dict[str, NDArray[np.float32]]) -> None:
        for name, value in values.items():
            if not np.isfinite(value).all():
                self._not_finite.add(name)
                value = np.nan_to_num(value, posinf=0, neginf=0)
            low, high = self.ranges.get(name, (0.0, 0.0))
            self.ranges[name] = float(value.min(initial=low)), float(value.max(initial=high))
            if name in self._rows and value.size:
                rows = value.reshape(-1, value.shape[-1])
                self._extremes[name] += [rows.min(0), rows.max(0)]
                self._rows[name].append(rows[self._random.permutation(len(rows))[: self._rows_per_sample]])

    def is_usable(self, name: str) -> bool:
        return name not in self._not_finite and self.ranges[name] != (0, 0)

    def activations(self, name: str) -> Activations:
        extremes, rows = np.stack(self._extremes[name]), self._random.permutation(np.concatenate(self._rows.pop(name)))
        return Activations(rows, np.minimum(extremes.min(0), 0), np.maximum(extremes.max(0), 0))


def _equalize_and_save(model: ir.Model, layers: list[Layer], recorder: _Recorder, folder: Path) -> dict[str, Path]:
    """Equalizes each matrix product's input where that is free, and saves what the input then holds."""
    builder, readers, files = editing.Builder(model), defaultdict(list), {}
    for layer in layers:
        if layer.node.op_type != "Conv":
            readers[layer.input_name].append(layer)
    for index, (name, each) in enumerate(readers.items()):
        seen = recorder.activations(name)
        if (multipliers := equalize(builder, each, seen.rows)) is not None:
            seen = Activations(*(part * multipliers for part in seen))
            recorder.ranges[name] = float(seen.low.min()), float(seen.high.max())
        files[name] = folder / f"activations{index}.npz"
        np.savez(files[name], **seen._asdict())
    editing.remove_unused_constants(model)
    return files
