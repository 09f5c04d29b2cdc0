"""Profiles a model, and stores the run."""

from collections.abc import Sequence

from msgspec.structs import replace

from rooflight.api.files import File, SourceFiles
from rooflight.api.runs import OpenedRun, check_model_unchanged, encode_run_file, saving, store
from rooflight.errors import Cancelled, RooflightError
from rooflight.execution.control import Control
from rooflight.experiments import profile as experiment
from rooflight.experiments.lab.refusals import refuse_metric_function, refuse_remote
from rooflight.measure.accuracy.results import MetricFunction
from rooflight.models.converted import save_converted
from rooflight.records.diagnostics import diagnostic
from rooflight.records.run import Run
from rooflight.records.spec import Phase, RunSpec
from rooflight.store import history


def profile(
    spec: RunSpec,
    control: Control,
    *,
    save: File | None = None,
    save_model: File | None = None,
    metric_function: MetricFunction | None = None,
) -> OpenedRun:
    """Measures a model, stores the run, and writes the files that were asked for.

    Args:
        spec: What to measure.
        control: Hears of progress, and can cancel.
        save: Where to write the run file too.
        save_model: Where to write the model, converted to the request's dtype.
        metric_function: The caller's own measure of the output error, in place of the request's metric.

    Returns:
        The new run.

    Raises:
        NotSaved: The model was measured, but a file could not be written.
        RooflightError: The model could not be measured. A file name that cannot be used is refused before measuring.
    """
    if save_model and spec.dtype == "as-is":
        raise RooflightError(
            "nothing-to-convert",
            "{--save-model} writes the converted model, and dtype as-is converts nothing. Choose one with {--dtype}.",
        )
    if save_model:
        refuse_remote(spec, "Saving the converted model")
    writer = SourceFiles(spec).writer()
    run_file = writer.reserve(save) if save else None
    model_file = writer.reserve_model(save_model) if save_model else None
    opened = store(_measure(spec, control, metric_function), spec.model)
    with saving(opened):
        if run_file:
            run_file.write(encode_run_file(opened.run))
        if model_file:
            save_converted(opened.run, model_file)
    return opened


def profile_phases(specs: Sequence[RunSpec], control: Control) -> list[OpenedRun]:
    """Measures a single request, or one for each of a decoder's two phases, whose runs then name each other.

    The first phase is stored as soon as it is measured. If the second fails, the first is returned with a warning.
    """
    if len(specs) == 1:
        return [profile(specs[0], control)]
    first_spec, second_spec = specs
    first = profile(first_spec, control.within(str(first_spec.phase).capitalize()))
    second_spec = replace(second_spec, on=first.run.spec.on)  # Of several like members, one measures both phases.
    try:
        second = _measure(second_spec, control.within(str(second_spec.phase).capitalize()))
    except Cancelled:
        raise Cancelled(f"The {first_spec.phase} had finished, and is in the history.") from None
    except RooflightError as error:
        template = "The {phase} phase could not be measured. {cause}"
        warning = diagnostic("phase-failed", template, phase=second_spec.phase, cause=error)
        return [store(replace(first.run, warnings=(*first.run.warnings, warning)), first_spec.model)]
    return _store_as_pair(first.run, second, first_spec.model)


def profile_other_phase(run: Run, control: Control) -> OpenedRun:
    """Measures the phase that a stored decoder's run lacks, if its model is still the same, and links the two runs."""
    assert run.decoding
    check_model_unchanged(run)
    other = _measure(spec_for_phase(run, "decode" if run.decoding.phase == "prefill" else "prefill"), control)
    if not history.contains(run.id):  # It was deleted meanwhile, and must not come back.
        return store(replace(other, other_phase=run.id))
    stored = history.get(run.id)
    warnings = tuple(warning for warning in stored.warnings if warning.code != "phase-failed")
    return _store_as_pair(replace(stored, warnings=warnings), other, run.spec.model)[1]


def _measure(spec: RunSpec, control: Control, metric_function: MetricFunction | None = None) -> Run:
    if spec.on is None:
        return experiment.measure(spec, control, metric_function=metric_function)
    from rooflight.experiments.lab import remote

    refuse_metric_function(spec, metric_function)
    return remote.measure(spec, control)


def _store_as_pair(first: Run, second: Run, source: str) -> list[OpenedRun]:
    return [store(replace(run, other_phase=other.id), source) for run, other in ((first, second), (second, first))]


def spec_for_phase(run: Run, phase: Phase) -> RunSpec:
    """Returns the request that measures a decoder's run again in another phase, with the same tokens and batch."""
    assert run.decoding
    tokens = run.decoding.cached_tokens or run.decoding.new_tokens
    # The other sizes, and real inputs, suit one phase and contradict the other.
    batch = {name: size for name, size in run.spec.dims.items() if size == run.decoding.batch and size > 1}
    return replace(run.spec, phase=phase, tokens=tokens, dims=batch, shapes={}, inputs=())
