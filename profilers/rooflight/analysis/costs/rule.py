"""Defines a cost rule: a function from a `Call` to its `Work`, registered for one or more op types."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from rooflight.analysis.costs.context import Context
from rooflight.records.kernel import Kernel, Tensor

EACH_OPERAND_ONCE = "each operand once, in full"
PARTITION = "<partition>"  # the op type under which the rule for partitions is registered
# What a rule raises when a trace's shapes or attributes do not fit the op.
MALFORMED_CALL_ERRORS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class UnknownCostError(Exception):
    """The kernel's record lacks something that the rule needs. The message says what."""


@dataclass(frozen=True)
class Work:
    """What a rule returns. Every operand counts in full, except those whose position is in `reads` or `writes`."""

    flops: int | None
    how_flops: str
    how_bytes: str = EACH_OPERAND_ONCE
    reads: Mapping[int, int | None] = field(default_factory=dict)  # elements touched
    writes: Mapping[int, int | None] = field(default_factory=dict)
    aliases: tuple[tuple[int, int], ...] = ()  # as in Cost
    inner_bytes: int = 0  # as in Cost
    weights_missing: bool = False  # it also reads weights that are not among its operands, so its bytes are unknown


@dataclass(frozen=True)
class Call:
    """One call of a kernel. Asking for a shape or attribute that was not recorded raises `UnknownCostError`."""

    kernel: Kernel
    context: Context

    def input(self, position: int) -> Tensor | None:
        return self.kernel.inputs[position] if position < len(self.kernel.inputs) else None

    def output(self, position: int) -> Tensor | None:
        return self.kernel.outputs[position] if position < len(self.kernel.outputs) else None

    def has(self, position: int) -> bool:
        """Tells whether the input at `position` is present and not empty."""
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
        """Returns an attribute. One that is missing and has no default makes the cost unknown."""
        value = self.kernel.attributes.get(name, default)
        if value is None:
            raise UnknownCostError(f"the attribute {name} was not recorded")
        return value

    def is_missing_inputs(self, operands: int) -> bool:
        """Tells whether a trace left out some of the first `operands` inputs, as traces do with pre-packed weights."""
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
    """Registers a rule for space-separated op types. A rule for the default domain applies to every known domain."""

    def register(function: Rule) -> Rule:
        RULES.update(((domain, op), function) for op in ops.split())
        return function

    return register


def per_element(operations: int, elements: int, steps: str = "") -> Work:
    """Returns the work of `operations` FLOPs on each element. `steps` names them for the explanation."""
    return Work(operations * elements, f"{operations} × {elements:,} elements" + (f" ({steps})" if steps else ""))


def dot_products(outputs: int, depth: int, extra: int = 0) -> Work:
    """Returns the work of `outputs` dot products of length `depth`, with `extra` more FLOPs on each result."""
    more = f", and {extra} more on each (bias, scale, activation)" if extra else ""
    return Work(outputs * (2 * depth + extra), f"2 × {outputs:,} results × {depth:,} multiply-adds{more}")


def divide(total: int, parts: int) -> int:
    """Divides and rounds down. The result is 0 when `parts` is 0, as it is for an empty tensor."""
    return total // parts if parts else 0


def _shape(tensor: Tensor | None, role: str) -> tuple[int, ...]:
    if tensor is None or tensor.shape is None:
        raise UnknownCostError(f"the shape of {role} was not recorded")
    return tensor.shape
