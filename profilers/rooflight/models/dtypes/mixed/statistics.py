"""What calibration leaves on disk for the recipes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx_ir as ir

from rooflight.models.dtypes.smoothing import Activations
from rooflight.models.file import open_model
from rooflight.models.ir import to_ir


@dataclass(frozen=True)
class Calibration:
    model: Path  # It computes what the given model does, with its layers in the form that the recipes expect.
    layers: list[str]  # They name the layers of the main graph that may change, in its order.
    shapes: dict[str, list[int]]  # It holds the shape of each layer's input in the run that is timed.
    ranges: dict[str, tuple[float, float]]  # It holds the extremes of each value that static int8 may need.
    activation_files: dict[str, Path]  # Each holds the `Activations` of a matrix product's input, by its name.
    split_from: dict[str, str]  # It names the fused node that a layer was taken out of.
    notes: list[str]

    def load_model(self) -> ir.Model:
        return to_ir(open_model(self.model).proto, self.model.parent)

    def activations(self, name: str) -> Activations:
        with np.load(self.activation_files[name]) as arrays:
            return Activations(**arrays)
