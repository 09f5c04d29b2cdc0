"""The ways in which one layer can be quantized."""

from dataclasses import dataclass

from rooflight.models.dtypes.smoothing import Dynamic

Plan = dict[str, str]  # It gives the name of a recipe for the name of each layer that changes.


@dataclass(frozen=True)
class Blockwise:
    """Weights with a scale for each block of input channels, multiplied in int8."""

    bits: int
    block_size: int


@dataclass(frozen=True)
class Static:
    """int8 with calibrated scales, in QDQ form."""


Recipe = Dynamic | Blockwise | Static

STATIC = "int8-static"
OUTLIER_CHANNELS, EXTRA_CHANNELS = 8, 32
LAYER_RECIPES: dict[str, Recipe] = {
    "int8-dynamic": Dynamic(),
    "int8-dynamic-split": Dynamic(extra_channels=EXTRA_CHANNELS),
    "int8-dynamic-outliers": Dynamic(float_channels=OUTLIER_CHANNELS),
    "int8-dynamic-per-token": Dynamic(float_channels=OUTLIER_CHANNELS, per_token=True),
    STATIC: Static(),
    **{f"int{bits}-block-{size}": Blockwise(bits, size) for bits in (8, 4) for size in (32, 64, 128)},
}
# The recipes that each --dtype allows. Any other dtype converts the whole model.
RECIPES_BY_DTYPE = {
    "as-is": list(LAYER_RECIPES),
    "int8": [STATIC],
    "int8-dynamic": [name for name, each in LAYER_RECIPES.items() if isinstance(each, Dynamic)],
    "int4": [name for name, each in LAYER_RECIPES.items() if isinstance(each, Blockwise) and each.bits == 4],
}


def applies_to(recipe: Recipe, op: str, input_channels: int) -> bool:
    if isinstance(recipe, Static):
        return True
    if isinstance(recipe, Dynamic):
        return op != "Conv" and input_channels > 2 * recipe.float_channels
    return op != "Conv"
