"""Recipes, one a file. Each has `apply(model, options) -> ConversionResult`, and is imported only in a worker."""

# For each dtype, the first recipe is the real thing. Any after it are for a provider that cannot run that.
RECIPES = {
    "fp32": ("floats",),
    "fp16": ("floats", "weights_16_bit"),
    "bf16": ("floats", "weights_16_bit"),
    "fp8": ("fp8_weights",),
    "fp8-e5m2": ("fp8_weights",),
    "int8": ("int8_static",),
    "int8-dynamic": ("int8_dynamic",),
    "int4": ("int4_weights",),
}
CALIBRATED = ("int8", "fp16")  # int8 takes its scales from the values' ranges, and fp16 checks them for overflow.
