"""Converts a model file with one recipe. This runs in a worker, because it loads ONNX Runtime."""

import gc
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

import onnx

from rooflight.models.dtypes import int8
from rooflight.models.dtypes.calibration import measure_ranges
from rooflight.models.dtypes.editing import lift_constants, remove_unused_constants
from rooflight.models.dtypes.inventory import main_weight_dtype
from rooflight.models.dtypes.messages import ConversionRequest, ConversionResult
from rooflight.models.dtypes.recipe_steps import RecipeOptions
from rooflight.models.ir import to_ir, to_proto
from rooflight.models.weights import save_model

Report = Callable[[str, float | None], None]  # It is called with the stage, and the fraction of it that is done.


def convert_model(request: ConversionRequest, scratch_dir: Path, report: Report) -> ConversionResult:
    """Applies the request's recipe, and saves the converted model unless the recipe found nothing to convert.

    Raises:
        RooflightError: The opset cannot be raised far enough, or calibration met NaN or Inf.
    """
    report(f"Converting to {request.dtype}", None)
    weights_dir = Path(request.weights_dir)
    model = to_ir(onnx.ModelProto.FromString(Path(request.skeleton).read_bytes()), weights_dir)
    lift_constants(model)
    remove_unused_constants(model)
    original_dtype = main_weight_dtype(model)
    recipe = import_module(f"rooflight.models.dtypes.recipes.{request.recipe}")
    result: ConversionResult = recipe.apply(model, _recipe_options(request, scratch_dir, report))
    if not result.converted_nodes:
        return replace(result, weight_dtype=original_dtype)
    report("Saving the converted model", None)
    result, proto = replace(result, weight_dtype=main_weight_dtype(model)), to_proto(model)
    # The proto has its own copy of the converted weights. Free the model's, which reference cycles would keep alive.
    del model
    gc.collect()
    save_model(proto, weights_dir, Path(request.save_to))
    return result


def _recipe_options(request: ConversionRequest, scratch_dir: Path, report: Report) -> RecipeOptions:
    calibrate = partial(
        measure_ranges,
        samples=[Path(file) for file in request.calibration_files],
        weights_dir=Path(request.weights_dir),
        scratch_dir=scratch_dir,
        custom_ops=request.custom_ops,
        progress=partial(report, "Calibrating"),
    )
    return RecipeOptions(
        dtype=request.dtype,
        int8_scheme=int8.PER_TENSOR if request.int8_per_tensor else int8.PER_CHANNEL,
        max_opset=request.max_opset,
        kv_cache=frozenset(request.kv_cache),
        keep=frozenset(request.keep),
        calibrate=calibrate,
        calibration_note=request.calibration_note,
        progress=partial(report, f"Converting to {request.dtype}"),
    )
