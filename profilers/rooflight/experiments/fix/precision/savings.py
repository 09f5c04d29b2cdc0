"""Measures the time that each recipe saves on a layer. Each distinct shape is timed once, apart from the model."""

import math
import shutil
import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import onnx_ir as ir

from rooflight.backends.context import ExecutionContext
from rooflight.execution import machine
from rooflight.execution.worker.side_by_side import TimeSideBySide
from rooflight.execution.worker.subgraph import SavedSubgraph
from rooflight.models import subgraphs
from rooflight.models.dtypes import editing
from rooflight.models.dtypes.layers import Layer, bias_add
from rooflight.models.dtypes.mixed.quantizer import Quantizer
from rooflight.models.dtypes.mixed.recipes import LAYER_RECIPES, applies_to
from rooflight.models.dtypes.qdq import quantized_output
from rooflight.models.ir import to_proto

_FLOAT = "float"
_MAX_LAYERS_PER_MODEL, _MAX_WEIGHT_BYTES, _MAX_PRODUCTS = 8, 32_000_000, 400_000_000
_SECONDS_PER_MODEL = 0.1
_SWEEP_ROW = 1024


class LayerTimes(NamedTuple):
    float_ms: float
    saved_ms: dict[str, float]  # It has each recipe that applies to the layer and that the target runs.


def measure_savings(
    context: ExecutionContext, quantizer: Quantizer, recipes: Sequence[str], max_seconds: float
) -> dict[str, LayerTimes]:
    """Returns the times of each layer, by its name. A layer that cannot run alone is left out."""
    kinds, folder = _group_by_shape(quantizer), context.new_folder()
    timed = [_layers_to_time(quantizer, layers) for layers in kinds]
    groups = []
    for index, layers in enumerate(timed):
        context.control.report("Preparing to time each layer", index / len(timed))
        first = layers[0]
        names = [name for name in recipes if applies_to(LAYER_RECIPES[name], first.node.op_type, first.input_channels)]
        groups.append(
            {name: _alone(quantizer, layers, name).save(folder, f"{index} {name}") for name in (_FLOAT, *names)}
        )
    seconds = min(_SECONDS_PER_MODEL * max(map(len, groups)), max_seconds / len(groups))
    evictor = _evictor(context, quantizer, folder)
    results = context.run(TimeSideBySide("Timing each layer", context.target, groups, seconds, evictor)).result
    shutil.rmtree(folder)  # Writing these files out to the disk would disturb later races.
    times: dict[str, LayerTimes] = {}
    for layers, sample, result in zip(kinds, timed, results, strict=True):
        by_recipe = result.cold_ms if evictor else result.warm_ms
        if float_ms := by_recipe.pop(_FLOAT, None):
            saved_ms = {
                name: statistics.median(before - after for before, after in zip(float_ms, each, strict=True))
                / len(sample)
                for name, each in by_recipe.items()
            }
            times |= {layer.name: LayerTimes(statistics.median(float_ms) / len(sample), saved_ms) for layer in layers}
    return {name: times[name] for name in quantizer.layers if name in times}


def _group_by_shape(quantizer: Quantizer) -> list[list[Layer]]:
    kinds = defaultdict(list)
    for name, layer in quantizer.layers.items():
        attributes = sorted((key, str(each.value)) for key, each in layer.node.attributes.items())
        shapes = quantizer.calibration.shapes[name], editing.tensor_of(layer.weight).shape.numpy()
        kinds[str((layer.node.op_type, shapes, attributes))].append(layer)
    return list(kinds.values())


def _layers_to_time(quantizer: Quantizer, layers: list[Layer]) -> list[Layer]:
    """Returns several small layers, so that they share the cost of a call, or one large one."""
    # A layer that feeds another would give a value the name of an input.
    inputs = {layer.input_name for layer in layers}
    layers = [layer for layer in layers if _output_name(layer) not in inputs]
    weight = editing.tensor_of(layers[0].weight)
    products = math.prod(quantizer.calibration.shapes[layers[0].name]) * weight.size // layers[0].input_channels
    return layers[: max(1, min(_MAX_LAYERS_PER_MODEL, _MAX_WEIGHT_BYTES // weight.nbytes, _MAX_PRODUCTS // products))]


def _alone(quantizer: Quantizer, layers: list[Layer], recipe: str) -> subgraphs.Subgraph:
    """Returns a model of just these layers, side by side. Those that share an input in the model share it here."""
    source = quantizer.model
    graph = ir.Graph([], [], nodes=[], opset_imports=dict(source.opset_imports), name="layers")
    operands: dict[ir.Value | None, ir.Value | None] = {None: None}
    for layer in layers:
        for value in layer.node.inputs:
            if value is not None and value not in operands:
                operands[value] = _add_operand(graph, quantizer, layer, value)
        inputs, result = (
            [operands[value] for value in layer.node.inputs],
            ir.val(_output_name(layer), ir.DataType.FLOAT),
        )
        graph.append(
            ir.node(layer.node.op_type, inputs, dict(layer.node.attributes), outputs=[result], name=layer.name)
        )
        if add := bias_add(layer.node):  # It is part of the saving, as int8 kernels take it in.
            bias = next(value for value in add.inputs if value and editing.is_constant(value))
            operands[bias] = operands.get(bias) or _add_operand(graph, quantizer, layer, bias)
            product, result = result, ir.val(f"{result.name}_biased", ir.DataType.FLOAT)
            graph.append(ir.node("Add", [product, operands[bias]], outputs=[result]))
        graph.outputs.append(result)
    model = ir.Model(graph, ir_version=source.ir_version)
    if recipe != _FLOAT:
        quantizer.apply(model, {layer.name: recipe for layer in layers})
        if layers[0].node.op_type == "Conv":
            _keep_ends_in_int8(graph)
    return subgraphs.Subgraph(to_proto(model), quantizer.calibration.model.parent, {})


def _output_name(layer: Layer) -> str:
    """Names a convolution's output after the value whose range was calibrated."""
    return str((quantized_output(layer.node) if layer.node.op_type == "Conv" else layer.node.outputs[0]).name)


def _add_operand(graph: ir.Graph, quantizer: Quantizer, layer: Layer, value: ir.Value) -> ir.Value:
    if editing.is_constant(value):
        operand = ir.Value(name=value.name, const_value=value.const_value)
        graph.register_initializer(operand)
        return operand
    is_bias = value is not layer.node.inputs[0]
    shape = (
        [editing.tensor_of(layer.weight).shape.numpy()[layer.axis]]
        if is_bias
        else quantizer.calibration.shapes[layer.name]
    )
    graph.inputs.append(ir.val(value.name, ir.DataType.FLOAT, shape))
    return graph.inputs[-1]


def _keep_ends_in_int8(graph: ir.Graph) -> None:
    """Removes the conversions from and to floats, which a convolution in a chain of int8 ops does not pay for."""
    for node in list(graph):
        operand, result = editing.input_of(node, 0), node.outputs[0]
        if node.op_type == "QuantizeLinear" and operand.is_graph_input():
            operand.dtype = ir.DataType.UINT8
            result.replace_all_uses_with(operand)
            graph.remove(node, safe=True)
        elif node.op_type == "DequantizeLinear" and result.is_graph_output():
            operand.dtype = ir.DataType.UINT8
            graph.outputs[graph.outputs.index(result)] = operand
            graph.remove(node, safe=True)


def _evictor(context: ExecutionContext, quantizer: Quantizer, folder: Path) -> SavedSubgraph | None:
    """Returns a model that sweeps the caches, if the real model's weights would come from DRAM even in int8."""
    cache_bytes = sum(cache.reach_bytes(None) for cache in machine.data_caches())
    weights = sum(editing.tensor_of(layer.weight).size for layer in quantizer.layers.values())
    if not context.target.on_cpu or not 0 < cache_bytes < weights:
        return None
    return subgraphs.unary_op("Neg", "float32", [cache_bytes // 4 // _SWEEP_ROW, _SWEEP_ROW]).save(folder, "evictor")
