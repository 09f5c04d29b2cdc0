"""Finds the inputs whose first axis is a batch in disguise, as a diffusion model's timestep is.

A guess of 128 for such an axis runs without an error, because broadcasting makes 128 copies of the real batch.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from rooflight.models.file import ModelFile
from rooflight.models.inputs.requirements import InputRequirements
from rooflight.models.inputs.sizes import AxisSizes
from rooflight.models.shapes import with_shapes
from rooflight.records.graph import Graph

_BROADCASTING_OPS = {"Add", "Sub", "Mul", "Div", "Pow", "Sum", "Mean", "Max", "Min", "Where", "MatMul"}
_FEATURE_MAP_RANK = 4


class Broadcasts(NamedTuple):
    certain: set[str]  # the inputs whose first axis multiplies the batch
    possible: set[str]  # those that meet a batched value whose shape cannot be inferred


def find_broadcasts(model: ModelFile, requirements: Mapping[str, InputRequirements], sizes: AxisSizes) -> Broadcasts:
    """Infers the shapes at these guessed sizes, but only for the few models that have an input to suspect."""
    suspects = _suspects(requirements, sizes)
    others = [name for name in requirements if name not in suspects]
    if not suspects or not others:
        return Broadcasts(set(), set())
    shapes = {name: tuple(size.value for size in sizes.of(name)) for name in requirements}
    graph = with_shapes(model, shapes)
    from_others = _downstream(graph, others)
    from_batch = _downstream(graph, [name for name in others if _has_dynamic_batch(requirements[name])])
    guessed_sizes = {shapes[name][0] for name in suspects}
    certain, possible = [], []
    for node in (node for node in graph.nodes if node.op in _BROADCASTING_OPS):
        operands = {name: graph.value(name).shape for name in node.inputs}
        large = next((name for name, shape in operands.items() if shape and shape[0] in guessed_sizes), None)
        rank = len(graph.value(large or "").shape or ())
        if large is None or rank < (3 if node.op == "MatMul" else 2):
            continue
        # A fixed batch of one is told from a row that is meant to be broadcast only in a feature map.
        batched = from_others if rank >= _FEATURE_MAP_RANK else from_batch
        for shape in (shape for name, shape in operands.items() if name in batched):
            if shape and len(shape) == rank and shape[0] == 1:
                certain.append(large)
            elif shape is None or (len(shape) == rank and not isinstance(shape[0], int)):
                possible.append(large)
    return Broadcasts(suspects & _upstream(graph, certain), suspects & _upstream(graph, possible))


def _suspects(requirements: Mapping[str, InputRequirements], sizes: AxisSizes) -> set[str]:
    """Returns the inputs with no batch, whose first axis is taken for a sequence that no batched input shares."""
    leading = {
        (name, 0)
        for name, required in requirements.items()
        if required.meanings[:1] == ["sequence"] and "batch" not in required.meanings and sizes.is_dynamic((name, 0))
    }
    shared = {dim for axis, dim in sizes.links.items() if axis not in leading}
    return {axis[0] for axis in leading if sizes.links.get(axis) not in shared}


def _has_dynamic_batch(required: InputRequirements) -> bool:
    return required.meanings[:1] == ["batch"] and not isinstance(required.shape[0], int)


def _downstream(graph: Graph, names: Iterable[str]) -> set[str]:
    found = set(names)
    for node in graph.nodes:
        if node.op != "Shape" and not found.isdisjoint(node.inputs):
            found.update(node.outputs)
    return found


def _upstream(graph: Graph, names: Iterable[str]) -> set[str]:
    found = set(names)
    for node in reversed(graph.nodes):
        if node.op != "Shape" and not found.isdisjoint(node.outputs):
            found.update(node.inputs)
    return found
