"""What `convert` asks of a worker, and what it hears back."""

from rooflight.records.base import Record


class Order(Record, frozen=True):
    recipe: str  # a module in dtypes.recipes
    dtype: str  # as in --dtype
    skeleton: str  # the model without its weights
    folder: str  # where its references to them point
    save_to: str
    provider: str
    max_opset: int | None
    kv_cache: tuple[str, ...]  # the inputs and outputs that carry one
    calibration: tuple[str, ...]  # files from worker.values.save_values
    calibration_note: str  # what those are
    custom_ops: tuple[str, ...]


class Outcome(Record, frozen=True):
    converted_nodes: int  # with none, nothing is saved and the label says why
    label: str
    notes: tuple[str, ...] = ()
    stored: str | None = None
    input_types: tuple[tuple[str, str], ...] = ()  # the inputs whose element type changed, each with its new one
