"""Converts the model to a narrower dtype, within the user's error budget."""

from dataclasses import replace
from functools import partial

from msgspec import structs

from rooflight.dtypes.convert import convert
from rooflight.fixing.fix import Candidate, NotApplicable, Subject, Variants, on_file
from rooflight.workload import Workload

ID = "narrow-dtype"
_INTEGERS_FIRST = ("cpu", "openvino", "openvino-ep")  # elsewhere fp16 is the likeliest gain, and the least error


def variants(subject: Subject) -> Variants:
    if subject.error_budget is None:
        raise NotApplicable("A narrower dtype changes the outputs. Say by how much it may, as in --error-budget 0.05.")
    dtypes = _promising(subject.work) if subject.dtype == "as-is" else (subject.dtype,)
    return {dtype: partial(_candidate, subject.work, dtype) for dtype in dtypes}


def _promising(work: Workload) -> tuple[str, ...]:
    """bf16 and fp8 are left to --dtype, as most providers widen them again."""
    convolves = any(node.op == "Conv" for node in work.model.graph.nodes)  # dynamic int8 leaves convolutions out
    integers = ("int8", "int8-dynamic", "int4") if convolves else ("int8-dynamic", "int8", "int4")
    return (*integers, "fp16") if work.provider.name in _INTEGERS_FIRST else ("fp16", *integers)


def _candidate(work: Workload, dtype: str) -> Candidate:
    converted = convert(replace(work, spec=structs.replace(work.spec, dtype=dtype)))
    conversion = converted.conversion
    if not conversion.converted_nodes:
        raise NotApplicable(f"Nothing was converted: {conversion.label}.")
    return Candidate(on_file(converted, converted.path), f"{dtype}: {conversion.label}", conversion.notes)
