"""Cost rules for gather and scatter ops, which touch only the elements that their indices select."""

from rooflight.analysis.costs.families.movement import NO_ARITHMETIC
from rooflight.analysis.costs.rule import Call, Work, divide, rule


@rule("Gather GatherElements GatherND ArrayFeatureExtractor")
def gather(call: Call) -> Work:
    table = call.input(0)
    taken = call.out_size() if table is None or table.size is None else min(table.size, call.out_size())
    return Work(0, NO_ARITHMETIC, f"the {taken:,} elements picked from the table, the indices, the result", {0: taken})


@rule("GatherBlockQuantized")
def gather_quantized(call: Call) -> Work:
    rows = call.shape(0)[call.attribute("gather_axis", 0)]
    picked = min(rows, call.size(1))
    return Work(
        (1 + call.has(3)) * call.out_size(),
        "a scale for each element, after its zero point if there is one",
        f"{picked:,} of the table's {rows:,} packed rows with their scales, the indices, the result",
        {i: divide(call.size(i) * picked, rows) for i in (0, 2, 3) if call.has(i)},
    )


@rule("Scatter ScatterElements ScatterND")
def scatter(call: Call) -> Work:
    how = "a copy of the data, the indices and the updates"
    if call.attribute("reduction", "none") == "none":
        return Work(0, NO_ARITHMETIC, how)
    return Work(call.size(2), f"1 × {call.size(2):,} updates", how)


@rule("TensorScatter")
def cache_update(call: Call) -> Work:
    if call.context.share_kv:
        how = "the update, read and written into the shared cache"
        return Work(0, NO_ARITHMETIC, how, {0: 0}, {0: call.size(1)}, ((0, 0),))
    return Work(0, NO_ARITHMETIC, "a copy of the cache, and the update")


@rule("MaxUnpool")
def unpool(call: Call) -> Work:
    return Work(0, NO_ARITHMETIC)


@rule("Col2Im")
def columns_to_image(call: Call) -> Work:
    return Work(call.size(), f"1 × {call.size():,} elements added into the image")


@rule("NegativeLogLikelihoodLoss")
def negative_log_likelihood(call: Call) -> Work:
    targets = call.size(1)
    return Work(2 * targets, f"2 × {targets:,} targets", "one score for each target, and the rest", {0: targets})
