"""Gives every node a unique name, so that a trace's events can be told apart."""

import onnx

from rooflight.model import walk


def normalize(model: onnx.ModelProto) -> bool:
    """Changes the model in place, and says whether it had to."""
    nodes = [node for node in walk.nodes(model.graph) if node.op_type != "Constant"]
    taken, seen, changed = {node.name for node in nodes}, set(), False
    for index, node in enumerate(nodes):
        if not node.name or node.name in seen:
            name = f"{node.name or node.op_type}_{index}"
            while name in taken:
                name += "_"
            node.name, changed = name, True
            taken.add(name)
        seen.add(node.name)
    return changed
