"""A decoder in ONNX Runtime. Its cache stays in the provider's memory, and only the scores come back."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rooflight.backends.onnxruntime.session import OrtSession, to_ort, to_value
from rooflight.execution.worker.decode_steps import Arrays
from rooflight.execution.worker.generation import CacheLayout
from rooflight.execution.worker.target import Target


class OrtDecoder(OrtSession):
    def __init__(self, target: Target, model: Path, layout: CacheLayout, output: str) -> None:
        super().__init__(target, model)
        self._layout, self._output = layout, output
        self._cache: dict[str, Any] = {}  # by the past input's name
        self._buffers: dict[str, Any] = {}  # those that past and present share
        self._carried = layout.pairs

    def restart(self, empty_cache: Arrays) -> None:
        """Shared buffers are kept, because attention reads no further than the tokens that it is told of."""
        self._cache = {name: to_ort(name, value) for name, value in empty_cache.items()} | self._buffers
        self._carried = self._layout.pairs | self._layout.made_once

    def step(self, feeds: Arrays) -> NDArray[Any]:
        self._bind_inputs(dict(feeds))
        binding = self._binding
        for past, value in self._cache.items():
            binding.bind_ortvalue_input(past, value)
        self._bind_output(self._output, on_device=False)
        for past, present in self._carried.items():
            if past in self._buffers:
                binding.bind_ortvalue_output(present, self._buffers[past])
            else:
                self._bind_output(present, on_device=True)
        self._session.run_with_iobinding(binding)
        binding.clear_binding_inputs()  # The outputs keep the binding alive, and it would keep the old cache.
        output, *presents = binding.get_outputs()
        self._cache |= zip(self._carried, presents, strict=True)
        self._carried = self._layout.pairs
        if self._layout.shared and not self._buffers:
            # Only a run can allocate on every provider's device, so the first run's outputs become the buffers.
            self._buffers = {past: self._cache[past] for past in self._layout.pairs}
        return np.asarray(to_value(output))


def open_decoder(target: Target, model: Path, layout: CacheLayout, output: str) -> OrtDecoder:
    return OrtDecoder(target, model, layout, output)
