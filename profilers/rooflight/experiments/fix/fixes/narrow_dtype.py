"""Converts the model to a narrower dtype, within the user's error budget."""

from functools import partial

from rooflight.experiments.fix.fix import Candidate, NotApplicable, Subject, Variants, on_file
from rooflight.measure.convert import convert

ID = "narrow-dtype"
_PROMISING = ("int8-dynamic", "int8", "int4", "fp16")  # most providers widen bf16 and fp8 again


def variants(subject: Subject) -> Variants:
    if subject.error_budget is None:
        raise NotApplicable("A narrower dtype changes the outputs. Say by how much it may, as in --error-budget 0.05.")
    dtypes = _PROMISING if subject.dtype == "as-is" else (subject.dtype,)
    return {dtype: partial(_candidate, subject, dtype) for dtype in dtypes}


def _candidate(subject: Subject, dtype: str) -> Candidate:
    converted = convert(subject.prepared, subject.context, dtype)
    conversion = converted.conversion
    if not conversion.converted_nodes:
        raise NotApplicable(f"Nothing was converted: {conversion.label}.")
    return Candidate(on_file(converted, converted.path), f"{dtype}: {conversion.label}", conversion.notes)
