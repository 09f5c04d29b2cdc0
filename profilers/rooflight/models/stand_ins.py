"""Rebuilds a recorded kernel as a small model. Its values are synthetic, so the user's model is not loaded."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import ml_dtypes  # noqa: F401  # registers bfloat16 and float8 with NumPy
import numpy as np
import onnx
from onnx import helper, numpy_helper

from rooflight.models.subgraphs import Subgraph
from rooflight.records import elements
from rooflight.records.graph import Graph, Node
from rooflight.records.kernel import Kernel, Tensor

_MAX_WEIGHT_BYTES = 32 << 20  # writing and loading more would use up the experiments' time
_DATA_TYPES = ("bool", "int8", "uint8")  # with floats, the types whose values seldom change an op's work
# The separate ops that a model's own fused op stands for. Each step is an op, and the positions of the fused op's
# inputs that it takes after the result of the step before.
_PARTS = {
    "SkipLayerNormalization": (("Add", (1,)), ("Add", (4,)), ("LayerNormalization", (2, 3))),
    "SkipSimplifiedLayerNormalization": (("Add", (1,)), ("Add", (3,)), ("SimplifiedLayerNormalization", (2,))),
}


def kernel_alone(kernel: Kernel, graph: Graph) -> Subgraph | None:
    """Returns the executed op itself, or None if its work depends on values that were not recorded."""
    inputs = _with_shape_operands(kernel)
    tensors = {f"in{position}": tensor for position, tensor in enumerate(inputs) if tensor}
    # An op that reads one tensor twice, as Mul(x, x) does, must do so here too.
    first_names = {tensor.name or name: name for name, tensor in reversed(tensors.items())}
    names = tuple(
        first_names[tensor.name or f"in{position}"] if tensor else "" for position, tensor in enumerate(inputs)
    )
    outputs = tuple(f"out{position}" if tensor else "" for position, tensor in enumerate(kernel.outputs))
    node = Node(kernel.name, kernel.op, names, outputs, kernel.domain, kernel.attributes)
    return _build([node], tensors, graph) if kernel.operands_complete else None


def source_nodes_alone(kernel: Kernel, graph: Graph) -> Subgraph | None:
    """Returns the model's nodes that the kernel comes from, on operands of the kernel's shapes."""
    nodes = [graph.by_name[name] for name in kernel.source_nodes if name in graph.by_name]
    made = {name for node in nodes for name in node.outputs}
    read = [name for name in dict.fromkeys(name for node in nodes for name in node.inputs) if name and name not in made]
    tensors = {tensor.name: tensor for tensor in kernel.inputs if tensor and tensor.name in read}
    for name in read:
        if (value := graph.value(name)).constant and value.shape is not None:
            shape = tuple(size for size in value.shape if isinstance(size, int))
            tensors[name] = Tensor(name, value.dtype, shape, True, value.data)
    # A runtime that renames its tensors still keeps their order.
    unknown = [name for name in read if name not in tensors]
    renamed = list({t.name: t for t in kernel.inputs if t and not t.constant and t.name not in tensors}.values())
    if not nodes or len(unknown) != len(renamed):
        return None
    return _build(nodes, tensors | dict(zip(unknown, renamed, strict=True)), graph)


def unfused_alone(kernel: Kernel, graph: Graph) -> Subgraph | None:
    """Returns the separate ops that a fused kernel stands for, where they are known."""
    if kernel.op not in _PARTS:
        return source_nodes_alone(kernel, graph) if len(kernel.source_nodes) > 1 else None
    tensors = {f"in{position}": tensor for position, tensor in enumerate(kernel.inputs) if tensor}
    nodes: list[Node] = []
    for op, positions in _PARTS[kernel.op]:
        if operands := [f"in{position}" for position in positions if f"in{position}" in tensors]:
            previous = nodes[-1].outputs[0] if nodes else "in0"
            nodes.append(Node(f"part{len(nodes)}", op, (previous, *operands), (f"out{len(nodes)}",)))
    return _build(nodes, tensors, graph)


def _with_shape_operands(kernel: Kernel) -> Sequence[Tensor | None]:
    """Works out from the result's shape the operands that a model computes at run time: bounds, and target shapes."""
    data, result = (kernel.inputs or [None])[0], (kernel.outputs or [None])[0]
    if not data or not result or not result.shape or all(not tensor or tensor.data for tensor in kernel.inputs[1:]):
        return kernel.inputs

    def integers(values: Sequence[int]) -> Tensor:
        return Tensor("", "int64", (len(values),), True, tuple(values))

    if kernel.op == "Expand":
        return data, integers(result.shape)
    steps = kernel.inputs[4] if len(kernel.inputs) > 4 else None
    if kernel.op == "Slice" and (not steps or set(steps.data or ()) == {1}):
        return data, integers([0] * len(result.shape)), integers(result.shape)
    return kernel.inputs


def _build(nodes: Sequence[Node], tensors: Mapping[str, Tensor], graph: Graph) -> Subgraph | None:
    read = {name for node in nodes for name in node.inputs}
    tensors = {name: tensor for name, tensor in tensors.items() if name in read}
    weight_bytes = sum(tensor.nbytes or 0 for tensor in tensors.values() if tensor.constant)
    if weight_bytes > _MAX_WEIGHT_BYTES or not all(map(_is_fully_recorded, nodes)):
        return None
    takes_any_positions = all(node.op == "RotaryEmbedding" for node in nodes)
    if not all(_can_synthesize(tensor) or (takes_any_positions and tensor.nbytes) for tensor in tensors.values()):
        return None
    inputs, weights = [], []
    for name, tensor in tensors.items():
        assert tensor.dtype and tensor.shape is not None
        if tensor.data is not None:
            weights.append(numpy_helper.from_array(np.array(tensor.data, tensor.dtype).reshape(tensor.shape), name))
        elif tensor.constant:
            weights.append(numpy_helper.from_array(np.ones(tensor.shape, tensor.dtype), name))
        else:
            inputs.append(helper.make_tensor_value_info(name, elements.ELEMENTS[tensor.dtype].onnx, tensor.shape))
    protos = [
        helper.make_node(node.op, node.inputs, node.outputs, domain=node.domain, **node.attributes) for node in nodes
    ]
    outputs = [onnx.ValueInfoProto(name=name) for node in nodes for name in node.outputs if name and name not in read]
    versions = {node.domain: 1 for node in nodes} | graph.opsets
    opsets = [helper.make_opsetid(domain, version) for domain, version in versions.items()]
    model = helper.make_model(
        helper.make_graph(protos, "op", inputs, outputs, weights), opset_imports=opsets, ir_version=10
    )
    return Subgraph(model, Path(), {}) if inputs else None


def _can_synthesize(tensor: Tensor) -> bool:
    is_data = elements.is_float(tensor.dtype) or tensor.dtype in _DATA_TYPES
    return tensor.nbytes is not None and (is_data or tensor.data is not None)


def _is_fully_recorded(node: Node) -> bool:
    """Tells whether the record is enough to rebuild the node. Subgraphs, and long or empty attributes, are not."""
    return not node.bodies and all(
        "." not in name and value not in (None, []) for name, value in node.attributes.items()
    )
