"""Cost rules for resizing and sampling. Each result interpolates a few neighbours, and only those are read."""

from rooflight.analysis.costs.rule import Call, Work, per_element, rule

_NEIGHBOURS = {"nearest": 1, "linear": 2, "bilinear": 2, "cubic": 4, "bicubic": 4}  # along one axis


def _interpolate(call: Call, neighbours: int) -> Work:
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
    return _interpolate(call, neighbours)


@rule("GridSample")
def grid_sample(call: Call) -> Work:
    return _interpolate(call, _NEIGHBOURS[call.attribute("mode", "linear")] ** (len(call.shape()) - 2))


@rule("RoiAlign CropAndResize")
def regions(call: Call) -> Work:
    """Counts one sample per bin, the lower bound, when the number of samples depends on the region's size."""
    return _interpolate(call, 4 * max(1, call.attribute("sampling_ratio", 0)) ** 2)


@rule("MaxRoiPool")
def region_maxima(call: Call) -> Work:
    how = "one input for each result: a lower bound, as the regions are not recorded"
    return Work(call.out_size(), how, how, {0: min(call.size(), call.out_size())})


@rule("AffineGrid")
def affine_grid(call: Call) -> Work:
    return per_element(2 * call.out_shape()[-1], call.out_size(), "a multiply-add for each coordinate")
