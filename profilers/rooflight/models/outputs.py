"""How far a converted model's outputs lie from those of the model as given."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rooflight.execution.worker.values import Value
from rooflight.records import elements
from rooflight.records.run import Accuracy

Arrays = list[NDArray[Any]]
Pairs = list[tuple[NDArray[Any], NDArray[Any]]]
_FAR = 0.5  # a relative error past which the outputs are more noise than answer
_NOISE = 1e-4  # two runs may differ by this much through the order of a parallel sum
_CHUNK = 1 << 20  # elements widened to float64 at a time


def compare_outputs(reference_runs: Sequence[Mapping[str, Value]], outputs: Mapping[str, Value]) -> Accuracy:
    """The figures of the float output that is furthest off. A second reference run reveals the random ones.

    Outputs are not pooled, or a decoder's cache, which mostly passes through unchanged, would hide its logits.
    """
    if not reference_runs:
        return Accuracy(note="Not comparable: the model as given does not run here.")
    measured: dict[str, Accuracy] = {}
    exact: Pairs = []  # an index or a label that is off by 500 is no more wrong than one that is off by 1
    left_out: dict[str, list[str]] = {}
    non_finite = 0
    for name in reference_runs[0]:
        reference, *repeats = (list(_arrays(run.get(name))) for run in reference_runs)
        converted = list(_arrays(outputs.get(name)))
        non_finite += max(0, _count_non_finite(converted) - _count_non_finite(reference))
        if reason := _why_not(reference, repeats, converted):
            left_out.setdefault(reason, []).append(name)
            continue
        pairs = list(zip(reference, converted, strict=True))
        exact += [pair for pair in pairs if not _is_float(pair[0])]
        if (found := _distances([pair for pair in pairs if _is_float(pair[0])])).max_abs is not None:
            measured[name] = found
    notes = [f"Not comparable: {_some(names)} ({reason})." for reason, names in left_out.items()]
    notes += _count_changed(exact)
    if non_finite:  # the values that survived are no measure of the rest
        notes.insert(0, f"{non_finite:,} output values became NaN or Inf: do not use this conversion.")
        return Accuracy(non_finite=non_finite, note=" ".join(notes))
    if not measured:
        return Accuracy(note=" ".join(notes) or "Not comparable: the outputs are empty.")
    worst = max(measured, key=lambda name: measured[name].relative_l2 or 0)
    return replace(measured[worst], note=" ".join([*_remarks(worst, measured), *notes]))


def _remarks(worst: str, measured: dict[str, Accuracy]) -> Iterator[str]:
    if (error := measured[worst].relative_l2) is None:
        yield "The reference is all zeros, so there is no relative error."
    elif error > _FAR:
        yield "The outputs are far from those of the model as given: do not use this conversion."
    if len(measured) > 1 and error:
        yield f"The error is that of '{worst}', the worst of {len(measured):,} outputs."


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
    found = _distances([(first, second)])
    return not found.max_abs or (found.relative_l2 is not None and found.relative_l2 < _NOISE)


def _distances(pairs: Pairs) -> Accuracy:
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
        return Accuracy(max_abs=max(peaks, default=None))
    error, norm_a, norm_b = map(float, np.sqrt(sums[:3]))
    cosine = float(sums[3]) / norm_a / norm_b if norm_a and norm_b else None
    return Accuracy(error / norm_a if norm_a else None, max(peaks), cosine)


def _chunks(array: NDArray[Any]) -> Iterator[NDArray[np.float64]]:
    flat = array.reshape(-1)
    for start in range(0, flat.size, _CHUNK):
        with np.errstate(invalid="ignore"):  # a signalling NaN
            wide = flat[start : start + _CHUNK].astype(np.float64)
        yield wide


def _count_non_finite(arrays: Arrays) -> int:
    return sum(int(array.size - np.count_nonzero(np.isfinite(array))) for array in arrays if _is_float(array))


def _count_changed(pairs: Pairs) -> list[str]:
    total = sum(reference.size for reference, _ in pairs)
    changed = sum(np.count_nonzero(reference != converted) for reference, converted in pairs)
    return [f"{changed:,} of the {total:,} output values that are not floats changed."] if total else []


def _is_float(array: NDArray[Any]) -> bool:
    return elements.is_float(array.dtype.name)


def _some(names: list[str]) -> str:
    return ", ".join(f"'{name}'" for name in names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
