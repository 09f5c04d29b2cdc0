"""Holds small models that are run alone, with their inputs. `extraction` takes them out of a larger model.

A plain profile builds one-node models here, so onnx-ir, which is slow to import, is imported only for an edit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from rooflight.execution.worker.subgraph import SavedSubgraph
from rooflight.execution.worker.values import Value, element_name, save_values
from rooflight.models import weights
from rooflight.models.describe import SMALL_SIZE
from rooflight.records import elements

if TYPE_CHECKING:
    from onnx_ir.passes import PassBase

MIN_IR_VERSION = 4  # Before that, weights had to be listed as inputs too.


@dataclass(frozen=True)
class Subgraph:
    """A small model, with the values to run it on."""

    proto: onnx.ModelProto
    folder: Path  # the folder that its weights refer into
    feeds: dict[str, Value]  # the worker fills any other input itself
    on_host: tuple[str, ...] = ()  # the outputs that belong in the host's memory

    def save(self, folder: Path, name: str) -> SavedSubgraph:
        """Writes the model and its feeds for a worker, and returns where they are."""
        model, feeds = folder / f"{name}.onnx", folder / f"{name}.npz"
        weights.save_model(self.proto, self.folder, model, single_file=False)
        inputs = {info.name: info.doc_string or info.name for info in self.proto.graph.input}
        save_values(feeds, self.feeds)
        types = {info.name: info.type.tensor_type for info in self.proto.graph.input if info.name in inputs.values()}
        filled = {
            name: (elements.from_onnx(each.elem_type) or "", [dim.dim_value for dim in each.shape.dim])
            for name, each in types.items()
            if name not in self.feeds
        }
        return SavedSubgraph(model, feeds, inputs, filled, self.on_host)

    def transformed(self, transformation: "PassBase") -> "Subgraph":
        """Returns a copy to which the pass has been applied."""
        from rooflight.models.ir import apply_passes

        return replace(self, proto=apply_passes(self.proto, self.folder, transformation))


def with_constant_shape_inputs(subgraph: Subgraph) -> Subgraph:
    """Makes constants of shapes, axes and bounds, as a compiler that knows the model's input shapes does."""
    from rooflight.models.passes.inputs_to_constants import InputsToConstantsPass

    constants = {
        name: value
        for name, value in subgraph.feeds.items()
        if isinstance(value, np.ndarray) and value.dtype.kind == "i" and value.size <= SMALL_SIZE
    }
    feeds = {name: value for name, value in subgraph.feeds.items() if name not in constants}
    if not constants or not feeds:  # With no input left, the runtime would fold the whole graph as it loads it.
        return subgraph
    return replace(subgraph.transformed(InputsToConstantsPass(constants)), feeds=feeds)


def with_shape_output(subgraph: Subgraph) -> Subgraph:
    """Returns a subgraph that gives only the shape of its first output, which is in the host's memory."""
    from rooflight.models.passes.output_shape_only import OutputShapeOnlyPass

    result = subgraph.transformed(OutputShapeOnlyPass())
    return replace(result, on_host=(result.proto.graph.output[0].name,))


def repeated(subgraph: Subgraph, times: int, own_inputs: bool, own_weights: bool = False) -> Subgraph:
    """Returns one graph with this many copies, which share the cost of a call.

    A compiler merges copies that read the same inputs. With `own_inputs` each has its own names for them, and an
    input's doc string names the feed that it takes. With `own_weights` a runtime loads the weights once for each.
    """
    from rooflight.models.passes.repeat_graph import RepeatGraphPass

    result = subgraph.transformed(RepeatGraphPass(times, own_inputs, own_weights))
    outputs = result.proto.graph.output
    on_host = tuple(info.name for info in outputs if (info.doc_string or info.name) in subgraph.on_host)
    return replace(result, on_host=on_host)


def node_alone(
    model: onnx.ModelProto,
    source: onnx.NodeProto,
    inputs: Sequence[str],
    outputs: Sequence[str],
    feeds: Mapping[str, NDArray[Any]],
    attributes: Mapping[str, int],
) -> Subgraph:
    """Returns one of the model's nodes with other operands, all of them fed, and with `attributes` changed.

    The node must have no large tensor or subgraph among its attributes.
    """
    node = helper.make_node(source.op_type, inputs, outputs, source.name, domain=source.domain)
    node.attribute.extend(attribute for attribute in source.attribute if attribute.name not in attributes)
    node.attribute.extend(helper.make_attribute(name, value) for name, value in attributes.items())
    graph = helper.make_graph(
        [node],
        source.op_type,
        [_tensor_info(name, element_name(value), value.shape) for name, value in feeds.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs if name],
    )
    proto = helper.make_model(graph, opset_imports=model.opset_import, ir_version=max(model.ir_version, MIN_IR_VERSION))
    return Subgraph(proto, Path(), dict(feeds))


def unary_op(op: str, dtype: str, shape: Sequence[int], on_host: bool = False) -> Subgraph:
    """Returns the model y = op(x), for an op whose time does not depend on the values of x."""
    x, y = (_tensor_info(name, dtype, shape) for name in "xy")
    graph = helper.make_graph([helper.make_node(op, ["x"], ["y"], op)], op, [x], [y])
    proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    return Subgraph(proto, Path(), {}, ("y",) if on_host else ())


def trivial() -> Subgraph:
    """Returns a model that does almost no work, so that its time is the overhead of the timing method."""
    return unary_op("Relu", "float32", [4])


def _tensor_info(name: str, dtype: str, shape: Sequence[int]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, elements.ELEMENTS[dtype].onnx, shape)
