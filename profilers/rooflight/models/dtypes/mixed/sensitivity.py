"""Estimates the error that each recipe adds to a model's outputs when it is used on one layer. This runs in a worker.

The model is loaded once, with an input that is added to each layer's output. Feeding one of those the layer's real
rounding error shows how much of it reaches the outputs. That share then serves for the layer's other recipes too.
"""

import math
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from rooflight.execution.worker.session import open_session
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Job, is_from_runtime
from rooflight.execution.worker.values import Value, load_values
from rooflight.models.dtypes import editing
from rooflight.models.dtypes.gptq import Floats
from rooflight.models.dtypes.int8 import quantize_weight
from rooflight.models.dtypes.layers import Layer, find_layers, matmul_weight
from rooflight.models.dtypes.mixed.calibrate import open_probe, run
from rooflight.models.dtypes.mixed.quantizer import Quantizer
from rooflight.models.dtypes.mixed.recipes import LAYER_RECIPES
from rooflight.models.dtypes.qdq import STATIC_OPS, quantized_output
from rooflight.models.ir import to_proto

MAX_SAMPLES = 4
MAX_SAMPLE_BYTES = 1_000_000_000  # It is for the layers' inputs in all the samples together.
SHORT_PROMPT_TOKENS = 32
_MAX_ROWS = 256


class _Sample(NamedTuple):
    feeds: dict[str, Value]
    values: dict[str, Any]  # It holds the model's outputs and its layers' inputs.
    seconds: float


class _Probe:
    """Runs the model with an error added to one layer's output."""

    def __init__(self, quantizer: Quantizer, names: Collection[str], ignored: Collection[str], target: Target) -> None:
        model = quantizer.calibration.load_model()
        self._outputs = [str(each.name) for each in model.graph.outputs if each.name not in ignored]
        builder, self._ports = editing.Builder(model), {}
        for layer in find_layers(model, STATIC_OPS, names):
            exact, port = layer.node.outputs[0], builder.value(layer.node.outputs[0], "error")
            port.dtype = ir.DataType.FLOAT
            model.graph.inputs.append(port)
            layer.node.append(builder.node("Add", [exact, port], builder.take_over(exact, "exact")))
            self._ports[layer.name] = str(port.name)
        watched = {quantizer.layers[name].input_name for name in names}
        self._session = open_probe(model, watched, quantizer.calibration.model.parent, target)

    def sample(self, feeds: dict[str, Value]) -> _Sample:
        feeds = feeds | {port: np.zeros((), np.float32) for port in self._ports.values()}
        began = time.perf_counter()
        values = run(self._session, feeds)
        return _Sample(feeds, values, time.perf_counter() - began)

    def keep_steady_outputs(self, sample: _Sample) -> bool:
        """Drops the outputs that are random or are not floats, and says whether any is left."""
        again = run(self._session, sample.feeds)
        self._outputs = [name for name in self._outputs if _squared_error(sample.values[name], again[name]) < 1e-10]
        return bool(self._outputs)

    def squared_error(self, sample: _Sample, layer: Layer, error: Floats) -> float:
        """Returns the squared relative L2 of the output that `error` changes most."""
        outputs = run(self._session, sample.feeds | {self._ports[layer.name]: error})
        return min(1.0, max(_squared_error(sample.values[name], outputs[name]) for name in self._outputs))


def estimate_errors(
    job: Job,
    quantizer: Quantizer,
    nearest: Quantizer,
    recipes: dict[str, list[str]],
    samples: Sequence[Path],
    cache_names: Collection[str],
    seconds: float,
    target: Target,
) -> dict[str, dict[str, float]]:
    """Returns, by layer and recipe, the relative L2 of the model's outputs when only that layer is changed.

    Args:
        job: It hears of the progress.
        quantizer: It rounds as the final model will.
        nearest: It rounds without GPTQ, which is quick enough for whole weights.
        recipes: The recipes to estimate for each layer. The first is the one whose error is fed to the model.
        samples: Files of inputs.
        cache_names: The inputs and outputs of a KV cache, whose errors do not count.
        seconds: The time that the model's runs may take. If it is short, some layers borrow a like layer's share.
        target: Where the model runs.
    """
    probe = _Probe(quantizer, recipes, cache_names, target)
    taken = _take_samples(probe, samples, cache_names, seconds / len(recipes))
    can_measure = probe.keep_steady_outputs(taken[0])
    stride = math.ceil(len(recipes) * taken[0].seconds / seconds)
    last_share: dict[object, float] = {}
    seen_alike: dict[object, int] = {}
    errors = {}
    for index, (name, names) in enumerate(recipes.items()):
        job.report("Measuring each layer's error", index / len(recipes))
        layer = quantizer.layers[name]
        inputs = [sample.values[layer.input_name] for sample in taken]
        if layer.node.op_type == "Conv":
            whole_error = _convolution_error(quantizer, layer, job.folder, target)
            added = [whole_error(each) for each in inputs]
            powers = {names[0]: _mean_power(added)}
        else:
            powers = {each: _sampled_error_power(quantizer, layer, each, inputs) for each in names}
        kind = layer.node.op_type, editing.tensor_of(layer.weight).shape.numpy()
        seen_alike[kind] = seen_alike.get(kind, -1) + 1
        if not can_measure:  # The error relative to the layer's own output still puts the layers in an order.
            last_share[kind] = 1 / max(_mean_power(inputs) * _weight_gain(layer), 1e-30)
        elif seen_alike[kind] % stride == 0:
            if layer.node.op_type != "Conv":
                added = _product_errors(nearest, layer, names[0], matmul_weight(layer), inputs)
            reached = np.mean(
                [probe.squared_error(each, layer, error) for each, error in zip(taken, added, strict=True)]
            )
            last_share[kind] = float(reached) / max(_mean_power(added), 1e-30)
        errors[name] = {recipe: math.sqrt(last_share[kind] * power) for recipe, power in powers.items()}
    return errors


def _take_samples(
    probe: _Probe, files: Sequence[Path], cache_names: Collection[str], seconds_per_layer: float
) -> list[_Sample]:
    """Runs as many samples as each layer has time for, and at least one. Slow prompts are cut short."""
    probe.sample(load_values(files[0], raw=True))  # The first run is slower than the rest.
    taken: list[_Sample] = []
    for file in files[:MAX_SAMPLES]:
        sample = probe.sample(feeds := load_values(file, raw=True))
        if 2 * sample.seconds > seconds_per_layer and (short := _short_prompt(feeds, cache_names)):
            try:
                sample = probe.sample(short)
            except Exception as error:  # The model may need the width that it was given.
                if not is_from_runtime(error):
                    raise
        taken.append(sample)
        room = (len(taken) + 1) / len(taken)
        held_bytes = sum(getattr(value, "nbytes", 0) for each in taken for value in each.values.values())
        if room * sum(each.seconds for each in taken) > seconds_per_layer or room * held_bytes > MAX_SAMPLE_BYTES:
            break
    return taken


def _short_prompt(feeds: dict[str, Value], cache_names: Collection[str]) -> dict[str, Value] | None:
    """Returns the first tokens, if all the inputs beside the cache are integer matrices of one shape."""
    arrays = {name: np.asarray(value) for name, value in feeds.items() if name not in cache_names}
    are_tokens = all(each.ndim == 2 and each.dtype.kind in "ib" for each in arrays.values())
    if not are_tokens or len({each.shape for each in arrays.values()}) != 1:
        return None
    return feeds | {name: each[:1, :SHORT_PROMPT_TOKENS].copy() for name, each in arrays.items()}


def _sampled_error_power(quantizer: Quantizer, layer: Layer, recipe: str, inputs: list[Floats]) -> float:
    some_rows = [each.reshape(-1, each.shape[-1])[:: 1 + each.size // each.shape[-1] // _MAX_ROWS] for each in inputs]
    return _mean_power(_product_errors(quantizer, layer, recipe, quantizer.sampled_columns(layer.name), some_rows))


def _product_errors(
    quantizer: Quantizer, layer: Layer, recipe: str, weight: Floats, inputs: list[Floats]
) -> list[Floats]:
    simulate, errors = quantizer.simulator(layer, LAYER_RECIPES[recipe], weight), []
    for each in inputs:
        rows = each.reshape(-1, each.shape[-1])
        error = simulate(rows) - rows @ weight
        errors.append(error.reshape(*each.shape[:-1], weight.shape[1]).astype(np.float32))
    return errors


def _convolution_error(quantizer: Quantizer, layer: Layer, folder: Path, target: Target) -> Callable[[Floats], Floats]:
    """Returns a function from the convolution's input to what static int8 adds to its output."""
    constants = [editing.read(each) for each in layer.node.inputs[1:] if editing.is_constant(each)]
    ports = [ir.val(f"input{index}", ir.DataType.FLOAT) for index in range(1 + len(constants))]
    node = ir.node("Conv", ports, dict(layer.node.attributes), outputs=[ir.val("output", ir.DataType.FLOAT)])
    graph = ir.Graph(
        ports, node.outputs, nodes=[node], opset_imports={"": quantizer.model.opset_imports[""]}, name="conv"
    )
    path = folder / "convolution.onnx"
    path.write_bytes(to_proto(ir.Model(graph, ir_version=quantizer.model.ir_version)).SerializeToString())
    session = open_session(target, path)
    weight, *bias = constants
    integers, scales = quantize_weight(weight, 0, quantizer.scheme)
    rounded_weight = np.ascontiguousarray((integers.T * scales).T)
    output_name = str(quantized_output(layer.node).name)
    low, high = quantizer.calibration.ranges[output_name]

    def convolve(*operands: Floats) -> Floats:
        output: Floats = run(session, {f"input{index}": each for index, each in enumerate(operands)})["output"]
        return output

    def error(value: Floats) -> Floats:
        output = convolve(quantizer.round_statically(layer.input_name, value), rounded_weight, *bias)
        # What lies outside the range is cut off by the Relu that follows, in floats as well.
        rounded = np.where((low < output) & (output < high), quantizer.round_statically(output_name, output), output)
        return rounded - convolve(value, weight, *bias)

    return error


def _weight_gain(layer: Layer) -> float:
    """Returns the power of the layer's output for an input of uncorrelated channels with a power of 1."""
    weight = editing.read(layer.weight)
    return float(np.vdot(weight, weight)) / int(weight.shape[layer.axis])


def _mean_power(arrays: list[Floats]) -> float:
    powers = [float(np.vdot(each, each)) / max(each.size, 1) for each in arrays]
    return float(np.nan_to_num(np.mean(powers), nan=1e30, posinf=1e30))


def _squared_error(reference: Any, other: Any) -> float:
    """Returns the squared relative L2 over the finite values, or infinity if the two are not floats of one shape."""
    if not isinstance(reference, np.ndarray) or reference.dtype.kind != "f" or reference.shape != other.shape:
        return math.inf
    reference = reference.astype(np.float32, copy=False)
    if not np.isfinite(norm := np.vdot(reference, reference)):
        finite = np.isfinite(reference)
        reference, other = reference[finite].astype(np.float64), other[finite]
        norm = np.vdot(reference, reference)
    difference = other - reference
    error = float(np.vdot(difference, difference)) / float(norm) if norm else math.inf
    return math.inf if math.isnan(error) else error
