"""Collects what the model and the user require of each input, before any size is guessed."""

from dataclasses import dataclass

import onnx

from rooflight.errors import RooflightError, suggest
from rooflight.models.inputs import containers
from rooflight.models.inputs.axes import AxisMeaning, declared_shape, infer_axis_meanings
from rooflight.models.inputs.batches import with_shared_batches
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
    if unknown := [name for name in spec.shapes if name not in flow.graph.input_names]:
        raise RooflightError(
            "no-such-input",
            "The model has no input '{input}'. {suggestion}",
            input=unknown[0],
            suggestion=suggest(unknown[0], names),
        )
    types = {info.name: info.type for info in graph.input}
    unwrapped = {name: containers.unwrap_type(name, types[name]) for name in names}
    files = read_inputs(split_samples(spec.inputs)[1][0], flow.graph)  # the typical sample
    roles = infer_roles(flow)
    given_shapes = {name: given.shape for name, given in files.items()} | spec.shapes
    shapes = {name: declared_shape(flow, name, given_shapes.get(name)) for name in names}
    meanings = {name: infer_axis_meanings(flow, name, shapes[name], roles[name]) for name in names}
    meanings = with_shared_batches(shapes, meanings)
    return {
        name: InputRequirements(
            types[name], *unwrapped[name], roles[name], shapes[name], meanings[name], files.get(name)
        )
        for name in names
    }
