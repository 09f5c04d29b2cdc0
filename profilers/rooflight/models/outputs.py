"""How far a model's outputs lie from reference outputs. Every check of outputs goes through `output_differences`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rooflight.execution.worker.values import Value
from rooflight.records import elements
from rooflight.records.run import Accuracy

Outputs = Mapping[str, Value]
Arrays = list[NDArray[Any]]

_USELESS_ERROR = 0.5  # a relative error past which the outputs are more noise than answer
_RUN_TO_RUN_ERROR = 1e-4  # two runs may differ by this much through the order of a parallel sum
_CHUNK = 1 << 20  # elements widened to float64 at a time
_NOT_COMPARABLE = {
    "random": "random: two runs of the model as given differ",
    "other shape": "the conversion changed the shape",
}


@dataclass(frozen=True)
class Difference:
    """One output against its reference. The distances cover floats, where both sides are finite."""

    status: Literal["compared", "random", "other shape"] = "compared"
    types: tuple[str, str] = ("", "")  # the element types of the reference and of the output
    relative_l2: float | None = None
    max_abs: float | None = None
    cosine: float | None = None
    worst_item_error: float = 0  # in a sequence, where a large item could hide a small one
    non_finite: int = 0  # NaN and Inf that the reference does not have
    # An index or a label that is off by 500 is no more wrong than one that is off by 1, so those are only counted.
    exact_values: int = 0
    changed_values: int = 0

    @property
    def error(self) -> float:
        """Relative L2 for floats, and the share that changed for the rest. Infinite if it cannot be put as a number."""
        if self.status != "compared" or self.non_finite or (self.relative_l2 is None and self.max_abs):
            return math.inf
        return max(self.relative_l2 or 0.0, self.worst_item_error, self.changed_values / max(self.exact_values, 1))

    @property
    def has_evidence(self) -> bool:
        """False if it is random, or if all there was to compare is empty, NaN or Inf."""
        return self.status == "compared" and (self.max_abs is not None or self.exact_values > 0)


def output_differences(reference_runs: Sequence[Outputs], outputs: Outputs) -> dict[str, Difference]:
    """Compares each output with the first reference run's. Further reference runs reveal the random outputs.

    Outputs are never pooled, or a decoder's cache, which mostly passes through unchanged, would hide its logits.
    """
    differences = {}
    for name in reference_runs[0]:
        reference, *repeats = (list(_arrays(run.get(name))) for run in reference_runs)
        difference = _difference(reference, list(_arrays(outputs.get(name))))
        if any(_difference(reference, repeat).error >= _RUN_TO_RUN_ERROR for repeat in repeats):
            difference = Difference("random", difference.types, non_finite=difference.non_finite)
        differences[name] = difference
    return differences


def compare_outputs(reference_runs: Sequence[Outputs], outputs: Outputs) -> Accuracy:
    """Sums the differences up for a run: the figures of the float output that is furthest off, and what to know."""
    if not reference_runs:
        return Accuracy(note="Not comparable: the model as given does not run here.")
    differences = output_differences(reference_runs, outputs)
    notes = list(_notes(differences))
    if non_finite := sum(each.non_finite for each in differences.values()):  # the rest is no measure of those
        notes.insert(0, f"{non_finite:,} output values became NaN or Inf: do not use this conversion.")
        return Accuracy(non_finite=non_finite, note=" ".join(notes))
    measured = {name: each for name, each in differences.items() if each.max_abs is not None}
    if not measured:
        return Accuracy(note=" ".join(notes) or "Not comparable: the outputs are empty.")
    name = max(measured, key=lambda name: measured[name].relative_l2 or 0)
    worst = measured[name]
    if len(measured) > 1 and worst.relative_l2:
        notes.insert(0, f"The error is that of '{name}', the worst of {len(measured):,} outputs.")
    if worst.relative_l2 is None:
        notes.insert(0, "The reference is all zeros, so there is no relative error.")
    elif worst.relative_l2 > _USELESS_ERROR:
        notes.insert(0, "The outputs are far from those of the model as given: do not use this conversion.")
    return Accuracy(worst.relative_l2, worst.max_abs, worst.cosine, note=" ".join(notes))


def _notes(differences: dict[str, Difference]) -> Iterator[str]:
    for status, reason in _NOT_COMPARABLE.items():
        if names := [f"'{name}'" for name, each in differences.items() if each.status == status]:
            more = f" and {len(names) - 3} more" if len(names) > 3 else ""
            yield f"Not comparable: {', '.join(names[:3])}{more} ({reason})."
    if total := sum(each.exact_values for each in differences.values()):
        changed = sum(each.changed_values for each in differences.values())
        yield f"{changed:,} of the {total:,} output values that are not floats changed."


def _difference(reference: Arrays, arrays: Arrays) -> Difference:
    types = _type_name(reference), _type_name(arrays)
    non_finite = max(0, _count_non_finite(arrays) - _count_non_finite(reference))
    if [array.shape for array in reference] != [array.shape for array in arrays]:
        return Difference("other shape", types, non_finite=non_finite)
    pairs = list(zip(reference, arrays, strict=True))
    exact = [pair for pair in pairs if not _is_float(pair[0])]
    floats = [pair for pair in pairs if _is_float(pair[0])]
    return replace(
        _distances(floats),
        worst_item_error=max((_distances([pair]).error for pair in floats if len(floats) > 1), default=0.0),
        types=types,
        non_finite=non_finite,
        exact_values=sum(before.size for before, _ in exact),
        changed_values=sum(int(np.count_nonzero(before != after)) for before, after in exact),
    )


def _arrays(value: Value) -> Iterator[NDArray[Any]]:
    if isinstance(value, list):
        for item in value:
            yield from _arrays(item)
    elif isinstance(value, dict):
        yield np.array([value[key] for key in sorted(value)])
    elif value is not None:
        yield value


def _distances(pairs: list[tuple[NDArray[Any], NDArray[Any]]]) -> Difference:
    sums, peaks = np.zeros(4), []
    for reference, other in pairs:
        for a, b in zip(_chunks(reference), _chunks(other), strict=True):
            if not (finite := np.isfinite(a) & np.isfinite(b)).all():
                a, b = a[finite], b[finite]
            if a.size:
                difference = a - b
                sums += [np.einsum("i,i", x, y) for x, y in ((difference, difference), (a, a), (b, b), (a, b))]
                peaks.append(float(np.abs(difference).max()))
    if not peaks or not np.isfinite(sums).all():
        return Difference(max_abs=max(peaks, default=None))
    error, norm_a, norm_b = map(float, np.sqrt(sums[:3]))
    cosine = float(sums[3]) / norm_a / norm_b if norm_a and norm_b else None
    return Difference(relative_l2=error / norm_a if norm_a else None, max_abs=max(peaks), cosine=cosine)


def _chunks(array: NDArray[Any]) -> Iterator[NDArray[np.float64]]:
    flat = array.reshape(-1)
    for start in range(0, flat.size, _CHUNK):
        with np.errstate(invalid="ignore"):  # a signalling NaN
            wide = flat[start : start + _CHUNK].astype(np.float64)
        yield wide


def _count_non_finite(arrays: Arrays) -> int:
    return sum(int(array.size - np.count_nonzero(np.isfinite(array))) for array in arrays if _is_float(array))


def _type_name(arrays: Arrays) -> str:
    return " and ".join(sorted({array.dtype.name for array in arrays}))


def _is_float(array: NDArray[Any]) -> bool:
    return elements.is_float(array.dtype.name)
