"""Finds the nodes that the user wants left at their precision."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from rooflight.errors import RooflightError, suggest
from rooflight.records.graph import Graph, Node


def kept_nodes(graph: Graph, patterns: Sequence[str]) -> set[str]:
    """Returns the nodes whose name or module path holds a match for one of the patterns, which may be globs.

    Raises:
        RooflightError: A pattern matches no node.
    """
    kept: set[str] = set()
    for pattern in patterns:
        matches = {node.name for node in graph.nodes if _matches(node, pattern)}
        if not matches:
            paths = sorted({path for node in graph.nodes for path in (node.name, node.module) if path})
            parts = sorted({part for path in paths for part in path.split("/") if part})
            raise RooflightError(
                "keep-matches-nothing",
                "{--keep} '{pattern}' matches no node name and no module path. {hint}",
                pattern=pattern,
                hint=suggest(pattern.strip("*"), paths if "/" in pattern else parts),
            )
        kept |= matches
    return kept


def _matches(node: Node, pattern: str) -> bool:
    # PyTorch spells the module /model/layers.3/mlp as model.layers.3.mlp.
    spellings = (node.name, node.module, node.module.replace("/", "."))
    return bool(pattern) and any(pattern in text or fnmatchcase(text, f"*{pattern}*") for text in spellings if text)
