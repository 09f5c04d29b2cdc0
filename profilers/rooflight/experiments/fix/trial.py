"""Tries fixes in turn: applies each to a copy, checks its outputs, and races it against the model before it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from msgspec import structs

from rooflight import units
from rooflight.analysis.analyse import analyse
from rooflight.backends.context import ExecutionContext
from rooflight.errors import RooflightError, suggest
from rooflight.execution.control import Control
from rooflight.execution.lock import exclusive
from rooflight.execution.worker.values import Value
from rooflight.experiments.compare.ab_benchmark import ab_benchmark
from rooflight.experiments.fix.check import rounding_allowance
from rooflight.experiments.fix.fix import Candidate, NotApplicable, Subject
from rooflight.experiments.fix.fixes import FIXES, narrow_dtype
from rooflight.experiments.fix.prediction import predicted_ms
from rooflight.experiments.fix.results import Attempt, FixReport, Gain, Outcome
from rooflight.experiments.profile import measure
from rooflight.measure.checks import check_spec
from rooflight.measure.prepare import find_inputs, open_context
from rooflight.models.files_read import files_read
from rooflight.models.outputs import output_differences
from rooflight.models.prepared import PreparedModel
from rooflight.models.weights import save_model
from rooflight.records.spec import RunSpec
from rooflight.store.writer import Destination, Writer

_Tried = tuple[Attempt, PreparedModel | None]  # with the changed model, if its outputs match
_NOT_KEPT: dict[str, tuple[Outcome, str]] = {
    "faster": ("beaten", "Another variant is faster still."),
    "slower": ("no gain", "It is slower."),
    "no clear difference": ("no gain", "It is not measurably faster."),
}


def try_fixes(
    spec: RunSpec, out: Path, only: tuple[str, ...], error_budget: float | None, control: Control
) -> FixReport:
    """Writes to `out` the fixes that measurably help or, of those named in `only`, the ones whose outputs match.

    The model is measured as it is; a dtype in `spec` is the one for `narrow-dtype` to try.
    """
    _check_request(only, error_budget)
    destination = Writer(lambda: files_read(spec)).reserve_model(out)
    with open_context(structs.replace(spec, dtype="as-is"), control) as context, exclusive(control):
        check_spec(spec)
        as_given, runs = find_inputs(context, lambda prepared: context.outputs(prepared, 2))
        trial = _Trial(as_given, context, runs, error_budget)
        for fix in FIXES:
            if fix in only or not only:
                trial.attempt(fix, Subject(trial.best, context.within(fix), bool(only), error_budget, spec.dtype))
        if spec.dtype != "as-is" and only and narrow_dtype.ID not in only:
            trial.warnings.append(
                f"--dtype {spec.dtype} was not used: it names the dtype for {narrow_dtype.ID} to try."
            )
        return trial.conclude(destination)


def _check_request(only: tuple[str, ...], error_budget: float | None) -> None:
    for fix in only:
        if fix not in FIXES:
            raise RooflightError(f"There is no fix '{fix}'. {suggest(fix, FIXES)}")
    if error_budget is not None and not 0 <= error_budget < math.inf:
        raise RooflightError(f"The error budget is a relative error such as 0.05, and got {error_budget}.")


class _Trial:
    def __init__(
        self,
        as_given: PreparedModel,
        context: ExecutionContext,
        runs: list[dict[str, Value]],
        error_budget: float | None,
    ) -> None:
        self.as_given = self.best = as_given
        self.context = context
        names = as_given.model.graph.outputs  # OpenVINO also lists the names of the values that it merged into them
        steady = output_differences(runs, runs[0])
        self.reference = {name: runs[0][name] for name in names if steady[name].status != "random"}
        self.can_check = any(steady[name].has_evidence for name in names)
        self.has_budget = error_budget is not None
        self.allowed = rounding_allowance(as_given.model.graph) if error_budget is None else error_budget
        self.attempts: list[Attempt] = []
        self.choices = 0  # the variants that could have been kept
        self.warnings = [str(warning) for warning in as_given.plan.warnings]
        if random := [f"'{name}'" for name in names if name not in self.reference]:
            self.warnings.append(f"Not checked, as two runs of the model as given differ there: {', '.join(random)}.")

    def attempt(self, fix: str, subject: Subject) -> None:
        """Keeps the fastest of the fix's variants, if it measurably helps or was asked for."""
        try:
            variants = FIXES[fix](subject)
        except NotApplicable as why:
            self.attempts.append(Attempt(fix, "", "not applicable", str(why)))
            return
        eligible = []
        for name, make in variants.items():
            attempt, work = self._try(fix, name, make)
            self.attempts.append(attempt)
            if attempt.gain and work and (attempt.gain.verdict == "faster" or subject.asked_for):
                eligible.append((attempt.gain.verdict == "faster", attempt.gain.speedup, len(self.attempts) - 1, work))
        if eligible:
            faster, _, index, work = max(eligible)
            asked_for = f"{self.attempts[index].reason} You asked for it, and its outputs match."
            self.attempts[index] = replace(
                self.attempts[index], outcome="kept", reason="It is faster." if faster else asked_for
            )
            self.best = work
            self.choices += len(eligible)

    def _try(self, fix: str, name: str, make: Callable[[], Candidate]) -> _Tried:
        if not self.can_check:
            reason = "It cannot be checked: every output is random, empty or NaN. Give --inputs that make one steady."
            return Attempt(fix, name, "rejected", reason), None
        try:
            return self._judge(fix, make())
        except NotApplicable as why:
            return Attempt(fix, name, "not applicable", str(why)), None
        except RooflightError as error:
            return Attempt(fix, name, "failed", str(error)), None

    def _judge(self, fix: str, candidate: Candidate) -> _Tried:
        differences = output_differences([self.reference], self.context.within(fix).outputs(candidate.prepared)[0])
        output = max(differences, key=lambda name: differences[name].error)
        error = differences[output].error
        known_error = error if math.isfinite(error) else None
        attempt = Attempt(
            fix, candidate.change, "rejected", "", self.predictions.get(fix), None, known_error, candidate.notes
        )
        if error > self.allowed:
            return replace(attempt, reason=self._why_rejected(known_error, output)), None
        gain = _race(self.context.within(fix), self.best, candidate.prepared)
        outcome, reason = _NOT_KEPT[gain.verdict]
        return replace(attempt, outcome=outcome, reason=reason, gain=gain), candidate.prepared

    def _why_rejected(self, error: float | None, output: str) -> str:
        if error is None:
            return f"Output '{output}' changed its shape, or is no longer finite or no longer zero."
        limit = f"the error budget of {self.allowed:g}"
        if not self.has_budget:
            limit = f"the {self.allowed:g} allowed for rounding; --error-budget allows more"
        return f"Output '{output}' changed by {units.number(error, 2)}, which is past {limit}."

    @cached_property
    def predictions(self) -> dict[str, float]:
        """From a profile of the model as given."""
        try:
            return predicted_ms(analyse(measure(self.context.spec, self.context.control.within("As given"))))
        except RooflightError as error:
            self.warnings.append(f"No gain was predicted, as the model could not be profiled. {error}")
            return {}

    def conclude(self, destination: Destination) -> FixReport:
        work = self.as_given
        report = FixReport(work.model.name, self.context.provider.name, self.allowed, tuple(self.attempts))
        if kept := report.kept:
            # The best of several races is flattered by their noise.
            gain = kept[0].gain if self.choices == 1 else _race(self.context.within("The result"), work, self.best)
            self.context.control.report("Writing the model")
            with destination.draft() as draft:
                save_model(self.best.model.proto, self.best.model.folder, draft)
                files = tuple(str(destination.path.with_name(file.name)) for file in sorted(draft.parent.iterdir()))
            report = replace(report, out=files[0], files=files, gain=gain, output_error=kept[-1].output_error)
        return replace(report, warnings=tuple(self.warnings))


def _race(context: ExecutionContext, before: PreparedModel, after: PreparedModel) -> Gain:
    (change,) = ab_benchmark([context.session_for(before), context.session_for(after)], context.executor)
    assert change.before_ms and change.after_ms
    return Gain(change.before_ms, change.after_ms, change.verdict)
