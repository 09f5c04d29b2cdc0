"""Measures the ranges that activations take in real runs.

ONNX Runtime's calibrator loads every weight, and can neither feed bfloat16 or float8 nor load custom ops.
"""

import math
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from rooflight.errors import RooflightError
from rooflight.execution.worker.session import open_session
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.values import load_values
from rooflight.models.dtypes.editing import Builder
from rooflight.models.dtypes.progress import Progress, no_progress, with_progress
from rooflight.models.ir import to_proto
from rooflight.models.weights import save_model

Ranges = dict[str, tuple[float, float]]  # The lowest and the highest of each activation, by its name.


def measure_ranges(
    model: ir.Model,
    names: Collection[str],
    samples: Sequence[Path],
    *,
    weights_dir: Path,
    scratch_dir: Path,
    custom_ops: tuple[str, ...] = (),
    progress: Progress = no_progress,
) -> Ranges:
    """Runs the model on every sample, and returns the range of each named activation, extended to include 0.

    The range of an activation that holds NaN is infinite.

    Args:
        model: The model to run. It is left as it is.
        names: Names of fp32 values in the main graph.
        samples: Files of inputs, as `save_values` writes them.
        weights_dir: The folder that the model's references to its weights point into.
        scratch_dir: A folder for the copy of the model that is run.
        custom_ops: Libraries of custom ops that the model needs.
        progress: Called with the fraction of the samples that is done.
    """
    progress(0)
    ranges = dict.fromkeys(names, (0.0, 0.0))
    if not names or not samples:
        return ranges
    probed, path = model.clone(), scratch_dir / "calibration.onnx"
    probes = _output_only_extremes(probed, names)
    save_model(to_proto(probed), weights_dir, path, single_file=False)
    session = open_session(Target(custom_ops=custom_ops, optimization="basic"), path)
    for sample in with_progress(samples, progress):
        session.bind(load_values(sample, raw=True), {})
        session.run()
        outputs = session.outputs()
        for name, extremes in probes.items():
            low, high = (float(np.asarray(outputs[extreme])) for extreme in extremes)
            if math.isnan(low) or math.isnan(high):
                low, high = -math.inf, math.inf
            # An empty tensor changes nothing, because its minimum is +Inf and its maximum is -Inf.
            ranges[name] = min(ranges[name][0], low), max(ranges[name][1], high)
    return ranges


def check_finite(ranges: Ranges) -> Ranges:
    """Returns the ranges, if int8 scales can be made of them."""
    for name, extremes in ranges.items():
        if not all(map(math.isfinite, extremes)):
            raise RooflightError(
                "calibration-not-finite",
                "'{value}' holds NaN or Inf on the calibration inputs, so it has no int8 scale. "
                "Give real values with {--inputs}, or choose int8-dynamic.",
                value=name,
            )
    return ranges


def _output_only_extremes(model: ir.Model, names: Collection[str]) -> dict[str, list[str]]:
    """Replaces the model's outputs with the minimum and maximum of each named value, and returns their names."""
    builder, values = Builder(model), ir.convenience.create_value_mapping(model.graph, include_subgraphs=False)
    model.graph.outputs.clear()
    probes = {}
    for name in names:
        extremes = [builder.value(values[name], "min"), builder.value(values[name], "max")]
        for op, extreme in zip(("ReduceMin", "ReduceMax"), extremes, strict=True):
            extreme.dtype, extreme.shape = ir.DataType.FLOAT, ir.Shape([])
            model.graph.append(builder.node(op, [values[name]], extreme, keepdims=0))
        model.graph.outputs.extend(extremes)
        probes[name] = [str(extreme.name) for extreme in extremes]
    return probes
