"""fp32, fp16 and bf16: the whole graph computes in that type."""

import onnx_ir as ir

from rooflight import units
from rooflight.errors import RooflightError
from rooflight.execution.worker.task import is_from_runtime
from rooflight.models.dtypes.inventory import main_weight_dtype
from rooflight.models.dtypes.messages import ConversionResult
from rooflight.models.dtypes.overflow import overflowing_nodes, values_to_watch
from rooflight.models.dtypes.precision_sensitive import precision_sensitive_nodes
from rooflight.models.dtypes.recipe_steps import RecipeOptions, require_opset
from rooflight.models.dtypes.retype import retype
from rooflight.models.dtypes.rounding import COMPUTE_FLOATS, FLOATS, max_finite
from rooflight.models.dtypes.signatures import ElementTypes, element_types
from rooflight.models.dtypes.wording import count_by_op, short_name
from rooflight.records.ops import CONV_OPS

BF16_LINEAR_OPSET = 13
BF16_CONV_OPSET = 22


def apply(model: ir.Model, options: RecipeOptions) -> ConversionResult:
    name, dtype = options.dtype, FLOATS[options.dtype]
    notes = _require_bf16_opset(model, options) if name == "bf16" else []
    types = element_types(model)
    candidates = _nodes_in_other_floats(model, types, dtype)
    sensitive = set() if name == "fp32" else precision_sensitive_nodes(model, types)
    overflowing = _overflowing_nodes(model, types, options, notes) - sensitive if name == "fp16" else set()
    kept = sensitive | overflowing | {node for node in candidates if node.name in options.keep}
    result = retype(model, dtype, types=types, keep=kept, retyped_io=options.kv_cache, progress=options.progress)
    if not result.converted:
        if overflowing:
            return ConversionResult(0, "its values would overflow fp16")
        return ConversionResult(0, _why_nothing_converted(model, name, types, candidates))
    unconverted = [node for node in candidates if node not in result.converted]
    if found := [node for node in unconverted if node in sensitive]:
        notes.append(
            f"Kept at full precision, as they compute sizes, positions, masks or scales: {count_by_op(found)}."
        )
    if found := [node for node in unconverted if node in overflowing]:
        notes.append(
            f"Kept at full precision, as their values would overflow fp16 or come near it: {count_by_op(found)}, "
            f"from '{found[0].name}' on."
        )
    if unsupported := [node for node in unconverted if node not in kept]:
        notes.append(f"Not converted, as they do not support {name} or have fixed types: {count_by_op(unsupported)}.")
    if result.clamped:
        constants = units.count(len(result.clamped), "constant")
        notes.append(f"Clamped to ±{max_finite(dtype):.5g}: {constants} too large for {name}.")
    if result.input_types:
        notes.append(f"The KV cache's inputs and outputs are {name} too, so that no step has to cast it.")
    label = _label(name, main_weight_dtype(model))
    return ConversionResult(len(result.converted), label, tuple(notes), input_types=tuple(result.input_types.items()))


def _overflowing_nodes(model: ir.Model, types: ElementTypes, options: RecipeOptions, notes: list[str]) -> set[ir.Node]:
    try:
        return overflowing_nodes(model, options.calibrate(model, values_to_watch(model, types)))
    except Exception as error:
        if not is_from_runtime(error):
            raise
        notes.append("Its values were not checked for overflow, because the cpu provider does not run the model.")
        return set()


def _nodes_in_other_floats(model: ir.Model, types: ElementTypes, dtype: str) -> list[ir.Node]:
    other_floats = COMPUTE_FLOATS - {dtype}
    arithmetic = (node for node in model.graph.all_nodes() if node.op_type not in ("Cast", "Shape", "Size"))
    return [node for node in arithmetic if any(types.get(value) in other_floats for value in node.inputs)]


def _require_bf16_opset(model: ir.Model, options: RecipeOptions) -> list[str]:
    notes = []
    has_conv = any(node.op_type in CONV_OPS for node in model.graph.all_nodes())
    if has_conv and (options.max_opset is None or options.max_opset >= BF16_CONV_OPSET):
        try:
            notes += require_opset(model, BF16_CONV_OPSET, options)
        except RooflightError as error:  # The other ops may still convert.
            notes.append(str(error))
    return notes + require_opset(model, BF16_LINEAR_OPSET, options)


def _label(name: str, weight_dtype: str | None) -> str:
    if weight_dtype is None:
        return f"{name} activations"
    if weight_dtype == FLOATS[name]:
        return f"{name} weights and activations"
    return f"{name} activations, with most weights still in {short_name(weight_dtype)}"


def _why_nothing_converted(model: ir.Model, name: str, types: ElementTypes, candidates: list[ir.Node]) -> str:
    if FLOATS[name] not in types.values():
        if candidates:
            return f"none of its float ops can be in {name}: {count_by_op(candidates)}"
        return "the model has no float arithmetic"
    weight_dtype = main_weight_dtype(model)
    if weight_dtype and weight_dtype not in COMPUTE_FLOATS:
        return f"its floats are already {name}, and its {weight_dtype} weights stay quantized"
    return f"the model is already {name}"
