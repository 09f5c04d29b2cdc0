"""Makes a model faster in steps, and writes the best result whose outputs passed the check.

Exact rewrites go first, as they change which layers there are. Precision follows, and is checked on inputs that its
search never saw. Settings go last, because the best ones depend on the final graph. A fresh race then judges the whole.
"""

import math
import time
from pathlib import Path

from msgspec import structs

from rooflight.backends.options import option_warnings
from rooflight.errors import Cancelled, RooflightError
from rooflight.execution.control import Control
from rooflight.execution.failures import ProviderUnusable
from rooflight.execution.lock import exclusive
from rooflight.experiments.compare.significance import NOISE_FLOOR
from rooflight.experiments.fix import curve, settings
from rooflight.experiments.fix.baseline import Baseline, as_output_check, load
from rooflight.experiments.fix.fixes import REWRITES, fix_dims
from rooflight.experiments.fix.progress import OutOfTime, Progress
from rooflight.experiments.fix.request import DEFAULT_TIME_BUDGET_S, FixRequest
from rooflight.experiments.fix.results import PRECISION, PROVIDER, SETTINGS, Attempt, FixReport, Gain, Stop
from rooflight.experiments.fix.setup import Setup, busy_warnings, full_race, quick_race, reconfigure
from rooflight.experiments.fix.steps import Steps
from rooflight.measure.checks import check_spec
from rooflight.measure.prepare import open_context
from rooflight.measure.profile import with_absolute_paths
from rooflight.models.files_read import files_read
from rooflight.models.weights import save_model
from rooflight.records.diagnostics import diagnostic
from rooflight.records.spec import RunSpec
from rooflight.store.writer import Destination, Writer

# The shares of the time budget by which the precision search and then all steps must end. The rest is the last race's.
PRECISION_SHARE, STEPS_SHARE = 0.6, 0.85
LAST_RACE_S = 60
DTYPE_TO_TRY = (
    "Speed and error are against the model as given, not one converted to {dtype}. In a search for lower precision, "
    "{--dtype} only names the dtype to try."
)
PACED = (
    "Every race made one call every {interval:ms}, and was judged on latency alone. Profile with {--interval} to see "
    "which settings save CPU. Predictions, and the times of single layers, are for calls back to back."
)


def try_fixes(spec: RunSpec, out: Path, request: FixRequest, control: Control) -> FixReport:
    """Writes to `out` the fixes that measurably help or, of those named in `only`, the ones whose outputs match.

    If precision is searched, a dtype in `spec` is the one to try. Otherwise the model is converted to it first.
    After a Cancel or Ctrl-C it writes the best result so far, and passes the interruption on only if there is none.
    """
    request.check()
    check_spec(spec)
    destination = Writer(lambda: files_read(spec)).reserve_model(out)
    searches_precision = PRECISION in request.only or (not request.only and request.error_budget is not None)
    start_spec = structs.replace(spec, dtype="as-is") if searches_precision else spec
    progress = Progress(control)
    with open_context(start_spec, progress.control()) as context, exclusive(control, spec.timeout_s):
        began = time.monotonic()
        baseline = Baseline(load(context), request)
        if start_spec != spec:
            baseline.warnings.append(diagnostic("dtype-to-try", DTYPE_TO_TRY, dtype=spec.dtype))
        if spec.interval_ms:
            baseline.warnings.append(diagnostic("paced-races", PACED, interval=spec.interval_ms))
        spec = with_absolute_paths(spec, baseline.setup.prepared.model.graph, context.target)
        trial = _Trial(spec, request, baseline, progress, began)
        try:
            trial.run_steps()
            gain = trial.finish()
        except (Cancelled, KeyboardInterrupt):
            trial.stopped, progress.obeys_cancel = "cancelled", False
            gain = trial.finish()
            if gain is None:
                raise
        progress.obeys_cancel = False
        return trial.write(destination, gain)


class _Trial:
    def __init__(
        self, spec: RunSpec, request: FixRequest, baseline: Baseline, progress: Progress, began: float
    ) -> None:
        self.stopped: Stop | None = None
        self._spec, self._request, self._baseline, self._progress, self._began = (
            spec,
            request,
            baseline,
            progress,
            began,
        )
        self._ends = began + (request.time_budget_s or DEFAULT_TIME_BUDGET_S)
        self._by_provider = [self._steps_from(baseline.setup)]
        self._winner = self._by_provider[0]
        self._unusable_providers: list[Attempt] = []

    def run_steps(self) -> None:
        """Runs the steps on each provider in turn, with an equal share of the time that is left."""
        others = self._request.other_providers
        self._run_on(self._by_provider[0], shares=1 + len(others))
        for index, name in enumerate(others):
            if steps := self._start_on(name):
                self._run_on(steps, shares=len(others) - index)

    def _run_on(self, steps: Steps, shares: int) -> None:
        request, now = self._request, time.monotonic()
        seconds = (self._ends - now) / shares
        if request.time_budget_s or not request.only:  # A fix that was asked for may take as long as it needs.
            self._progress.deadline = now + STEPS_SHARE * seconds
        try:
            for fix in REWRITES:
                if request.includes(fix) and fix != fix_dims.ID:
                    steps.rewrite(fix)
            if request.includes(PRECISION):
                steps.search_precision(deadline=now + PRECISION_SHARE * seconds)
                with self._progress.without_deadline():
                    steps.check_precision()
            if request.includes(fix_dims.ID):  # It waits for the search, which runs samples of other sizes.
                steps.rewrite(fix_dims.ID)
            if request.includes(SETTINGS):
                steps.tune_settings()
        except OutOfTime:
            self.stopped = "time budget"
        finally:
            self._progress.deadline = math.inf

    def _start_on(self, name: str) -> Steps | None:
        """Returns the steps on a further provider, unless it does not run the model or gives other outputs."""
        context = reconfigure(self._baseline.setup.context.within(name), provider=name)
        try:
            steps = self._steps_from(load(context))
        except RooflightError as error:
            reason = error.diagnostic
            if isinstance(error, ProviderUnusable):
                reason = context.provider.explain_unusable(str(error), absent=error.code == "provider-absent")
            self._unusable_providers.append(Attempt(PROVIDER, f"run on {name}", "failed", reason, name))
            return None
        self._by_provider.append(steps)
        return steps if steps.change_provider() else None

    def _steps_from(self, start: Setup) -> Steps:
        return Steps(start, self._baseline, self._request, self._spec.dtype, self._progress)

    def finish(self) -> Gain | None:
        """Returns the best result's gain from a fresh race, as the best of many races is flattered by their noise.

        Returns None if there is no result, or if that race does not bear it out.
        """
        for steps in self._by_provider:
            steps.check_precision()  # An interruption may have left a point unchecked.
        finalists = [steps for steps in self._by_provider if steps.report]
        if not finalists:
            return None
        original = self._baseline.setup
        executor = original.context.executor.within("The result")
        self._winner = finalists[0]
        if len(finalists) > 1:
            gains = quick_race(original, [steps.best for steps in finalists], executor)
            self._winner, _ = max(zip(finalists, gains, strict=True), key=lambda pair: pair[1].speedup)
        seconds = 0 if self.stopped == "cancelled" else min(LAST_RACE_S, (self._ends - time.monotonic()) / 2)
        gain = full_race(original, self._winner.best, executor, seconds)
        self._baseline.warnings += busy_warnings()
        for steps in finalists:
            if steps is not self._winner:
                steps.withdraw("beaten", diagnostic("provider-beaten", "Another provider's result is faster."))
        if self._is_worth_writing(gain):
            return gain
        template = "In a fresh race, the fixes that had been kept did not gain together: {gain}."
        self._winner.withdraw("no gain", diagnostic("no-gain-together", template, gain=gain))
        return None

    def _is_worth_writing(self, gain: Gain) -> bool:
        kept = [attempt for attempt in self._winner.attempts if attempt.outcome == "kept"]
        if gain.verdict == "faster" or any(each.id in self._request.only and each.id != SETTINGS for each in kept):
            return True
        # On a noisy machine the last race may not decide. It is enough then that it agrees with the steps' own races.
        had_clear_gain = any(each.gain and each.gain.verdict == "faster" for each in kept)
        return gain.speedup > 1 + (NOISE_FLOOR if had_clear_gain else 2 * NOISE_FLOOR)

    def write(self, destination: Destination, gain: Gain | None) -> FixReport:
        """Writes the result, if there is one, and returns the report."""
        steps, original = self._winner, self._baseline.setup.prepared
        context = steps.best.context
        caveats = context.provider.caveats(context.target)
        files: tuple[str, ...] = ()
        if steps.report:
            context.control.report("Writing the model")
            with destination.draft() as draft:
                save_model(steps.best.prepared.model.proto, steps.best.prepared.model.folder, draft)
                files = tuple(str(destination.path.with_name(file.name)) for file in sorted(draft.parent.iterdir()))
        return FixReport(
            model=original.model.name,
            provider=context.provider.name,
            allowed_error=self._baseline.allowed_error,
            attempts=(*(attempt for each in self._by_provider for attempt in each.attempts), *self._unusable_providers),
            spec=self._spec,
            inputs=original.plan.infos,
            decoding=original.plan.decoding,
            converted_to=original.conversion.requested if original.conversion.converted_nodes else None,
            out=files[0] if files else None,
            files=files,
            gain=gain,
            check=as_output_check(steps.report) if steps.report else None,
            settings=settings.describe(steps.best) if steps.report else None,
            layers=curve.as_layers(steps.search, steps.chosen_point),
            curve=curve.as_curve(steps.search, steps.chosen_point),
            stopped=self.stopped,
            elapsed_s=time.monotonic() - self._began,
            warnings=(
                *self._baseline.warnings,
                *option_warnings(context.provider, self._spec.options),
                *(diagnostic("provider-caveat", "{caveat}.", caveat=each) for each in caveats),
                *(steps.report.notes if steps.report else ()),
                *(diagnostic("precision-note", "{note}", note=note) for note in steps.search.notes),
            ),
        )
