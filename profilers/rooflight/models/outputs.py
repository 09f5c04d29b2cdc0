"""How far a model's outputs lie from reference outputs."""

from collections.abc import Iterator, Mapping, Sequence

from rooflight.execution.worker.values import Value
from rooflight.models.metrics import RUN_TO_RUN_ERROR, Difference, measure_difference
from rooflight.records.run import Accuracy

__all__ = ["Difference", "Outputs", "output_differences", "summarise_differences"]
Outputs = Mapping[str, Value]

_USELESS_ERROR = 0.5  # a relative error past which the outputs are more noise than answer
_NOT_COMPARABLE = {
    "random": "random: two runs of the model as given differ",
    "other shape": "the conversion changed the shape",
}


def output_differences(reference_runs: Sequence[Outputs], outputs: Outputs) -> dict[str, Difference]:
    """Compares each output with the first reference run's. Further reference runs reveal the random outputs.

    Outputs are never pooled, or a decoder's cache, which mostly passes through unchanged, would hide its logits.
    """
    differences = {}
    for name in reference_runs[0]:
        reference, *repeats = (run.get(name) for run in reference_runs)
        difference = measure_difference(reference, outputs.get(name))
        if any(measure_difference(reference, repeat).error >= RUN_TO_RUN_ERROR for repeat in repeats):
            difference = Difference("random", difference.types, non_finite=difference.non_finite)
        differences[name] = difference
    return differences


def summarise_differences(differences: dict[str, Difference]) -> Accuracy:
    """Gives the figures of the float output that is furthest off, and what to know about the others."""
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
