"""Reads what exporters record of the module and the code that each node came from."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import onnx
from msgspec.structs import replace

from rooflight.models.stack_traces import parse_stack_trace, without_folders
from rooflight.records.graph import ROOT_MODULE, Node, Stack, Value
from rooflight.records.ops import PRODUCT_OPS

_SCOPES_KEY = "pkg.torch.onnx.name_scopes"
_CLASSES_KEY = "pkg.torch.onnx.class_hierarchy"
_STACK_KEY = "pkg.torch.onnx.stack_trace"
_NO_SCOPE = "_empty_nn_module_stack_from_metadata_hook"  # PyTorch's placeholder, on the nodes that read input sizes
_QUOTED = re.compile(r"'([^']*)'|\"([^\"]*)\"")
_DOT_BEFORE_NAME = re.compile(r"\.(?!\d+(?:\.|$))")
_PARAMETER = re.compile(r"([\w.]+)\.(?:weight|bias|gamma|beta)(?:_\w+)?")


class NodeOrigin(NamedTuple):
    module: str
    module_class: str
    stack_index: int | None


class Origins:
    """Reads the nodes of one model, and parses each distinct stack trace once."""

    def __init__(self) -> None:
        self._index_by_text: dict[str, int | None] = {"": None}
        self._index_by_stack: dict[Stack, int] = {}

    def read(self, node: onnx.NodeProto) -> NodeOrigin:
        metadata = {entry.key: entry.value for entry in node.metadata_props}
        stack_index = self._stack_index(_text(metadata.get(_STACK_KEY) or node.doc_string))
        if _SCOPES_KEY not in metadata:
            return NodeOrigin(_text(node.name).rpartition("/")[0], "", stack_index)
        module_class = _innermost(_text(metadata.get(_CLASSES_KEY, ""))).rpartition(".")[2]
        return NodeOrigin(_module_path(_innermost(_text(metadata[_SCOPES_KEY]))), module_class, stack_index)

    def stacks(self) -> tuple[Stack, ...]:
        """Returns the stacks that the nodes read so far refer to."""
        return without_folders(list(self._index_by_stack))

    def _stack_index(self, text: str) -> int | None:
        if text not in self._index_by_text:
            stack = parse_stack_trace(text)
            index = self._index_by_stack.setdefault(stack, len(self._index_by_stack)) if stack else None
            self._index_by_text[text] = index
        return self._index_by_text[text]


def with_modules_from_weights(nodes: Sequence[Node], values: dict[str, Value]) -> list[Node]:
    """Gives a node that has no module the one that its weights are named after, as in `layer1.0.conv1.weight`."""
    modules: dict[str, str] = {}  # by the node's name
    bias_modules: dict[str, str] = {}  # by the value that the bias is added to
    for node in nodes:
        if node.module and not _has_folded_batch_norm(node):
            continue
        weights = (name for name in node.inputs if name in values and values[name].constant)
        if parameter := next(filter(None, (_PARAMETER.fullmatch(_text(name)) for name in weights)), None):
            modules[node.name] = _module_path(parameter[1])
            if node.op == "Add":
                bias_modules.update(dict.fromkeys(node.inputs, modules[node.name]))
    for node in nodes:
        # Exporters transpose a linear layer's weight, which loses its name. The bias keeps its own.
        if node.op == "MatMul" and not node.module and node.outputs and node.outputs[0] in bias_modules:
            modules.setdefault(node.name, bias_modules[node.outputs[0]])
    return [
        replace(node, module=modules[node.name], module_class="") if node.name in modules else node for node in nodes
    ]


def _has_folded_batch_norm(node: Node) -> bool:
    """PyTorch folds a batch norm into the layer before it, and gives the result the batch norm's metadata."""
    return node.op in PRODUCT_OPS and node.module_class.startswith("BatchNorm")


def _module_path(dotted: str) -> str:
    """Turns `model.layers.3.mlp` into `/model/layers.3/mlp`, which is how node names spell it."""
    return ROOT_MODULE + _DOT_BEFORE_NAME.sub("/", dotted)


def _innermost(listed: str) -> str:
    """Returns the innermost module's item from the `repr` of a list, whose last item stands for the op."""
    items = _QUOTED.findall(listed)
    item = "".join(items[-2]) if len(items) > 1 else ""
    return "" if item == _NO_SCOPE else item


def _text(value: str | bytes) -> str:
    """Protobuf gives a string that is not UTF-8 as bytes."""
    return value.decode(errors="replace") if isinstance(value, bytes) else value
