"""Zeroes denormal weights, which many CPUs multiply far more slowly than other numbers."""

from rooflight import units
from rooflight.experiments.fix.fix import Candidate, NotApplicable, Subject, Variants, on_proto
from rooflight.models.ir import apply_passes
from rooflight.models.passes.zero_denormals import ZeroDenormalsPass

ID = "zero-denormals"
MIN_DENORMALS = 16  # A few strays cost nothing, and are not worth a benchmark.


def variants(subject: Subject) -> Variants:
    model, zeroing = subject.prepared.model, ZeroDenormalsPass()
    changed = apply_passes(model.proto, model.folder, zeroing)
    total = sum(zeroing.zeroed)
    if total < (1 if subject.asked_for else MIN_DENORMALS):
        raise NotApplicable("no-denormals", "The weights hold {count} denormal numbers.", count=total or "no")
    change = f"{units.count(total, 'denormal weight')} zeroed in {units.count(len(zeroing.zeroed), 'tensor')}"
    return {"denormals zeroed": lambda: Candidate(on_proto(subject, changed), change)}
