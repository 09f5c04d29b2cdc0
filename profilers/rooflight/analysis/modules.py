"""Finds the module of the user's model that each kernel belongs to, and the calls that made it."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from rooflight.analysis.costs.context import Context
from rooflight.records.graph import ROOT_MODULE, Node, Stack
from rooflight.records.kernel import Kernel
from rooflight.records.ops import FOLDABLE_OPS, PRODUCT_OPS

NO_MODULE = "(no module)"
TOP_LEVEL = "(top level)"
# layers.3, /3/ and TensorFlow's layer_3 are repeats. conv_1 and conv_2 are different things.
_INDEX = re.compile(r"(?:(?<=[./])|(?<=layer_)|(?<=block_))\d+(?=[./]|$)")


@dataclass(frozen=True)
class Origin:
    """Where in the user's model a kernel comes from."""

    module: str = ""
    module_class: str = ""
    stack: Stack = ()
    node: str = ""  # the source node that does most of its work

    @property
    def is_known(self) -> bool:
        return bool(self.module or self.stack)


def origins_of(kernels: Sequence[Kernel], context: Context) -> list[Origin]:
    """A kernel that the runtime made up goes with the kernel that it feeds, or else with the one that feeds it."""
    origins = [_origin(kernel, context) for kernel in kernels]
    for backwards in (True, False):
        by_tensor: dict[str, Origin] = {}
        for index, kernel in sorted(enumerate(kernels), key=lambda item: item[0], reverse=backwards):
            towards, away = (kernel.outputs, kernel.inputs) if backwards else (kernel.inputs, kernel.outputs)
            if not origins[index].is_known and _is_made_up(kernel, context):
                neighbours = (by_tensor[tensor.name] for tensor in towards if tensor and tensor.name in by_tensor)
                origins[index] = replace(next(neighbours, origins[index]), node=origins[index].node)
            if origins[index].is_known:
                by_tensor.update((tensor.name, origins[index]) for tensor in away if tensor and tensor.name)
    return origins


def module_of(node: Node) -> str:
    """Runs stored before nodes had a module still have the path that exporters put in a node's name."""
    return node.module or _path(node.name)


@functools.lru_cache(maxsize=4096)
def folded(module: str) -> str:
    """/model/layers.3/mlp is /model/layers.*/mlp."""
    return _INDEX.sub("*", module)


def module_parts(module: str) -> tuple[str, ...]:
    return tuple(filter(None, module.split("/")))


def rolled_up(module: str, depth: int | None) -> str:
    """Returns the module's ancestor at a depth, or the module itself if it lies no deeper."""
    if depth is None:
        return module
    slashes = depth + 1 if module.startswith("/") else depth
    return "/".join(module.split("/")[:slashes])


def shared_parts(paths: Iterable[Sequence[str]]) -> list[str]:
    """Returns the parts that all the paths begin with."""
    shared = []
    for parts in zip(*paths, strict=False):
        if len(set(parts)) > 1:
            break
        shared.append(parts[0])
    return shared


def _is_made_up(kernel: Kernel, context: Context) -> bool:
    """Tells whether no node of the model stands for the kernel, as with a cast or a step of a node that was split."""
    if kernel.added:
        return True
    return bool(context.graph.nodes) and not kernel.source_nodes and kernel.timing != "partition"


def _origin(kernel: Kernel, context: Context) -> Origin:
    nodes = context.sources(kernel)
    if kernel.timing == "partition":
        return _shared_origin(nodes, context)
    if not nodes:  # A trace that was imported without its model has only names.
        return Origin("" if kernel.added and not kernel.source_nodes else _path((*kernel.source_nodes, kernel.name)[0]))
    node = nodes[0] if len(nodes) == 1 else _main_node(kernel, nodes)
    return Origin(module_of(node), node.module_class, context.graph.stack(node), node.name)


def _main_node(kernel: Kernel, nodes: Sequence[Node]) -> Node:
    """Of the nodes that do a fused kernel's work, returns one from the module, then the line, that has the most."""
    working = (
        [node for node in nodes if node.op in PRODUCT_OPS]
        or [node for node in nodes if kernel.op.endswith(node.op)]  # as SkipLayerNormalization and BiasGelu do
        or [node for node in nodes if node.op not in FOLDABLE_OPS]
        or nodes
    )
    per_module = Counter(filter(None, map(module_of, working)))
    per_stack: Counter[int | None] = Counter(node.stack_index for node in working if node.stack_index is not None)
    return max(working, key=lambda node: (per_module[module_of(node)], per_stack[node.stack_index]))


def _shared_origin(nodes: Sequence[Node], context: Context) -> Origin:
    """A partition gets the module that holds all its nodes, and a stack only if they all have the same."""
    module = "/".join(shared_parts(module_of(node).split("/") for node in nodes))
    if not module and nodes and all(node.module_class for node in nodes):
        module = ROOT_MODULE
    module_class = next((node.module_class for node in nodes if node.module == module), "")
    one_stack = len({node.stack_index for node in nodes}) == 1
    return Origin(module, module_class, context.graph.stack(nodes[0]) if one_stack else ())


def _path(name: str) -> str:
    return name.rpartition("/")[0]
