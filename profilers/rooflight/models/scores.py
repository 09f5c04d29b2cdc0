"""Finds the outputs that hold scores for classes or tokens, for which top-1 agreement means something."""

import re

from rooflight.records.graph import Graph

_SCORING_OPS = ("Softmax", "LogSoftmax", "Gemm", "MatMul", "FusedMatMul", "QGemm", "QLinearMatMul")
_OPS_AFTER_SCORING = {"Add", "Cast", "Identity", "Reshape", "Squeeze", "Flatten", "QuantizeLinear", "DequantizeLinear"}
_MAX_OPS_AFTER_SCORING = 4


def find_score_outputs(graph: Graph) -> tuple[str, ...]:
    return tuple(name for name in graph.outputs if _holds_scores(graph, name))


def _holds_scores(graph: Graph, name: str) -> bool:
    """Scores come from a last linear layer or a softmax. So do some embeddings, which only a name tells apart."""
    if re.search("embed|hidden|feature|present", name.lower()):
        return False
    if re.search("logit|prob", name.lower()):
        return True
    for _ in range(_MAX_OPS_AFTER_SCORING + 1):
        node = graph.producers.get(name)
        if node is None or node.op not in _OPS_AFTER_SCORING:
            return node is not None and node.op.startswith(_SCORING_OPS)
        name = next((each for each in node.inputs if not graph.value(each).constant), "")
    return False
