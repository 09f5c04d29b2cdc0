"""A small model that was saved to be timed alone."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rooflight.execution.worker.session import Session, open_session
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.values import Value, load_values, raw_dtype


@dataclass(frozen=True)
class SavedSubgraph:
    model: Path
    feeds: Path
    inputs: dict[str, str]  # for each input, the name of the value that it takes
    filled: dict[str, tuple[str, list[int]]]  # the type and shape of each value that the worker makes itself
    on_host: tuple[str, ...] = ()  # the outputs that belong in the host's memory

    def open(self, target: Target) -> Session:
        """Gives a session whose data stays on the device, and which has run once."""
        session = open_session(target, self.model)
        values = load_values(self.feeds, raw=True)
        values |= {name: filled_array(dtype, shape) for name, (dtype, shape) in self.filled.items()}
        session.pin({name: values[source] for name, source in self.inputs.items()}, self.on_host)
        return session


def filled_array(dtype: str, shape: list[int]) -> Value:
    """Every page is written, so that it is real memory. The value keeps products clear of denormals and overflow."""
    fraction = np.float32(1 / max([1, *shape[-1:]]))
    if dtype == "bfloat16":  # the upper half of a float32
        return np.full(shape, fraction.view(np.uint32) >> 16, raw_dtype(dtype))
    return np.full(shape, fraction if dtype.startswith("float") else 1, raw_dtype(dtype))
