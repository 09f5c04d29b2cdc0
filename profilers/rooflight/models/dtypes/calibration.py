"""The ranges that values take in real runs.

ONNX Runtime's calibrator loads every weight, and can neither feed narrow types nor load custom ops. Our session can.
"""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import onnx

from rooflight.backends.onnxruntime.session import OrtSession
from rooflight.errors import RooflightError
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.values import load_values
from rooflight.models.dtypes.draft import Draft
from rooflight.models.weights import save_model


def measure_ranges(draft: Draft, names: Collection[str]) -> dict[str, tuple[float, float]]:
    """The lowest and highest of each fp32 value in the main graph, widened to include 0."""
    draft.job.report("Calibrating", 0)
    probes = {name: (draft.fresh(f"{name}_min"), draft.fresh(f"{name}_max")) for name in names}
    path = draft.job.folder / "calibration.onnx"
    save_model(_with_probes(draft.model, probes), draft.folder, path, single_file=False)
    session = OrtSession(Target(custom_ops=draft.order.custom_ops, optimization="basic"), path)
    ranges = dict.fromkeys(names, (0.0, 0.0))
    for index, feeds in enumerate(draft.order.calibration):
        draft.job.report("Calibrating", index / len(draft.order.calibration))
        session.bind(load_values(Path(feeds), raw=True), {})
        session.run()
        seen = session.outputs()
        for name, ends in probes.items():
            low, high = (float(np.asarray(seen[end])) for end in ends)
            if not (low > -np.inf and high < np.inf):  # an empty tensor has them the other way round, and passes
                raise RooflightError(
                    f"'{name}' holds NaN or Inf on the calibration inputs, so it has no int8 scale. "
                    "Give real values with --inputs, or choose int8-dynamic."
                )
            ranges[name] = min(ranges[name][0], low), max(ranges[name][1], high)
    draft.notes.append(draft.order.calibration_note)
    return ranges


def _with_probes(model: onnx.ModelProto, probes: dict[str, tuple[str, str]]) -> onnx.ModelProto:
    probed = onnx.ModelProto()
    probed.CopyFrom(model)
    probed.graph.ClearField("output")
    for name, ends in probes.items():
        for op, end in zip(("ReduceMin", "ReduceMax"), ends, strict=True):
            probed.graph.node.append(onnx.helper.make_node(op, [name], [end], keepdims=0))
            probed.graph.output.append(onnx.helper.make_tensor_value_info(end, onnx.TensorProto.FLOAT, []))
    return probed
