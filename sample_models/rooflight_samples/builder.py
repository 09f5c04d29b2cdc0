"""Builds a graph op by op, naming nodes by module path as PyTorch's exporter does."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import TensorProto, helper, numpy_helper

MICROSOFT = "com.microsoft"
Shape = Sequence[int | str]
# The oldest runtimes in use (DirectML's and CANN's) have no kernels past opset 21.
_IR_VERSION = 10


def seeded_normal(name: str, *shape: int) -> NDArray[np.float32]:
    """Draws normal values with the name as the seed, so that samples with a weight of the same name share it."""
    return np.random.default_rng(list(name.encode())).standard_normal(shape, np.float32)


class Builder:
    def __init__(self, name: str, opset: int = 17) -> None:
        self._graph = onnx.GraphProto(name=name)
        self._opsets = {"": opset}
        self._path = ""
        self._counts: Counter[str] = Counter()
        self._constants: set[str] = set()

    @contextmanager
    def module(self, name: str) -> Iterator[None]:
        outer, self._path = self._path, f"{self._path}/{name}"
        yield
        self._path = outer

    def qualified(self, name: str) -> str:
        """Returns the full name of one of the current module's parameters."""
        return f"{self._path}/{name}".strip("/").replace("/", ".")

    def input(self, name: str, shape: Shape, dtype: int = TensorProto.FLOAT) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def output(self, value: str, name: str, shape: Shape, dtype: int = TensorProto.FLOAT) -> str:
        """Renames a value and makes it an output."""
        for node in self._graph.node:
            for names in (node.input, node.output):
                names[:] = [name if each == value else each for each in names]
        self._graph.output.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def constant(self, name: str, data: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        if name not in self._constants:
            self._constants.add(name)
            self._graph.initializer.append(numpy_helper.from_array(np.asarray(data, dtype), name))
        return name

    def ints(self, *numbers: int) -> str:
        return self.constant(f"ints{list(numbers)}", numbers, np.int64)

    def scalar(self, number: float) -> str:
        dtype = np.int64 if isinstance(number, int) else np.float32
        return self.constant(f"scalar[{number}]", number, dtype)

    def weight(self, *shape: int, scale: float, mean: float = 0, name: str = "weight") -> str:
        name = self.qualified(name)
        return self.constant(name, seeded_normal(name, *shape) * np.float32(scale) + np.float32(mean))

    def op(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.ops(1, op, *inputs, **attributes)[0]

    def ops(self, outputs: int, op: str, *inputs: str, domain: str = "", **attributes: Any) -> list[str]:
        """Adds a node with several outputs."""
        stem = f"{self._path}/{op}"
        name = f"{stem}_{self._counts[stem]}" if self._counts[stem] else stem
        self._counts[stem] += 1
        self._opsets.setdefault(domain, 1)
        names = [f"{name}_output_{index}" for index in range(outputs)]
        self._graph.node.append(helper.make_node(op, inputs, names, name, domain=domain, **attributes))
        return names

    def model(self) -> onnx.ModelProto:
        imports = [helper.make_opsetid(*pair) for pair in self._opsets.items()]
        return helper.make_model(self._graph, opset_imports=imports, ir_version=_IR_VERSION, producer_name="rooflight")
