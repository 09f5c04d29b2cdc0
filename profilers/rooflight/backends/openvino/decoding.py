"""A decoder in OpenVINO. Two requests take turns, so that each reads the cache where the other wrote it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
from numpy.typing import NDArray

from rooflight.backends.openvino.session import OpenVinoSession
from rooflight.execution.worker.decode_steps import Arrays
from rooflight.execution.worker.generation import CacheLayout
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.values import raw_dtype


class OpenVinoDecoder(OpenVinoSession):
    def __init__(self, target: Target, model: Path, layout: CacheLayout, output: str) -> None:
        # Each token changes the shapes, so they stay dynamic on every device, as they do on the CPU.
        super().__init__(replace(target, on_cpu=True), model)
        self._layout, self._output = layout, output
        self._requests = [self._compiled.create_infer_request() for _ in range(2)]
        self._ports = {name: port for port in self._compiled.inputs for name in port.get_names()}
        self._cache: dict[str, Any] = {}  # by the past input's name
        self._is_first_step = True

    def restart(self, empty_cache: Arrays) -> None:
        self._cache, self._is_first_step = self._tensors(empty_cache), True

    def step(self, feeds: Arrays) -> NDArray[Any]:
        self._requests.reverse()
        request = self._requests[0]
        for name, tensor in (self._tensors(feeds) | self._cache).items():
            request.set_tensor(self._ports[name], tensor)
        request.start_async()  # `infer` would make an array of each output.
        request.wait()
        self._cache |= {past: request.get_tensor(present) for past, present in self._layout.pairs.items()}
        if self._is_first_step:  # These are copied, as the request's next run writes over them.
            made = {past: _view(request.get_tensor(present)) for past, present in self._layout.made_once.items()}
            self._cache |= self._tensors(made)
            self._is_first_step = False
        return _view(request.get_tensor(self._output))

    def _tensors(self, arrays: Arrays) -> dict[str, Any]:
        """Copies the arrays. OpenVINO drops the inputs that a model does not read."""
        tensors = {}
        for name in arrays.keys() & self._ports.keys():
            tensors[name] = ov.Tensor(self._ports[name].get_element_type(), ov.Shape(arrays[name].shape))
            if arrays[name].size:
                _view(tensors[name])[...] = arrays[name]
        return tensors


def open_decoder(target: Target, model: Path, layout: CacheLayout, output: str) -> OpenVinoDecoder:
    return OpenVinoDecoder(target, model, layout, output)


def _view(tensor: Any) -> NDArray[Any]:
    data = np.asarray(tensor.data)
    return data.view(raw_dtype("bfloat16")) if tensor.get_element_type() == ov.Type.bf16 else data
