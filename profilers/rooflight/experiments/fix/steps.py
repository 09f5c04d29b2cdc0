"""The steps of a trial on one provider. Each makes candidates, checks their outputs, and races them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from msgspec import structs

from rooflight.errors import RooflightError
from rooflight.execution.failures import ProviderUnusable
from rooflight.experiments.compare.significance import NOISE_FLOOR
from rooflight.experiments.fix import curve, settings
from rooflight.experiments.fix.baseline import Baseline
from rooflight.experiments.fix.check import ErrorReport
from rooflight.experiments.fix.evaluation import Evaluator, MetricFailed
from rooflight.experiments.fix.fix import Candidate, NotApplicable, Subject
from rooflight.experiments.fix.fixes import REWRITES, fix_dims
from rooflight.experiments.fix.precision.keep import kept_nodes
from rooflight.experiments.fix.precision.results import PrecisionPoint, PrecisionSearch
from rooflight.experiments.fix.precision.search import search_precision
from rooflight.experiments.fix.progress import Progress
from rooflight.experiments.fix.request import FixRequest
from rooflight.experiments.fix.results import PRECISION, PROVIDER, SETTINGS, Attempt, Gain, Outcome
from rooflight.experiments.fix.setup import Setup, quick_race
from rooflight.measure.accuracy.results import finite_or_none
from rooflight.records.diagnostics import Diagnostic, diagnostic

# A gain this small is within one race's noise. It stays on trial, and the last race judges all such gains together.
MIN_SPEEDUP = 1.01
MAX_CHECKED_POINTS = 4
SETTINGS_TURNS = 4

FASTER = diagnostic("faster", "It is faster.")
SLIGHTLY_FASTER = diagnostic("slightly-faster", "It seems a little faster, though within the noise of one race.")
ASKED_FOR = diagnostic("asked-for", "It is not measurably faster. You asked for it, and its outputs match.")
BEATEN = diagnostic("beaten", "Another variant is faster still.")
SLOWER = diagnostic("slower", "It is slower.")
NO_GAIN = diagnostic("no-gain", "It is not measurably faster.")
CANNOT_CHECK = diagnostic(
    "cannot-check", "It cannot be checked: every output is random, empty or NaN. Give {--inputs} that make one steady."
)
NEEDS_BUDGET = diagnostic(
    "needs-error-budget",
    "Lower precision changes the outputs. Say by how much it may, such as 0.05 in {--error-budget}.",
)


@dataclass(frozen=True)
class _Checked:
    """A candidate whose outputs passed the check."""

    setup: Setup
    report: ErrorReport
    change: str
    notes: tuple[str, ...] = ()


class Steps:
    """Holds the best checked setup so far, and all that was tried on the way. A step may be interrupted at any time."""

    def __init__(self, start: Setup, baseline: Baseline, request: FixRequest, dtype: str, progress: Progress) -> None:
        self.start = self.best = start
        self.report: ErrorReport | None = None  # the check of `best`, unless that is the baseline
        self.attempts: list[Attempt] = []
        self.search = PrecisionSearch((), (), None)
        self.chosen_point: PrecisionPoint | None = None
        self._baseline, self._request, self._dtype, self._progress = baseline, request, dtype, progress
        self._provider = start.context.provider.name
        self._unchecked_point: PrecisionPoint | None = None
        self._speedup = 1.0  # of `best`, estimated for the progress line
        self._has_fixed_shapes = False

    def change_provider(self) -> bool:
        """Checks the unchanged model on a provider other than the baseline's. Returns whether it may be used."""
        name = self._provider
        checked = self._check(PROVIDER, name, lambda: Candidate(self.start.prepared, f"run on {name}"))
        if checked:
            (gain,) = self._race(PROVIDER, self._baseline.setup, [checked.setup])
            self._keep(PROVIDER, checked, gain, diagnostic("other-provider", "The fastest result runs on it."))
        return checked is not None

    def rewrite(self, fix: str) -> None:
        """Keeps the fastest of a rewrite's variants, if it helps or was asked for."""
        context = self.best.context.within(fix)
        context.control.report("Reading the graph")
        subject = Subject(
            self.best.prepared, context, bool(self._request.only), self._request.error_budget, self._dtype
        )
        try:
            variants = REWRITES[fix](subject)
        except RooflightError as error:
            self._note_error(fix, "", error)
            return
        passed = [checked for name, make in variants.items() if (checked := self._check(fix, name, make))]
        before = self.best.prepared.model.graph
        first_attempt = len(self.attempts)
        if self._keep_fastest(fix, passed) and fix == fix_dims.ID:
            self._has_fixed_shapes = True
        if self.start is self._baseline.setup:  # The profile is of the baseline's provider.
            for index, checked in enumerate(passed, first_attempt):
                predicted_ms = self._baseline.predict_ms(fix, before, checked.setup.prepared.model.graph)
                self.attempts[index] = structs.replace(self.attempts[index], predicted_ms=predicted_ms)

    def search_precision(self, deadline: float) -> None:
        """Measures the curve of speed against error. `check_precision` then keeps one of its points."""
        budget = self._request.error_budget
        if budget is None:
            self._note(PRECISION, "", "not applicable", NEEDS_BUDGET)
            return
        if not self._baseline.can_check:
            self._note(PRECISION, "", "rejected", CANNOT_CHECK)
            return
        evaluator = self._baseline.evaluator
        if self.start is not self._baseline.setup:  # The search measures errors on its evaluator's provider.
            evaluator = Evaluator(self.start.prepared, self.start.context, evaluator.metric)
        context, keep = self.best.context.within(PRECISION), list(filter(self._still_matches, self._request.keep))
        try:
            self.search = search_precision(
                self.best.prepared, context, evaluator, budget, keep, self._dtype, deadline, self._note_point
            )
        except RooflightError as error:
            self._note_error(PRECISION, "", error)
            return
        self._unchecked_point = self.search.best or self._point_asked_for(budget)
        if self._unchecked_point is None:
            self._explain_no_point(budget)

    def check_precision(self) -> None:
        """Checks the search's best point on inputs that it never saw, and steps back along the curve if it fails."""
        for _ in range(MAX_CHECKED_POINTS):
            point = self._unchecked_point
            if point is None:
                break
            if checked := self._check(PRECISION, "", partial(self.search.build, point)):
                if self._keep_fastest(PRECISION, [checked]):
                    self.chosen_point = point
                saved_ms = [layer.saved_ms for layer in curve.as_layers(self.search, point) if layer.chosen]
                if saved_ms and None not in saved_ms:
                    self.attempts[-1] = structs.replace(self.attempts[-1], predicted_ms=sum(filter(None, saved_ms)))
                break
            checked_error = self.attempts[-1].output_error or point.error
            self._unchecked_point = curve.step_back(self.search.points, point, checked_error, self._allowed_error)
        self._unchecked_point = None
        self._progress.note_result(self._provider, self._speedup, self.report.error if self.report else 0)

    def tune_settings(self) -> None:
        """Races every setting alone, then those that gained together. Only the second race counts as evidence."""
        tweaks = settings.list_tweaks(self.best)
        if not tweaks:
            self._note(SETTINGS, "", "not applicable", diagnostic("no-settings", "No setting is left to try."))
            return
        try:
            gains = self._race(
                SETTINGS, self.best, [settings.apply(each, self.best) for each in tweaks], SETTINGS_TURNS
            )
        except RooflightError as error:
            self._note_error(SETTINGS, "", error)
            return
        ranked = sorted(zip(tweaks, gains, strict=True), key=lambda pair: -pair[1].speedup)
        promising = [tweak for tweak, gain in ranked if gain.speedup > 1 + NOISE_FLOOR]
        for tweak, gain in ranked:
            if tweak not in promising:
                self._note(SETTINGS, tweak.name, "no gain", SLOWER if gain.verdict == "slower" else NO_GAIN, gain=gain)
        if not promising:
            return
        best, together = promising[0], settings.combine(promising)
        finalists = [best] if together == best else [together, best]
        passed = [self._check_setup(SETTINGS, settings.apply(each, self.best), each.name) for each in finalists]
        self._keep_fastest(SETTINGS, list(filter(None, passed)), min_speedup=1 + NOISE_FLOOR)

    def withdraw(self, outcome: Outcome, reason: Diagnostic) -> None:
        """Gives up everything that was kept."""
        self.attempts = [
            structs.replace(each, outcome=outcome, reason=reason) if each.outcome == "kept" else each
            for each in self.attempts
        ]
        self.best, self.report, self.chosen_point = self._baseline.setup, None, None

    @property
    def _allowed_error(self) -> float:
        return self._baseline.allowed_error

    def _still_matches(self, pattern: str) -> bool:
        """Tells whether a node is left for a pattern to keep. A rewrite may have replaced all that it matched."""
        try:
            return bool(kept_nodes(self.best.prepared.model.graph, [pattern]))
        except RooflightError:
            return False

    def _note_point(self, point: PrecisionPoint) -> None:
        """Remembers the search's best point, so that it survives an interruption."""
        self.search = replace(self.search, points=(*self.search.points, point), best=point)
        self._unchecked_point = point
        self._progress.note_result(self._provider, self._speedup * point.speedup, point.error)

    def _point_asked_for(self, budget: float) -> PrecisionPoint | None:
        within = [point for point in self.search.points if point.error <= budget and self._request.only]
        return max(within, key=lambda point: point.speedup, default=None)

    def _explain_no_point(self, budget: float) -> None:
        closest = min(self.search.points, key=lambda point: point.error, default=None)
        if closest is None or closest.error <= budget:
            reason = diagnostic(
                "no-faster-precision", "No lower precision is both faster and safely within the budget."
            )
            self._note(PRECISION, "", "no gain", reason)
            return
        reason = diagnostic(
            "precision-past-budget",
            "The smallest error found is {error:number}, which is past the error budget of {budget}.",
            error=closest.error,
            budget=f"{budget:g}",
        )
        self._note(PRECISION, closest.candidate.change, "rejected", reason, output_error=finite_or_none(closest.error))

    def _check(self, fix: str, name: str, make: Callable[[], Candidate]) -> _Checked | None:
        """Makes a candidate and checks it. If it does not pass, the attempt is noted with the reason."""
        try:
            candidate = make()
        except RooflightError as error:
            self._note_error(fix, name, error)
            return None
        setup = replace(self.best, prepared=candidate.prepared)
        if candidate.computes_in:
            setup = setup.with_settings(dtype=candidate.computes_in)
        return self._check_setup(fix, setup, candidate.change, candidate.notes)

    def _check_setup(self, fix: str, setup: Setup, change: str, notes: tuple[str, ...] = ()) -> _Checked | None:
        setup.context.control.report(f"{fix}: Checking the outputs")
        if not self._baseline.can_check:
            self._note(fix, change, "rejected", CANNOT_CHECK)
            return None
        same_shapes_only = self._has_fixed_shapes or fix == fix_dims.ID
        try:
            report = self._baseline.evaluator.check(setup.prepared, same_shapes_only, setup.context.target)
        except RooflightError as error:
            self._note_error(fix, change, error)
            return None
        if reason := self._baseline.why_rejected(report):
            outcome: Outcome = "failed" if report.failures else "rejected"
            self._note(fix, change, outcome, reason, output_error=finite_or_none(report.error), notes=notes)
            return None
        return _Checked(setup, report, change, notes)

    def _keep_fastest(self, fix: str, passed: Sequence[_Checked], min_speedup: float = MIN_SPEEDUP) -> bool:
        """Races the candidates against the best so far, notes an attempt for each, and says if one was kept."""
        try:
            gains = self._race(fix, self.best, [each.setup for each in passed])
        except RooflightError as error:
            for checked in passed:
                self._note_error(fix, checked.change, error)
            return False
        fastest = max(gains, key=lambda gain: gain.speedup, default=None)
        is_asked_for = bool(self._request.only) and fix != SETTINGS
        before = self.best
        for checked, gain in zip(passed, gains, strict=True):
            helps = gain.speedup > min_speedup
            if gain is fastest and (helps or is_asked_for):
                reason = FASTER if gain.verdict == "faster" else ASKED_FOR if is_asked_for else SLIGHTLY_FASTER
                self._keep(fix, checked, gain, reason)
            elif helps:
                self._note_raced(fix, checked, gain, "beaten", BEATEN)
            else:
                self._note_raced(fix, checked, gain, "no gain", SLOWER if gain.verdict == "slower" else NO_GAIN)
        return self.best is not before

    def _race(self, fix: str, before: Setup, others: Sequence[Setup], turns: int = 6) -> list[Gain]:
        return quick_race(before, others, self.start.context.executor.within(fix), turns)

    def _keep(self, fix: str, checked: _Checked, gain: Gain, reason: Diagnostic) -> None:
        self._note_raced(fix, checked, gain, "kept", reason)
        self.best, self.report = checked.setup, checked.report
        self._speedup *= gain.speedup
        self._progress.note_result(self._provider, self._speedup, checked.report.error)

    def _note_raced(self, fix: str, checked: _Checked, gain: Gain, outcome: Outcome, reason: Diagnostic) -> None:
        self._note(fix, checked.change, outcome, reason, gain, checked.report.error, checked.notes)

    def _note_error(self, fix: str, change: str, error: RooflightError) -> None:
        """Notes a fix's failure, so that the trial goes on. A mistake in the request ends the trial."""
        if isinstance(error, MetricFailed | ProviderUnusable):
            raise error
        self._note(fix, change, "not applicable" if isinstance(error, NotApplicable) else "failed", error.diagnostic)

    def _note(
        self,
        fix: str,
        change: str,
        outcome: Outcome,
        reason: Diagnostic,
        gain: Gain | None = None,
        output_error: float | None = None,
        notes: tuple[str, ...] = (),
    ) -> None:
        self.attempts.append(Attempt(fix, change, outcome, reason, self._provider, None, gain, output_error, notes))
