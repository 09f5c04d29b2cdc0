"""All that is known of each input before any size is guessed."""

from dataclasses import dataclass

import onnx

from rooflight.errors import RooflightError, suggest
from rooflight.models.inputs import containers
from rooflight.models.inputs.axes import Meaning, declared_shape, meanings
from rooflight.models.inputs.files import Given, read_inputs
from rooflight.models.inputs.flow import Flow
from rooflight.models.inputs.roles import Role, roles_of
from rooflight.records.graph import Dim
from rooflight.records.spec import RunSpec


@dataclass(frozen=True)
class Need:
    type: onnx.TypeProto
    dtype: str
    containers: tuple[str, ...]  # around its tensors, outermost first
    role: Role
    shape: tuple[Dim, ...]
    meanings: list[Meaning]  # one for each axis
    given: Given | None


def needs_of(graph: onnx.GraphProto, flow: Flow, spec: RunSpec) -> dict[str, Need]:
    names = flow.graph.inputs
    if unknown := [name for name in spec.shapes if name not in names]:
        raise RooflightError(f"The model has no input '{unknown[0]}'. {suggest(unknown[0], names)}")
    types = {info.name: info.type for info in graph.input}
    leaves = {name: containers.leaf(name, types[name]) for name in names}
    files = read_inputs(spec.inputs, flow.graph)
    needs = {}
    for name, role in roles_of(flow).items():
        given = files.get(name)
        shape = declared_shape(flow, name, spec.shapes.get(name, given.shape if given else None))
        needs[name] = Need(types[name], *leaves[name], role, shape, meanings(flow, name, shape, role), given)
    return needs
