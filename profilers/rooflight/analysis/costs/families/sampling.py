"""Resizing and sampling. Each result blends a few neighbours, and only the neighbours used are read."""

from rooflight.analysis.costs.rule import Call, Work, per_element, rule

_NEIGHBOURS = {"nearest": 1, "linear": 2, "bilinear": 2, "cubic": 4, "bicubic": 4}  # along one axis


def _blend(call: Call, neighbours: int) -> Work:
    results = call.out_size()
    touched = min(call.size(), results * neighbours)
    how_bytes = f"the {touched:,} input elements sampled, and the other operands in full"
    if neighbours == 1:
        return Work(0, "none: each result is a copy of one input", how_bytes, {0: touched})
    return Work(2 * neighbours * results, f"2 × {results:,} results × {neighbours} neighbours", how_bytes, {0: touched})


@rule("Resize Upsample")
def resize(call: Call) -> Work:
    axes = sum(before != after for before, after in zip(call.shape(), call.out_shape(), strict=True))
    neighbours = _NEIGHBOURS[call.attribute("mode", "nearest")] ** axes
    if call.attribute("antialias", 0):  # the filter widens until it covers the input
        neighbours *= max(1, call.size() // max(1, call.out_size()))
    return _blend(call, neighbours)


@rule("GridSample")
def grid_sample(call: Call) -> Work:
    return _blend(call, _NEIGHBOURS[call.attribute("mode", "linear")] ** (len(call.shape()) - 2))


@rule("RoiAlign CropAndResize")
def regions(call: Call) -> Work:
    """Where the samples in a bin depend on the region's size, one is the least."""
    return _blend(call, 4 * max(1, call.attribute("sampling_ratio", 0)) ** 2)


@rule("MaxRoiPool")
def region_maxima(call: Call) -> Work:
    how = "one input for each result: the least, as the regions are not recorded"
    return Work(call.out_size(), how, how, {0: min(call.size(), call.out_size())})


@rule("AffineGrid")
def affine_grid(call: Call) -> Work:
    return per_element(2 * call.out_shape()[-1], call.out_size(), "a multiply-add for each coordinate")
