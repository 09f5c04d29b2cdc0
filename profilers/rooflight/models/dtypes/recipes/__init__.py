"""Recipes, one a file. Each has `apply(draft) -> Outcome`, and is imported only in a worker."""

# For each dtype, the real graph comes first, then what is nearest to it for a provider that cannot run that.
RECIPES = {
    "fp32": ("floats",),
    "fp16": ("floats", "half_weights"),
    "bf16": ("floats", "half_weights"),
    "fp8": ("fp8_weights",),
    "fp8-e5m2": ("fp8_weights",),
    "int8": ("int8_static",),
    "int8-dynamic": ("int8_dynamic",),
    "int4": ("int4_weights",),
}
CALIBRATED = ("int8",)
