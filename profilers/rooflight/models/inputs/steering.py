"""Finds the inputs whose values, and not only their shapes, decide how much work a model does."""

from rooflight.models.inputs.flow import Flow

# The operands whose values set a size or choose a path.
_STEERING = {
    "Loop": (0, 1),
    "If": (0,),
    "Range": (0, 1, 2),
    "ConstantOfShape": (0,),
    "Expand": (1,),
    "Tile": (1,),
    "Pad": (1,),
    "Slice": (1, 2),
    "Resize": (2, 3),
    "TopK": (1,),
    "OneHot": (1,),
    "NonZero": (0,),
    "Compress": (1,),
    "Unique": (0,),
    "NonMaxSuppression": (0, 1, 2, 3, 4),
    "LSTM": (4,),
    "GRU": (4,),
    "RNN": (4,),
}
_SHAPE_ONLY = {"Shape", "Size", "RandomNormalLike", "RandomUniformLike", "EyeLike"}
_RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial", "Bernoulli"}
_CHANCE = 1  # the bit of the model's own random numbers; each input has one above it
_NAMED = 4


def steering_warnings(flow: Flow, guessed: list[str]) -> tuple[str, ...]:
    steered = _steered(flow, {name: 2 << index for index, name in enumerate(guessed)})
    names = [f"'{name}'" for index, name in enumerate(guessed) if any(bits & 2 << index for bits in steered.values())]
    warnings = []
    if names:
        listed = ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if len(names) > _NAMED else "")
        ops = ", ".join(op for op, bits in steered.items() if bits > _CHANCE)
        warnings.append(
            f"The values of {listed} were guessed, and they can change the amount of work (through {ops}). "
            "Give real ones with --inputs."
        )
    if any(bits & _CHANCE for bits in steered.values()):
        warnings.append("The model draws random numbers that change the amount of work, so no two runs are the same.")
    return tuple(warnings)


def _steered(flow: Flow, sources: dict[str, int]) -> dict[str, int]:
    """For each op type that is steered, the bits of the sources that steer it."""
    steered: dict[str, int] = {}
    # A body's nodes come before their owner, so what enters it is known only on a second pass.
    for _ in range(2 if flow.aliases else 1):
        for node in flow.graph.nodes:
            operands = [sources.get(name, 0) for name in node.inputs]
            steering = [operands[index] for index in _STEERING.get(node.op, ()) if index < len(operands)]
            if node.op == "Loop":
                steering += [sources.get(name, 0) for body in node.bodies.values() for name in body.outputs[:1]]
            if bits := _union(steering):
                steered[node.op] = steered.get(node.op, 0) | bits
            carried = (0 if node.op in _SHAPE_ONLY else _union(operands)) | (_CHANCE if node.op in _RANDOM else 0)
            for name in filter(None, node.outputs):
                sources[name] = sources.get(name, 0) | carried
            for name in (*node.inputs, *node.outputs):
                for alias in flow.aliases.get(name, ()):
                    sources[alias] = sources.get(alias, 0) | sources.get(name, 0)
    return steered


def _union(masks: list[int]) -> int:
    union = 0
    for mask in masks:
        union |= mask
    return union
