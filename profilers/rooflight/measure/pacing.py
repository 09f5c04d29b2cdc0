"""The measurements that explain a paced run: the same calls back to back, and settings that spin less."""

from dataclasses import replace

from msgspec import structs

from rooflight.backends.context import ExecutionContext
from rooflight.backends.observation import Observation, busy_warnings
from rooflight.backends.spinning import less_spinning
from rooflight.backends.static_dims import with_static_dims
from rooflight.backends.tuning import Tweak
from rooflight.errors import RooflightError
from rooflight.execution.worker.settings_trial import TrySettings
from rooflight.models.prepared import PreparedModel
from rooflight.records.calls import KernelSamples, Pacing, SettingTrial
from rooflight.records.diagnostics import Diagnostic, diagnostic

_MAX_RUNS = 30  # No more than these are traced.
_MIN_IDLE_CORES = 0.1  # Less than this between calls is not worth a trial.


def without_pauses(context: ExecutionContext) -> ExecutionContext:
    """Gives the context of the profile from which a paced run takes its kernels' times back to back."""
    spec = structs.replace(context.spec, interval_ms=None, runs=context.spec.runs and min(context.spec.runs, _MAX_RUNS))
    return replace(context.within("Back to back"), spec=spec)


def with_pacing(
    prepared: PreparedModel, context: ExecutionContext, paced: Observation, back_to_back: Observation
) -> Observation:
    calls = paced.calls
    assert calls.interval_ms is not None and calls.idle_cores is not None
    trials, warnings = _try_settings(prepared, context) if calls.idle_cores >= _MIN_IDLE_CORES else ((), ())
    kernels = {kernel.name: KernelSamples(kernel.samples_ms, kernel.tracer_ms) for kernel in back_to_back.kernels}
    pacing = Pacing(calls.interval_ms, calls.idle_cores, tuple(calls.back_to_back_ms), kernels, trials)
    # Each of the three measurements may find the machine busy, which need be said only once.
    said = {warning.code for warning in paced.warnings}
    further = {each.code: each for each in (*back_to_back.warnings, *warnings) if each.code not in said}
    return replace(paced, pacing=pacing, warnings=(*paced.warnings, *further.values()))


def _try_settings(
    prepared: PreparedModel, context: ExecutionContext
) -> tuple[tuple[SettingTrial, ...], tuple[Diagnostic, ...]]:
    spec = context.spec
    tweaks = [Tweak("as it ran"), *less_spinning(context.provider.backend, context.target)]
    if len(tweaks) == 1:
        return (), ()
    contexts = [context.on(context.provider.configure(each.applied_to(spec))) for each in tweaks]
    sessions = [with_static_dims(prepared, each).session_for(prepared) for each in contexts]
    try:
        reply = context.run(TrySettings(sessions))
    except RooflightError as error:
        template = "Threads use the CPU between calls, but the settings that might stop it were not measured. {cause}"
        return (), (diagnostic("spinning-not-tried", template, cause=error),)
    trials = tuple(
        SettingTrial(tweak.name, tuple(latencies_ms), cpu_cores, tweak.threads, tweak.options)
        for tweak, (latencies_ms, cpu_cores) in zip(tweaks, reply.result, strict=True)
    )
    return trials, busy_warnings(reply)
