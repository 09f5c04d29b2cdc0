"""Finds the inputs whose values, and not only their shapes, decide how much work a model does."""

from collections.abc import Iterable
from functools import reduce
from operator import or_

from rooflight.models.inputs.dataflow import DataFlow
from rooflight.records.diagnostics import Diagnostic, diagnostic

# The values of these operands set an output's size or choose a branch.
_CONTROL_OPERANDS = {
    "Loop": (0, 1),
    "If": (0,),
    "Range": (0, 1, 2),
    "ConstantOfShape": (0,),
    "Expand": (1,),
    "Tile": (1,),
    "Pad": (1,),
    "Slice": (1, 2),
    "Resize": (2, 3),
    "TopK": (1,),
    "OneHot": (1,),
    "NonZero": (0,),
    "Compress": (1,),
    "Unique": (0,),
    "NonMaxSuppression": (0, 1, 2, 3, 4),
    "LSTM": (4,),
    "GRU": (4,),
    "RNN": (4,),
}
_SHAPE_ONLY_OPS = {"Shape", "Size", "RandomNormalLike", "RandomUniformLike", "EyeLike"}
_RANDOM_OPS = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial", "Bernoulli"}
# The sources that a value depends on are a bit mask: this bit for random ops, and a higher one for each input.
_RANDOM_BIT = 1
_MAX_NAMES_LISTED = 4


def data_dependence_warnings(flow: DataFlow, guessed: list[str]) -> tuple[Diagnostic, ...]:
    """Warns if the values of the `guessed` inputs, or the model's own random numbers, change the amount of work."""
    input_bits = {name: _RANDOM_BIT << position for position, name in enumerate(guessed, start=1)}
    dependent_ops = _find_data_dependent_ops(flow, dict(input_bits))
    all_bits = _bitwise_or(dependent_ops.values())
    warnings = []
    if names := [f"'{name}'" for name, bit in input_bits.items() if all_bits & bit]:
        listed = ", ".join(names[:_MAX_NAMES_LISTED])
        if len(names) > _MAX_NAMES_LISTED:
            listed += f" and {len(names) - _MAX_NAMES_LISTED} more"
        warnings.append(
            diagnostic(
                "guessed-values-change-work",
                "The values of {inputs} were guessed, and they can change the amount of work (through {ops}). "
                "Give real ones with {--inputs}.",
                inputs=listed,
                ops=", ".join(op for op, bits in dependent_ops.items() if bits != _RANDOM_BIT),
            )
        )
    if all_bits & _RANDOM_BIT:
        warnings.append(
            diagnostic(
                "random-values-change-work",
                "The model draws random numbers that change the amount of work, so no two runs are the same.",
            )
        )
    return tuple(warnings)


def _find_data_dependent_ops(flow: DataFlow, sources: dict[str, int]) -> dict[str, int]:
    """Returns, for each op type whose work depends on a source, the bits of those sources. Extends `sources`."""
    dependent_ops: dict[str, int] = {}
    # A subgraph's nodes are listed before their If or Loop, so its inputs are known only on a second pass.
    for _ in range(2 if flow.aliases else 1):
        for node in flow.graph.nodes:
            operands = [sources.get(name, 0) for name in node.inputs]
            controlling = [operands[index] for index in _CONTROL_OPERANDS.get(node.op, ()) if index < len(operands)]
            if node.op == "Loop":
                controlling += [sources.get(name, 0) for body in node.bodies.values() for name in body.outputs[:1]]
            if bits := _bitwise_or(controlling):
                dependent_ops[node.op] = dependent_ops.get(node.op, 0) | bits
            passed_on = 0 if node.op in _SHAPE_ONLY_OPS else _bitwise_or(operands)
            if node.op in _RANDOM_OPS:
                passed_on |= _RANDOM_BIT
            for name in filter(None, node.outputs):
                sources[name] = sources.get(name, 0) | passed_on
            for name in (*node.inputs, *node.outputs):
                for alias in flow.aliases.get(name, ()):
                    sources[alias] = sources.get(alias, 0) | sources.get(name, 0)
    return dependent_ops


def _bitwise_or(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)
