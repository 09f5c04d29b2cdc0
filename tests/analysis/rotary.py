"""A synthetic run of a rotary embedding that is spelled out, as torch exports it."""

from rooflight.models.describe import describe
from tests.analysis.costs.kernels import op, t
from tests.graphs import const, model, node, value


def decomposed_rotary(tokens, suffix=""):
    """Its seven kernels, of 1 ms each, and its graph. A suffix renames the kernels' tensors."""
    whole, half, table = (1, 8, tokens, 64), (1, 8, tokens, 32), (1, 1, tokens, 64)
    nodes = [
        node("Mul", "x cos", "straight"),
        node("Slice", "x zero half axis", "front"),
        node("Slice", "x half end axis", "back"),
        node("Neg", "back", "negated"),
        node("Concat", "negated front", "turned", axis=-1),
        node("Mul", "turned sin", "crossed"),
        node("Add", "straight crossed", "y"),
    ]
    bounds = [const(name, [n]) for name, n in {"zero": 0, "half": 32, "end": 64, "axis": 3}.items()]
    inputs = [value("x", whole), value("cos", table), value("sin", table)]
    shapes = dict.fromkeys(["x", "straight", "turned", "crossed", "y"], whole) | {"cos": table, "sin": table}
    shapes |= dict.fromkeys(["front", "back", "negated"], half)

    def tensors(names):
        return [t(*shapes[name], name=name + suffix) for name in names if name in shapes]

    kernels = [op(n.op_type, tensors(n.input), tensors(n.output), name=n.name, source_nodes=(n.name,)) for n in nodes]
    return kernels, describe(model(nodes, inputs, [value("y")], bounds))
