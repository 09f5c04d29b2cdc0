"""What a cost rule is: a function from a `Call` to its `Work`, registered for some ops."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from rooflight.analysis.costs.context import Context
from rooflight.records.kernel import Kernel, Tensor

WHOLE = "each operand once, in full"
PARTITION = "<partition>"  # the op under which the rule for opaque groups is registered


class UnknownCostError(Exception):
    """The kernel's record lacks something that the rule needs. The message says what."""


@dataclass(frozen=True)
class Work:
    """A rule's answer. Operands count in full, except those whose position is in `reads` or `writes`."""

    flops: int | None
    how_flops: str
    how_bytes: str = WHOLE
    reads: Mapping[int, int | None] = field(default_factory=dict)  # elements touched
    writes: Mapping[int, int | None] = field(default_factory=dict)
    aliases: tuple[tuple[int, int], ...] = ()  # as in Cost
    inner_bytes: int = 0  # as in Cost
    unlisted: bool = False  # it also reads weights that are not among its operands, so its bytes are unknown


@dataclass(frozen=True)
class Call:
    """One call of a kernel. Asking for a shape that was not recorded ends the rule, with an unknown cost."""

    kernel: Kernel
    context: Context

    def input(self, position: int) -> Tensor | None:
        return self.kernel.inputs[position] if position < len(self.kernel.inputs) else None

    def output(self, position: int) -> Tensor | None:
        return self.kernel.outputs[position] if position < len(self.kernel.outputs) else None

    def has(self, position: int) -> bool:
        tensor = self.input(position)
        return tensor is not None and tensor.size != 0

    def shape(self, position: int = 0) -> tuple[int, ...]:
        return _shape(self.input(position), f"input {position}")

    def out_shape(self, position: int = 0) -> tuple[int, ...]:
        return _shape(self.output(position), f"output {position}")

    def size(self, position: int = 0) -> int:
        return math.prod(self.shape(position))

    def out_size(self, position: int = 0) -> int:
        return math.prod(self.out_shape(position))

    def attribute(self, name: str, default: Any = None) -> Any:
        """Without a default, the attribute is needed."""
        value = self.kernel.attributes.get(name, default)
        if value is None:
            raise UnknownCostError(f"the attribute {name} was not recorded")
        return value

    def lacks(self, operands: int) -> bool:
        """Whether a trace left out some of the first `operands` inputs, as it does pre-packed weights."""
        return not self.kernel.operands_complete and len(self.kernel.inputs) < operands

    @property
    def no_reads(self) -> dict[int, int]:
        return dict.fromkeys(range(len(self.kernel.inputs)), 0)

    @property
    def no_writes(self) -> dict[int, int]:
        return dict.fromkeys(range(len(self.kernel.outputs)), 0)


Rule = Callable[[Call], Work]
RULES: dict[tuple[str, str], Rule] = {}  # by domain and op


def rule(ops: str, domain: str = "") -> Callable[[Rule], Rule]:
    """Registers a rule for space-separated ops. Those of the default domain serve every domain that we know."""

    def register(function: Rule) -> Rule:
        RULES.update(((domain, op), function) for op in ops.split())
        return function

    return register


def per_element(operations: int, elements: int, steps: str = "") -> Work:
    return Work(operations * elements, f"{operations} × {elements:,} elements" + (f" ({steps})" if steps else ""))


def products(outputs: int, depth: int, extra: int = 0) -> Work:
    """`outputs` dot products of length `depth`, and `extra` further operations on each result."""
    more = f", and {extra} more on each (bias, scale, activation)" if extra else ""
    return Work(outputs * (2 * depth + extra), f"2 × {outputs:,} results × {depth:,} multiply-adds{more}")


def per(total: int, parts: int) -> int:
    """Division that an empty tensor survives."""
    return total // parts if parts else 0


def _shape(tensor: Tensor | None, role: str) -> tuple[int, ...]:
    if tensor is None or tensor.shape is None:
        raise UnknownCostError(f"the shape of {role} was not recorded")
    return tensor.shape
