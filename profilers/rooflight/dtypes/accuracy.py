"""How far a converted model's outputs lie from those of the model as given."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rooflight import elements
from rooflight.records.run import Accuracy
from rooflight.worker.values import Value

Arrays = list[NDArray[Any]]
_FAR = 0.5  # a relative error past which the outputs are more noise than answer
_NOISE = 1e-4  # two runs may differ by this much through the order of a parallel sum
_CHUNK = 1 << 20  # elements widened to float64 at a time


def compare_outputs(reference_runs: Sequence[Mapping[str, Value]], outputs: Mapping[str, Value]) -> Accuracy:
    """Pools every float output that can be compared. A second reference run reveals the random ones."""
    if not reference_runs:
        return Accuracy(note="Not comparable: the model as given does not run here.")
    pairs: list[tuple[NDArray[Any], NDArray[Any]]] = []
    left_out: dict[str, list[str]] = {}
    non_finite = 0
    for name in reference_runs[0]:
        reference, *repeats = (list(_arrays(run.get(name))) for run in reference_runs)
        converted = list(_arrays(outputs.get(name)))
        non_finite += max(0, _count_non_finite(converted) - _count_non_finite(reference))
        if reason := _why_not(reference, repeats, converted):
            left_out.setdefault(reason, []).append(name)
        else:
            pairs += zip(reference, converted, strict=True)
    # An index or a label that is off by 500 is no more wrong than one that is off by 1, so those are only counted.
    floats = [pair for pair in pairs if _is_float(pair[0])]
    relative_l2, max_abs, cosine = _distances(floats)
    notes = [f"Not comparable: {_some(names)} ({reason})." for reason, names in left_out.items()]
    notes += _count_changed([pair for pair in pairs if not _is_float(pair[0])])
    if non_finite:
        notes.append(f"{non_finite:,} output values became NaN or Inf, and are left out of the errors.")
    elif relative_l2 is None and max_abs is not None:
        notes.append("The reference is all zeros, so there is no relative error.")
    if relative_l2 is not None and relative_l2 > _FAR:
        notes.append("The outputs are far from those of the model as given: do not use this conversion.")
    return Accuracy(relative_l2, max_abs, cosine, non_finite, " ".join(notes))


def _arrays(value: Value) -> Iterator[NDArray[Any]]:
    if isinstance(value, list):
        for item in value:
            yield from _arrays(item)
    elif isinstance(value, dict):
        yield np.array([value[key] for key in sorted(value)])
    elif value is not None:
        yield value


def _why_not(reference: Arrays, repeats: list[Arrays], converted: Arrays) -> str | None:
    if not all(_same_shapes(reference, repeat) and all(map(_agree, reference, repeat)) for repeat in repeats):
        return "random: two runs of the model as given differ"
    if not _same_shapes(reference, converted):
        return "the conversion changed the shape"
    return None


def _same_shapes(some: Arrays, others: Arrays) -> bool:
    return [array.shape for array in some] == [array.shape for array in others]


def _agree(first: NDArray[Any], second: NDArray[Any]) -> bool:
    if not _is_float(first):
        return np.array_equal(first, second)
    relative_l2, max_abs, _ = _distances([(first, second)])
    return not max_abs or (relative_l2 is not None and relative_l2 < _NOISE)


def _distances(pairs: list[tuple[NDArray[Any], NDArray[Any]]]) -> tuple[float | None, float | None, float | None]:
    """Relative L2, largest absolute difference and cosine, over the places where both are finite."""
    sums, peaks = np.zeros(4), []
    for reference, converted in pairs:
        for a, b in zip(_chunks(reference), _chunks(converted), strict=True):
            if not (finite := np.isfinite(a) & np.isfinite(b)).all():
                a, b = a[finite], b[finite]
            if a.size:
                difference = a - b
                sums += [np.einsum("i,i", x, y) for x, y in ((difference, difference), (a, a), (b, b), (a, b))]
                peaks.append(float(np.abs(difference).max()))
    if not peaks or not np.isfinite(sums).all():
        return None, max(peaks, default=None), None
    error, norm_a, norm_b = map(float, np.sqrt(sums[:3]))
    cosine = float(sums[3]) / norm_a / norm_b if norm_a and norm_b else None
    return error / norm_a if norm_a else None, max(peaks), cosine


def _chunks(array: NDArray[Any]) -> Iterator[NDArray[np.float64]]:
    flat = array.reshape(-1)
    for start in range(0, flat.size, _CHUNK):
        with np.errstate(invalid="ignore"):  # a signalling NaN
            wide = flat[start : start + _CHUNK].astype(np.float64)
        yield wide


def _count_non_finite(arrays: Arrays) -> int:
    return sum(int(array.size - np.count_nonzero(np.isfinite(array))) for array in arrays if _is_float(array))


def _count_changed(pairs: list[tuple[NDArray[Any], NDArray[Any]]]) -> list[str]:
    total = sum(reference.size for reference, _ in pairs)
    changed = sum(np.count_nonzero(reference != converted) for reference, converted in pairs)
    return [f"{changed:,} of the {total:,} output values that are not floats changed."] if total else []


def _is_float(array: NDArray[Any]) -> bool:
    return elements.is_float(array.dtype.name)


def _some(names: list[str]) -> str:
    return ", ".join(f"'{name}'" for name in names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
