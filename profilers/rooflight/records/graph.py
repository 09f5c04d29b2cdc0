"""A model's structure: nodes, attributes, shapes and types. No weights and no protobuf objects."""

from functools import cached_property
from typing import Any, Literal

import msgspec

from rooflight.records.base import Record

Dim = int | str | None  # a size, a name, or unknown
Attributes = dict[str, Any]  # numbers, strings and lists of them; inf and nan are strings

ROOT_MODULE = "/"  # the module that was exported, which has no name of its own


class Value(Record, frozen=True):
    """What is known of a named value. For a sequence, map or optional, `dtype` and `shape` describe its items."""

    dtype: str | None = None  # a name from rooflight.elements
    shape: tuple[Dim, ...] | None = None
    kind: Literal["tensor", "sequence", "map", "optional"] = "tensor"
    constant: bool = False  # an initializer, or the output of a Constant node
    data: tuple[int | float, ...] | None = None  # flat; only for a small, finite constant


class Body(Record, frozen=True):
    """The boundary of a subgraph. Its nodes are in `Graph.nodes`."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


class Frame(Record, frozen=True):
    """One line of the code that a model was exported from."""

    file: str  # its name, without the exporting machine's folders; no two files of a graph share one
    line: int
    function: str = ""
    code: str = ""  # "" where the exporter did not record it
    package: str = ""  # the installed package that the file belongs to, or "" for the user's own code

    @property
    def location(self) -> str:
        return f"{self.file}:{self.line}"


Stack = tuple[Frame, ...]  # the outermost call first


class Node(Record, frozen=True):
    name: str
    op: str
    inputs: tuple[str, ...]  # "" holds the place of an omitted one
    outputs: tuple[str, ...]
    domain: str = ""
    attributes: Attributes = msgspec.field(default_factory=dict)
    bodies: dict[str, Body] = msgspec.field(default_factory=dict)  # by attribute, for If, Loop and Scan
    parent: str | None = None  # the node in whose body this one lies
    module: str = ""  # "/model/layers.3/mlp", ROOT_MODULE, or "" if unknown
    module_class: str = ""  # "LlamaMLP"
    stack_index: int | None = None  # in `Graph.stacks`; see `Graph.stack`


class Graph(Record, frozen=True, dict=True):
    """Flat and topologically sorted: a body's nodes come just before the node that owns them.

    In a run's graph, functions are inlined and every node and value has a unique name.
    Constant nodes are not listed; they are constant values.
    """

    nodes: tuple[Node, ...] = ()
    inputs: tuple[str, ...] = ()  # without those that an initializer fills
    outputs: tuple[str, ...] = ()
    values: dict[str, Value] = msgspec.field(default_factory=dict)
    opsets: dict[str, int] = msgspec.field(default_factory=dict)
    listed_weights: tuple[str, ...] = ()  # initializers that are inputs too, so that a caller may replace them
    stacks: tuple[Stack, ...] = ()  # each one once, since thousands of nodes share a few dozen

    def value(self, name: str) -> Value:
        return self.values.get(name) or Value()

    def stack(self, node: Node) -> Stack:
        """Returns the calls that made a node, or none if the exporter did not record them."""
        known = node.stack_index is not None and 0 <= node.stack_index < len(self.stacks)
        return self.stacks[node.stack_index or 0] if known else ()

    @cached_property
    def input_names(self) -> frozenset[str]:
        return frozenset(self.inputs)

    @cached_property
    def output_names(self) -> frozenset[str]:
        return frozenset(self.outputs)

    @cached_property
    def by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def producers(self) -> dict[str, Node]:
        return {output: node for node in self.nodes for output in node.outputs if output}

    @cached_property
    def consumers(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = {}
        for node in self.nodes:
            for name in dict.fromkeys(filter(None, node.inputs)):
                found.setdefault(name, []).append(node)
        return found
