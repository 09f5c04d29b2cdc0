"""Finds the inputs whose values, and not only their shapes, decide how much work a model does."""

from collections.abc import Iterable, Mapping

from rooflight.models.inputs.dataflow import DataFlow, operand
from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.graph import Node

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
_MAX_NAMES_LISTED = 4
Vertex = str | int  # a value's name, or a node's position


def data_dependence_warnings(flow: DataFlow, guessed: list[str]) -> tuple[Diagnostic, ...]:
    """Warns if the values of the `guessed` inputs, or the model's own random numbers, change the amount of work."""
    forward, backward = _dependencies(flow)
    controls = [(node.op, name) for node in flow.graph.nodes for name in _controlling_values(node)]
    controlling = _reachable(backward, (name for _, name in controls))
    warnings = []
    if names := [f"'{name}'" for name in guessed if name in controlling]:
        from_guesses = _reachable(forward, guessed)
        listed = ", ".join(names[:_MAX_NAMES_LISTED])
        if len(names) > _MAX_NAMES_LISTED:
            listed += f" and {len(names) - _MAX_NAMES_LISTED} more"
        warnings.append(
            diagnostic(
                "guessed-values-change-work",
                "The values of {inputs} were guessed, and they can change the amount of work (through {ops}). "
                "Give real ones with {--inputs}.",
                inputs=listed,
                ops=", ".join(dict.fromkeys(op for op, name in controls if name in from_guesses)),
            )
        )
    if any(node.op in _RANDOM_OPS and node.outputs[0] in controlling for node in flow.graph.nodes):
        warnings.append(
            diagnostic(
                "random-values-change-work",
                "The model draws random numbers that change the amount of work, so no two runs are the same.",
            )
        )
    return tuple(warnings)


def _controlling_values(node: Node) -> list[str]:
    names = [operand(node, index) for index in _CONTROL_OPERANDS.get(node.op, ())]
    if node.op == "Loop":
        names += [name for body in node.bodies.values() for name in body.outputs[:1]]
    return list(filter(None, names))


def _dependencies(flow: DataFlow) -> tuple[dict[Vertex, list[Vertex]], dict[Vertex, list[Vertex]]]:
    """Returns what the elements of each value go into, and what they come from."""
    edges: list[tuple[Vertex, Vertex]] = [(name, alias) for name, each in flow.aliases.items() for alias in each]
    for position, node in enumerate(flow.graph.nodes):
        if node.op not in _SHAPE_ONLY_OPS:
            edges += [(name, position) for name in node.inputs if name]
            edges += [(position, name) for name in node.outputs if name]
    forward: dict[Vertex, list[Vertex]] = {}
    backward: dict[Vertex, list[Vertex]] = {}
    for source, target in edges:
        forward.setdefault(source, []).append(target)
        backward.setdefault(target, []).append(source)
    return forward, backward


def _reachable(edges: Mapping[Vertex, list[Vertex]], starts: Iterable[Vertex]) -> set[Vertex]:
    found = set(starts)
    pending = list(found)
    while pending:
        new = set(edges.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found
