"""Tries fixes in turn: applies each to a copy, checks its outputs, and races it against the model before it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from msgspec import structs

from rooflight import units
from rooflight.analysis.analyse import analyse
from rooflight.backends.context import Workload
from rooflight.errors import RooflightError, suggest
from rooflight.execution.control import Control
from rooflight.execution.lock import exclusive
from rooflight.execution.worker.values import Value
from rooflight.experiments.compare.ab_benchmark import race_workloads
from rooflight.experiments.fix.check import has_evidence, rounding_allowance, steady_outputs, worst_error
from rooflight.experiments.fix.fix import Candidate, NotApplicable, Subject
from rooflight.experiments.fix.fixes import FIXES, narrow_dtype
from rooflight.experiments.fix.prediction import predicted_ms
from rooflight.experiments.fix.results import Attempt, FixReport, Gain, Outcome
from rooflight.experiments.profile import measure
from rooflight.measure.prepare import first_accepted, workspace
from rooflight.models.files_read import files_read
from rooflight.models.weights import save_model
from rooflight.records.spec import RunSpec
from rooflight.store.writer import Destination, Writer

_Tried = tuple[Attempt, Workload | None]  # with the changed model, if its outputs match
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
    with workspace(spec, control) as runner, exclusive(control):
        as_given, runs = first_accepted(structs.replace(spec, dtype="as-is"), runner, lambda work: work.outputs(2))
        trial = _Trial(as_given, runs, error_budget)
        for fix in FIXES:
            if fix in only or not only:
                trial.attempt(fix, Subject(trial.best, bool(only), error_budget, spec.dtype))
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
    def __init__(self, as_given: Workload, runs: list[dict[str, Value]], error_budget: float | None) -> None:
        self.as_given = self.best = as_given
        names = as_given.model.graph.outputs  # OpenVINO also lists the names of the values that it merged into them
        self.reference = {name: value for name, value in steady_outputs(*runs).items() if name in names}
        self.has_budget = error_budget is not None
        self.allowed = rounding_allowance(as_given.model.graph) if error_budget is None else error_budget
        self.attempts: list[Attempt] = []
        self.choices = 0  # the variants that could have been kept
        self.warnings = list(as_given.plan.warnings)
        if random := [f"'{name}'" for name in names if name not in self.reference]:
            self.warnings.append(f"Not checked, as two runs of the model as given differ there: {', '.join(random)}.")

    def attempt(self, fix: str, subject: Subject) -> None:
        """Keeps the fastest of the fix's variants, if it measurably helps or was asked for."""
        try:
            variants = FIXES[fix](replace(subject, work=_within(subject.work, fix)))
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
            self.best = replace(work, runner=self.as_given.runner, spec=self.as_given.spec)
            self.choices += len(eligible)

    def _try(self, fix: str, name: str, make: Callable[[], Candidate]) -> _Tried:
        if not has_evidence(list(self.reference.values())):
            reason = "It cannot be checked: every output is random, empty or NaN. Give --inputs that make one steady."
            return Attempt(fix, name, "rejected", reason), None
        try:
            return self._judge(fix, make())
        except NotApplicable as why:
            return Attempt(fix, name, "not applicable", str(why)), None
        except RooflightError as error:
            return Attempt(fix, name, "failed", str(error)), None

    def _judge(self, fix: str, candidate: Candidate) -> _Tried:
        error, output = worst_error(self.reference, candidate.work.outputs()[0])
        known_error = error if math.isfinite(error) else None
        attempt = Attempt(
            fix, candidate.change, "rejected", "", self.predictions.get(fix), None, known_error, candidate.notes
        )
        if error > self.allowed:
            return replace(attempt, reason=self._why_rejected(known_error, output)), None
        gain = _race(_within(self.best, fix), candidate.work)
        outcome, reason = _NOT_KEPT[gain.verdict]
        return replace(attempt, outcome=outcome, reason=reason, gain=gain), candidate.work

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
            return predicted_ms(analyse(measure(self.as_given.spec, self.as_given.runner.control.within("As given"))))
        except RooflightError as error:
            self.warnings.append(f"No gain was predicted, as the model could not be profiled. {error}")
            return {}

    def conclude(self, destination: Destination) -> FixReport:
        work = self.as_given
        report = FixReport(work.model.name, work.provider.name, self.allowed, tuple(self.attempts))
        if kept := report.kept:
            # The best of several races is flattered by their noise.
            gain = kept[0].gain if self.choices == 1 else _race(_within(work, "The result"), self.best)
            work.runner.control.report("Writing the model")
            with destination.draft() as draft:
                save_model(self.best.model.proto, self.best.model.folder, draft)
                files = tuple(str(destination.path.with_name(file.name)) for file in sorted(draft.parent.iterdir()))
            report = replace(report, out=files[0], files=files, gain=gain, output_error=kept[-1].output_error)
        return replace(report, warnings=tuple(self.warnings))


def _race(before: Workload, after: Workload) -> Gain:
    (change,) = race_workloads([before, replace(after, runner=before.runner)])
    assert change.before_ms and change.after_ms
    return Gain(change.before_ms, change.after_ms, change.verdict)


def _within(work: Workload, step: str) -> Workload:
    return replace(work, runner=replace(work.runner, control=work.runner.control.within(step)))
