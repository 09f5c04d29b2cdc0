"""One occurrence of a pattern in a graph."""

from dataclasses import dataclass
from typing import Literal

from rooflight.records.graph import Node

Kind = Literal["rotary_embedding", "rms_norm", "layer_norm", "attention", "kv_cache_copy", "shape_arithmetic"]
Form = Literal["fused", "decomposed", "inside_attention"]


@dataclass(frozen=True)
class Match:
    kind: Kind
    form: Form  # as written in the model, even if the runtime then fused it
    nodes: tuple[str, ...]  # in one match only, except that inside_attention names a node that is also attention
    inputs: tuple[str, ...] = ()  # the values that one fused pass would read
    outputs: tuple[str, ...] = ()  # the values that it would write
    variant: str = ""  # "rotate-half", "interleaved", ...


def fused_match(kind: Kind, node: Node, variant: str = "") -> Match:
    """Returns the match for a single op that is the whole pattern."""
    inputs, outputs = (tuple(filter(None, names)) for names in (node.inputs, node.outputs))
    return Match(kind, "fused", (node.name,), inputs, outputs, variant)
