"""The arithmetic of comparing one output with its reference. Workers use it, so it needs only NumPy."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rooflight.execution.worker.values import Value
from rooflight.records import elements

Arrays = list[NDArray[Any]]
SCORE_METRICS = ("top1", "kl")  # These read an output's last axis as scores for classes or tokens.
RUN_TO_RUN_ERROR = 1e-4  # Two runs may differ by this much through the order of a parallel sum.
_CHUNK = 1 << 16  # elements widened to float64 at a time, few enough to stay in the cache
_SUMS = ("squared_error", "squared_reference", "squared_output", "dot_product", "kl_sum")
_COUNTS = ("non_finite", "exact_values", "changed_values", "rows", "changed_rows")


@dataclass(frozen=True)
class Difference:
    """One output against its reference, as sums that `pool` can add up. They cover floats where both are finite."""

    status: Literal["compared", "random", "other shape"] = "compared"
    types: tuple[str, str] = ("", "")  # the element types of the reference and of the output
    squared_error: float = 0
    squared_reference: float = 0
    squared_output: float = 0
    dot_product: float = 0
    max_abs: float | None = None
    worst_item_error: float = 0  # in a sequence, where a large item could hide a small one
    non_finite: int = 0  # NaN and Inf that the reference does not have
    # An index or a label that is off by 500 is no more wrong than one that is off by 1, so those are only counted.
    exact_values: int = 0
    changed_values: int = 0
    rows: int = 0  # of scores, if the output was read as scores
    changed_rows: int = 0  # in which another class has the highest score
    kl_sum: float = 0

    @property
    def relative_l2(self) -> float | None:
        if not self._has_norm:
            return None
        return math.sqrt(self.squared_error) / math.sqrt(self.squared_reference)

    @property
    def cosine(self) -> float | None:
        if not self._has_norm or not self.squared_output:
            return None
        return self.dot_product / math.sqrt(self.squared_reference) / math.sqrt(self.squared_output)

    @property
    def top1_agreement(self) -> float | None:
        return 1 - self.changed_rows / self.rows if self.rows else None

    @property
    def error(self) -> float:
        """Returns the relative L2 error of floats, and the share that changed of other values."""
        return self.error_by("l2")

    def error_by(self, metric: str) -> float:
        """Returns a metric as an error: 0 is a match. It is infinite if it cannot be put as a number."""
        if self.status != "compared" or self.non_finite or (self.relative_l2 is None and self.max_abs):
            return math.inf
        if metric == "top1":
            error = self.changed_rows / max(self.rows, 1)
        elif metric == "kl":
            error = self.kl_sum / max(self.rows, 1)
        elif metric == "cosine":
            error = 1 - (self.cosine or 0.0) if self.max_abs else 0.0
        else:
            error = max(self.relative_l2 or 0.0, self.worst_item_error)
        return max(error, self.changed_values / max(self.exact_values, 1))

    @property
    def has_evidence(self) -> bool:
        """False if it is random, or if all there was to compare is empty, NaN or Inf."""
        return self.status == "compared" and (self.max_abs is not None or self.exact_values > 0)

    @property
    def _has_norm(self) -> bool:
        sums = (self.squared_error, self.squared_reference, self.squared_output)
        return self.squared_reference > 0 and all(map(math.isfinite, sums))


def measure_difference(reference: Value, output: Value, as_scores: bool = False, with_kl: bool = False) -> Difference:
    """Compares two values. The KL divergence of scores is slow to compute, so it must be asked for."""
    before, after = list(_arrays(reference)), list(_arrays(output))
    types = _type_name(before), _type_name(after)
    if [array.shape for array in before] != [array.shape for array in after]:
        return Difference("other shape", types, non_finite=max(0, _count_non_finite(after) - _count_non_finite(before)))
    non_finite = sum(map(_count_new_non_finite, before, after))
    floats, others = [], []
    for a, b in zip(before, after, strict=True):
        if not _is_float(a):
            others.append(Difference(exact_values=a.size, changed_values=int(np.count_nonzero(a != b))))
            continue
        floats.append(_distances(a, b))
        if as_scores and a.ndim and a.shape[-1] > 1:
            others.append(_score_changes(a, b, with_kl))
    worst_item_error = max(each.error for each in floats) if len(floats) > 1 else 0.0
    return replace(pool([*floats, *others]), types=types, non_finite=non_finite, worst_item_error=worst_item_error)


def pool(differences: Sequence[Difference]) -> Difference:
    """Returns the difference of several parts of one output, such as its samples, taken together."""
    totals = {name: sum(getattr(each, name) for each in differences) for name in (*_SUMS, *_COUNTS)}
    return Difference(
        status=next((each.status for each in differences if each.status != "compared"), "compared"),
        types=differences[0].types if differences else ("", ""),
        max_abs=max((each.max_abs for each in differences if each.max_abs is not None), default=None),
        worst_item_error=max((each.worst_item_error for each in differences), default=0.0),
        **totals,
    )


def _distances(reference: NDArray[Any], output: NDArray[Any]) -> Difference:
    sums, peaks = np.zeros(4), []
    for a, b in zip(_chunks(reference, 1), _chunks(output, 1), strict=True):
        a, b = a.ravel(), b.ravel()
        if not (finite := np.isfinite(a) & np.isfinite(b)).all():
            a, b = a[finite], b[finite]
        if a.size:
            change = a - b
            sums += [np.einsum("i,i", x, y) for x, y in ((change, change), (a, a), (b, b), (a, b))]
            peaks.append(float(np.abs(change).max()))
    error, norm_a, norm_b, dot = map(float, sums)
    return Difference(
        squared_error=error,
        squared_reference=norm_a,
        squared_output=norm_b,
        dot_product=dot,
        max_abs=max(peaks, default=None),
    )


def _score_changes(reference: NDArray[Any], output: NDArray[Any], with_kl: bool) -> Difference:
    classes = reference.shape[-1]
    changed_rows = int(np.count_nonzero(reference.argmax(-1) != output.argmax(-1)))
    kl_sum = 0.0
    if with_kl:
        are_probabilities = bool((reference >= 0).all()) and np.allclose(reference.astype("f4").sum(-1), 1, atol=0.01)
        for a, b in zip(_chunks(reference, classes), _chunks(output, classes), strict=True):
            log_p, log_q = _log_probabilities(a, are_probabilities), _log_probabilities(b, are_probabilities)
            with np.errstate(invalid="ignore"):  # A class that both rule out has -inf on both sides.
                kl_sum += float(np.nansum(np.exp(log_p) * (log_p - log_q)))
    return Difference(rows=reference.size // classes, changed_rows=changed_rows, kl_sum=kl_sum)


def _log_probabilities(rows: NDArray[np.float64], are_probabilities: bool) -> NDArray[np.float64]:
    logits = np.log(np.maximum(rows, np.finfo(np.float32).tiny)) if are_probabilities else rows
    with np.errstate(invalid="ignore"):
        shifted = logits - logits.max(-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


def _chunks(array: NDArray[Any], width: int) -> Iterator[NDArray[np.float64]]:
    """Yields the array as float64, in a few whole rows of this width at a time."""
    rows, step = array.reshape(-1, width), max(1, _CHUNK // width)
    for start in range(0, len(rows), step):
        with np.errstate(invalid="ignore"):  # a signalling NaN
            wide = rows[start : start + step].astype(np.float64)
        yield wide


def _arrays(value: Value) -> Iterator[NDArray[Any]]:
    if isinstance(value, list):
        for item in value:
            yield from _arrays(item)
    elif isinstance(value, dict):
        yield np.array([value[key] for key in sorted(value)])
    elif value is not None:
        yield value


def _count_non_finite(arrays: Arrays) -> int:
    return sum(int(array.size - np.count_nonzero(np.isfinite(array))) for array in arrays if _is_float(array))


def _count_new_non_finite(reference: NDArray[Any], output: NDArray[Any]) -> int:
    """Goes by position, so that a reference's -inf, as in masked logits, cannot excuse a NaN there or elsewhere."""
    if not _is_float(reference) or not _count_non_finite([output]):
        return 0
    return int(np.count_nonzero(~np.isfinite(output) & ~np.isnan(reference) & (reference != output)))


def _type_name(arrays: Arrays) -> str:
    return " and ".join(sorted({array.dtype.name for array in arrays}))


def _is_float(array: NDArray[Any]) -> bool:
    return elements.is_float(array.dtype.name)
