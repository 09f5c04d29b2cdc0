"""Applies recipes to the layers of a calibrated model."""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from rooflight.models.dtypes import blockwise, editing, smoothing
from rooflight.models.dtypes.blockwise import BlockWeight
from rooflight.models.dtypes.gptq import Feedback, Floats, error_feedback
from rooflight.models.dtypes.int8 import Int8Scheme, quantize_weight
from rooflight.models.dtypes.layers import Layer, find_layers, matmul_weight
from rooflight.models.dtypes.mixed.recipes import LAYER_RECIPES, STATIC, Blockwise, Plan, Recipe
from rooflight.models.dtypes.mixed.statistics import Calibration
from rooflight.models.dtypes.progress import Progress, no_progress, with_progress
from rooflight.models.dtypes.qdq import STATIC_OPS, quantize_static, uint8_encoding
from rooflight.models.dtypes.smoothed_nodes import SmoothedMatMuls
from rooflight.models.dtypes.smoothing import Dynamic, Int8Weight, Smoothing

SAMPLED_COLUMNS = 128  # So many of a weight's output channels stand for all of them in an estimate.


class Quantizer:
    """Quantizes each weight once for each recipe, and keeps the result in `cache_dir`.

    Without `use_gptq`, weights are rounded to the nearest level. That is quicker, and gives a model of the same speed.
    """

    def __init__(self, calibration: Calibration, scheme: Int8Scheme, cache_dir: Path, use_gptq: bool = True) -> None:
        self.calibration, self.scheme = calibration, scheme
        self.model = calibration.load_model()  # It is never changed.
        self.layers = {each.name: each for each in find_layers(self.model, STATIC_OPS, set(calibration.layers))}
        self._cache_dir, self._use_gptq = cache_dir, use_gptq
        self._files: dict[tuple[str, Recipe], Path] = {}
        self._smoothings: dict[tuple[str, Dynamic], Smoothing] = {}
        self._readers: dict[str, list[Layer]] = defaultdict(list)
        for layer in self.layers.values():
            self._readers[layer.input_name].append(layer)
        # Layers that share an input come one after another, so short caches are enough.
        self._feedback = lru_cache(4)(self._compute_feedback)
        self._activations = lru_cache(2)(calibration.activations)
        self.sampled_columns = lru_cache(8)(self._sample_columns)

    def apply(self, model: ir.Model, plan: Plan, progress: Progress = no_progress) -> None:
        """Quantizes the plan's layers in `model`, which is a copy of the calibrated model or of a part of it."""
        if static := {name for name, recipe in plan.items() if recipe == STATIC}:
            quantize_static(model, self.calibration.ranges, self.scheme, static)
        builder = editing.Builder(model)
        smoothed = SmoothedMatMuls(model, builder)
        for layer in with_progress(find_layers(model, STATIC_OPS, plan.keys() - static), progress):
            recipe, original = LAYER_RECIPES[plan[layer.name]], self.layers[layer.name]
            if isinstance(recipe, Dynamic):
                weight = Int8Weight(*self._cached(original, recipe, self._quantize_dynamic))
                smoothed.rewrite(layer, weight, self._smoothing(original, recipe), recipe.per_token)
            elif isinstance(recipe, Blockwise):
                blocks = BlockWeight(*self._cached(original, recipe, self._quantize_blocks))
                constants = blockwise.add_block_weight(builder, layer, blocks, recipe.bits, recipe.block_size)
                sizes = {"bits": recipe.bits, "block_size": recipe.block_size}
                level = blockwise.INT8_ACCURACY_LEVEL
                blockwise.to_matmul_nbits(model, builder, layer, constants, **sizes, accuracy_level=level)
        smoothed.fold_into_producers()
        editing.remove_unused_constants(model)

    def simulator(self, layer: Layer, recipe: Recipe, weight: Floats) -> Callable[[Floats], Floats]:
        """Returns a function from rows to their quantized product with `weight`: the layer's, or columns of it."""
        if isinstance(recipe, Dynamic):
            chosen, quantized = self._smoothing(layer, recipe), self._quantize_dynamic(layer, recipe, weight)
            return lambda rows: smoothing.simulate_smoothed(rows, weight, quantized, chosen, recipe.per_token)
        if isinstance(recipe, Blockwise):
            blocks = self._quantize_blocks(layer, recipe, weight)
            return lambda rows: blockwise.simulate_blockwise(rows, blocks, recipe.block_size)
        integers, scales = quantize_weight(weight, 1, self.scheme)
        return lambda rows: self.round_statically(layer.input_name, rows) @ (integers * scales)

    def round_statically(self, name: str, value: Floats) -> Floats:
        """Returns the named value as it is after static quantization."""
        scale, zero_point = uint8_encoding(*self.calibration.ranges[name])
        rounded: Floats = np.clip(np.rint(value / scale), -zero_point, 255 - zero_point) * np.float32(scale)
        return rounded

    def _cached(self, layer: Layer, recipe: Recipe, quantize: Callable[..., tuple[Any, ...]]) -> list[Any]:
        if (layer.name, recipe) not in self._files:
            file = self._cache_dir / f"weight{len(self._files)}.npz"
            np.savez(file, *quantize(layer, recipe, matmul_weight(layer)))
            self._files[layer.name, recipe] = file
        with np.load(self._files[layer.name, recipe]) as arrays:
            return list(arrays.values())

    def _quantize_dynamic(self, layer: Layer, recipe: Dynamic, weight: Floats) -> Int8Weight:
        chosen = self._smoothing(layer, recipe)
        feedback = self._feedback(layer.input_name, chosen) if self._use_gptq else None
        return smoothing.quantize_smoothed(weight, chosen, self.scheme, feedback)

    def _quantize_blocks(self, layer: Layer, recipe: Blockwise, weight: Floats) -> BlockWeight:
        # Blocks of 8 bits lose more in their input than in their weight, so GPTQ would not repay its time.
        feedback = self._feedback(layer.input_name, None) if self._use_gptq and recipe.bits < 8 else None
        return blockwise.quantize_blocks(weight, recipe.bits, recipe.block_size, feedback)

    def _compute_feedback(self, input_name: str, chosen: Smoothing | None) -> Feedback | None:
        rows = self._activations(input_name).rows
        return error_feedback(chosen.apply_to_input(rows) if chosen else rows)

    def _smoothing(self, layer: Layer, recipe: Dynamic) -> Smoothing:
        """Returns one smoothing for all the layers that read this one's input, so that they can share its nodes."""
        key = layer.input_name, recipe
        if key not in self._smoothings:
            readers = [each for each in self._readers[layer.input_name] if each.node.op_type != "Conv"]
            weight = np.hstack([self.sampled_columns(each.name) for each in readers])
            self._smoothings[key] = smoothing.choose_smoothing(
                self._activations(layer.input_name), weight, self.scheme, recipe
            )
        return self._smoothings[key]

    def _sample_columns(self, layer_name: str) -> Floats:
        weight = matmul_weight(self.layers[layer_name])
        return weight.take(np.random.default_rng(0).permutation(weight.shape[1])[:SAMPLED_COLUMNS], axis=1)
