"""Says what an error was not measured on, and what else a reader must know before relying on it."""

from collections.abc import Iterator, Sequence

from rooflight.measure.accuracy.cases import Cases
from rooflight.measure.accuracy.reference import Reference
from rooflight.measure.accuracy.tasks import Case
from rooflight.records.diagnostics import Diagnostic, diagnostic


def sample_notes(cases: Cases, reference: Reference, used: Sequence[Case]) -> Iterator[Diagnostic]:
    """Yields the notes on an error that was measured on the cases in `used`."""
    failed = [case for case in cases.held_out if reference.failure(case)]
    if failed and cases.are_real:
        yield diagnostic(
            "samples-left-out",
            "The model as given does not run on {count} of the {total} held-out samples, so the error leaves out "
            "{samples}. The runtime said: {said}",
            count=len(failed),
            total=len(cases.held_out),
            samples=first_few([case.name for case in failed]),
            said=reference.failure(failed[0]),
        )
    if cases.are_real and cases.guessed_inputs:
        template = "The error is measured with guessed values for {inputs}, which your samples do not hold."
        yield diagnostic("partly-guessed", template, inputs=first_few(list(map(repr, cases.guessed_inputs))))
    if any(map(cases.has_guessed_cache, used[:1])):
        template = "The error is measured with a random KV cache, and may be far from that with the model's own."
        yield diagnostic("random-cache", template)
    yield from reference.metric_notes()


def first_few(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
