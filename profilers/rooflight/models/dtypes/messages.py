"""The request that a worker gets for a conversion, and the result that it sends back."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ConversionRequest:
    recipe: str  # It names a module in `recipes`.
    dtype: str  # It is spelled as in --dtype.
    skeleton: str  # This file holds the model without its weights.
    weights_dir: str  # The skeleton's references to its weights point into this folder.
    save_to: str
    int8_per_tensor: bool = False  # The provider's int8 kernels need one scale for a whole weight.
    max_opset: int | None = None  # The provider has no kernels past it.
    kv_cache: tuple[str, ...] = ()  # These inputs and outputs carry a KV cache.
    keep: tuple[str, ...] = ()  # These nodes stay at their precision.
    calibration_files: tuple[str, ...] = ()  # Each holds one sample, as `save_values` writes it.
    calibration_note: str = ""  # It tells the user what those samples are.
    custom_ops: tuple[str, ...] = ()


@dataclass(frozen=True)
class ConversionResult:
    converted_nodes: int  # If there are none, nothing is saved and the label says why.
    label: str
    notes: tuple[str, ...] = ()
    weight_dtype: str | None = None  # Most of the weights are stored in this element type.
    input_types: tuple[tuple[str, str], ...] = ()  # These inputs changed type. Each comes with its new one.
