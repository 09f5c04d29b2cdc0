"""What `convert` asks of a worker, and what it hears back."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Order:
    recipe: str  # a module in dtypes.recipes
    dtype: str  # as in --dtype
    skeleton: str  # the model without its weights
    folder: str  # where its references to them point
    save_to: str
    int8_per_tensor: bool
    max_opset: int | None
    kv_cache: tuple[str, ...]  # the inputs and outputs that carry one
    calibration: tuple[str, ...]  # files from worker.values.save_values
    calibration_note: str  # what those are
    custom_ops: tuple[str, ...]


@dataclass(frozen=True)
class Outcome:
    converted_nodes: int  # with none, nothing is saved and the label says why
    label: str
    notes: tuple[str, ...] = ()
    stored: str | None = None
    input_types: tuple[tuple[str, str], ...] = ()  # the inputs whose element type changed, each with its new one
