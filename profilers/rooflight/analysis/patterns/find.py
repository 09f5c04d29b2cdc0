"""Runs every matcher over a graph."""

from dataclasses import replace

from rooflight.analysis.patterns import attention, kv_cache_copy, layer_norm, rms_norm, rotary, shape_arithmetic
from rooflight.analysis.patterns.match import Match
from rooflight.analysis.patterns.reader import Reader
from rooflight.records.graph import Graph

# A node that two matches share goes to the earlier matcher.
MATCHERS = (rotary.find, layer_norm.find, rms_norm.find, attention.find, kv_cache_copy.find, shape_arithmetic.find)


def find_patterns(graph: Graph) -> tuple[Match, ...]:
    """Returns every match, in the order of the graph."""
    reader = Reader(graph)
    taken: set[str] = set()
    matches = []
    for match in (match for matcher in MATCHERS for match in matcher(reader)):
        if match.form == "inside_attention":
            matches.append(match)
        elif nodes := tuple(name for name in match.nodes if name not in taken):
            taken.update(nodes)
            matches.append(replace(match, nodes=nodes))
    return tuple(sorted(matches, key=lambda match: reader.place[match.nodes[0]]))
