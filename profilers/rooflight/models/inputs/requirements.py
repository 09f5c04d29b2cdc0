"""Collects what the model and the user require of each input, before any size is guessed."""

from dataclasses import dataclass

import onnx

from rooflight.errors import RooflightError, suggest
from rooflight.models.inputs import containers
from rooflight.models.inputs.axes import AxisMeaning, declared_shape, infer_axis_meanings
from rooflight.models.inputs.dataflow import DataFlow
from rooflight.models.inputs.files import GivenInput, read_inputs
from rooflight.models.inputs.folders import split_samples
from rooflight.models.inputs.roles import Role, infer_roles
from rooflight.records.graph import Dim
from rooflight.records.spec import RunSpec


@dataclass(frozen=True)
class InputRequirements:
    type: onnx.TypeProto
    dtype: str
    containers: tuple[str, ...]  # around its tensors, outermost first
    role: Role
    shape: tuple[Dim, ...]
    meanings: list[AxisMeaning]  # one for each axis
    given: GivenInput | None


def find_requirements(graph: onnx.GraphProto, flow: DataFlow, spec: RunSpec) -> dict[str, InputRequirements]:
    names = flow.graph.inputs
    if unknown := [name for name in spec.shapes if name not in names]:
        raise RooflightError(
            "no-such-input",
            "The model has no input '{input}'. {suggestion}",
            input=unknown[0],
            suggestion=suggest(unknown[0], names),
        )
    types = {info.name: info.type for info in graph.input}
    unwrapped = {name: containers.unwrap_type(name, types[name]) for name in names}
    files = read_inputs(split_samples(spec.inputs)[1][0], flow.graph)  # the typical sample
    requirements = {}
    for name, role in infer_roles(flow).items():
        given = files.get(name)
        shape = declared_shape(flow, name, spec.shapes.get(name, given.shape if given else None))
        requirements[name] = InputRequirements(
            types[name], *unwrapped[name], role, shape, infer_axis_meanings(flow, name, shape, role), given
        )
    return requirements
