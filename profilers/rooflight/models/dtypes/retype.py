"""Moves a graph's arithmetic to another float type.

Each op's signature says which inputs can change type. A Cast goes wherever a value is needed in another type, and
constants are converted instead. ONNX Runtime's converter makes only fp16 from fp32, and needs every weight in memory.
"""

from collections import ChainMap
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir

from rooflight.models.dtypes import editing
from rooflight.models.dtypes.progress import Progress, no_progress, with_progress
from rooflight.models.dtypes.rounding import COMPUTE_FLOATS, max_finite, overflows, saturating_cast
from rooflight.models.dtypes.signatures import ElementTypes, Signature, element_types, signature
from rooflight.records.elements import ELEMENTS

_Casts = ChainMap[tuple[ir.Value, str], ir.Value]  # The output of each Cast in scope, by its input and its type.


@dataclass
class RetypeResult:
    converted: set[ir.Node] = field(default_factory=set)
    clamped: set[ir.Value] = field(default_factory=set)  # These constants were too large for the new type.
    input_types: dict[str, str] = field(default_factory=dict)  # It holds the model inputs whose type changed.


def retype(
    model: ir.Model,
    dtype: str,
    *,
    types: ElementTypes | None = None,
    keep: Collection[ir.Node] = (),
    retyped_io: Collection[str] = (),
    progress: Progress = no_progress,
) -> RetypeResult:
    """Makes every float op compute in `dtype`, if its signature allows that.

    Args:
        model: The model to change.
        dtype: An element type, such as "float16".
        types: The result of `element_types`, if the caller has it already.
        keep: The nodes that must keep their types.
        retyped_io: Names of the model's inputs and outputs that change type too. All others keep theirs.
        progress: Called with the fraction of the nodes that is done.
    """
    retyper = _Retyper(model, dtype, element_types(model) if types is None else types, keep)
    retyper.convert_io(model.graph, retyped_io)
    retyper.convert_graph(model.graph, ChainMap(), progress)
    editing.remove_unused_constants(model)
    return retyper.result


class _Retyper:
    def __init__(self, model: ir.Model, dtype: str, types: ElementTypes, keep: Collection[ir.Node]) -> None:
        self.result = RetypeResult()
        self._builder, self._opsets = editing.Builder(model), model.opset_imports
        self._dtype, self._keep = dtype, keep
        self._other_floats = COMPUTE_FLOATS - {dtype}
        self._old_types, self._new_types = types, dict(types)
        self._output_types = {value: types.get(value) for graph in model.graphs() for value in graph.outputs}
        self._constants: dict[tuple[ir.Value, str], ir.Value] = {}

    def convert_io(self, graph: ir.Graph, names: Collection[str]) -> None:
        for value in (*graph.inputs, *graph.outputs):
            if value.name and value.name in names and self._old_types.get(value) in self._other_floats:
                _declare(value, self._dtype)
                if value.is_graph_output():
                    self._output_types[value] = self._dtype
                if value.is_graph_input():
                    self._new_types[value] = self.result.input_types[value.name] = self._dtype

    def convert_graph(self, graph: ir.Graph, casts: _Casts, progress: Progress = no_progress) -> None:
        for node in with_progress(list(graph), progress):
            input_types, output_types = self._choose_types(node)
            inputs = zip(node.inputs, input_types, strict=True)
            editing.set_inputs(node, [self._input_as(node, value, dtype, casts) for value, dtype in inputs])
            for subgraph in editing.subgraphs(node):
                self.convert_graph(subgraph, casts.new_child())
            for value, dtype in zip(node.outputs, output_types, strict=True):
                if dtype:
                    self._set_output_type(node, value, dtype, casts)

    def _set_output_type(self, node: ir.Node, value: ir.Value, dtype: str, casts: _Casts) -> None:
        """Records the type, and casts back if the value is a graph output that must keep another type."""
        self._new_types[value] = dtype
        required = self._output_types.get(value)
        if required and required != dtype:
            casts[value, required] = self._builder.take_name(value, dtype)
            node.append(self._builder.node("Cast", [value], casts[value, required], to=ELEMENTS[required].onnx))
        else:
            _declare(value, dtype)

    def _choose_types(self, node: ir.Node) -> tuple[list[str | None], list[str | None]]:
        """Returns the types that the node's inputs and its outputs are to have."""
        inputs = [self._old_types.get(value) for value in node.inputs]
        outputs = [self._old_types.get(value) for value in node.outputs]
        parameters = signature(node, self._opsets)
        if node.op_type in ("Shape", "Size", "Cast"):  # They accept any type, so their input needs no Cast.
            inputs = [self._new_types.get(node.inputs[0])]
        if parameters is None or node in self._keep or node.op_type in ("Shape", "Size"):
            return inputs, outputs
        if node.op_type == "Cast":
            if outputs[0] in self._other_floats and self._dtype in parameters.outputs[0].allowed:
                node.attributes["to"] = ir.AttrInt64("to", ELEMENTS[self._dtype].onnx)
                return inputs, [self._dtype]
        elif variables := self._convertible_variables(node, parameters):
            self.result.converted.add(node)
            for types, formals in ((inputs, parameters.inputs), (outputs, parameters.outputs)):
                for index, parameter in enumerate(formals):
                    if parameter.type_variable in variables:
                        types[index] = self._dtype
        return inputs, outputs

    def _convertible_variables(self, node: ir.Node, parameters: Signature) -> set[str]:
        """Returns the type variables of the node's signature that can take the new type."""
        if _has_fixed_types(node):
            return set()
        bound, convertible, unknown = set(), set(), set()
        for value, parameter in zip(node.inputs, parameters.inputs, strict=True):
            if value is None:
                continue
            bound.add(parameter.type_variable)
            if value not in self._old_types:
                unknown.add(parameter.type_variable)
            elif self._old_types[value] in self._other_floats and self._dtype in parameter.allowed:
                convertible.add(parameter.type_variable)
        # A float output with a variable of its own may still follow an input's type, as RandomNormalLike's does.
        for output, parameter in zip(node.outputs, parameters.outputs, strict=True):
            if parameter.type_variable not in bound and self._old_types.get(output) in COMPUTE_FLOATS:
                return set()
        return convertible - unknown

    def _input_as(self, node: ir.Node, value: ir.Value | None, dtype: str | None, casts: _Casts) -> ir.Value | None:
        """Returns what `node` must read to get `value` in `dtype`."""
        if value is None or dtype is None:
            return value
        if editing.is_constant(value) and dtype in COMPUTE_FLOATS:
            if (value, dtype) not in self._constants:
                self._constants[value, dtype] = self._constant_as(value, dtype)
            return self._constants[value, dtype]
        if dtype == self._new_types.get(value):
            return value
        if (value, dtype) not in casts:
            casts[value, dtype] = self._builder.value(value, dtype)
            node.prepend(self._builder.node("Cast", [value], casts[value, dtype], to=ELEMENTS[dtype].onnx))
        return casts[value, dtype]

    def _constant_as(self, constant: ir.Value, dtype: str) -> ir.Value:
        keeps_type = dtype == self._old_types[constant]
        if keeps_type and max_finite(dtype) <= max_finite(self._dtype):
            return constant
        array = editing.read(constant)
        too_large = overflows(array, self._dtype)
        if keeps_type:
            # A mask that is built in the old type is cast to the new one later, and must not become -Inf there.
            too_large = too_large & (array < 0)
            if not too_large.any():
                return constant
            array = np.where(too_large, np.array(-max_finite(self._dtype), dtype), array)
        else:
            array = saturating_cast(array, dtype)
        if too_large.any():
            self.result.clamped.add(constant)
        return self._builder.constant(constant, dtype, array)


def _declare(value: ir.Value, dtype: str) -> None:
    """Corrects the type that the graph declares for the value, if it declares one."""
    if isinstance(value.type, ir.TensorType):
        value.type = ir.TensorType(ir.DataType(ELEMENTS[dtype].onnx), denotation=value.type.denotation)


def _has_fixed_types(node: ir.Node) -> bool:
    """Says whether the node's types are tied to a container, a subgraph, an attribute or a bit width."""
    uses_container = ("Sequence" in node.op_type and node.op_type != "ReverseSequence") or "Optional" in node.op_type
    return uses_container or bool(editing.subgraphs(node)) or node.domain == "ai.onnx.ml" or node.op_type == "BitCast"
