"""Profiles a model, and stores the run."""

from collections.abc import Sequence

from msgspec.structs import replace

from rooflight.api.files import File, SourceFiles
from rooflight.api.runs import OpenedRun, encode_run_file, saving, store
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.experiments import profile as experiment
from rooflight.models.converted import save_converted
from rooflight.records.run import Run
from rooflight.records.spec import Phase, RunSpec


def profile(spec: RunSpec, control: Control, *, save: File | None = None, save_model: File | None = None) -> OpenedRun:
    """Measures a model, stores the run, and writes the files that were asked for.

    Args:
        spec: What to measure.
        control: Hears of progress, and can cancel.
        save: Where to write the run file too.
        save_model: Where to write the model, converted to the request's dtype.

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
    writer = SourceFiles(spec).writer()
    run_file = writer.reserve(save) if save else None
    model_file = writer.reserve_model(save_model) if save_model else None
    opened = store(experiment.measure(spec, control), spec.model)
    with saving(opened):
        if run_file:
            run_file.write(encode_run_file(opened.run))
        if model_file:
            save_converted(opened.run, model_file)
    return opened


def profile_phases(specs: Sequence[RunSpec], control: Control) -> list[OpenedRun]:
    """Measures a request for each phase of a decoder, or a single request. Nothing is stored unless all succeed."""
    if len(specs) == 1:
        return [profile(specs[0], control)]
    runs = [experiment.measure(spec, control.within(str(spec.phase).capitalize())) for spec in specs]
    return [store(run, spec.model) for run, spec in zip(runs, specs, strict=True)]


def spec_for_phase(run: Run, phase: Phase) -> RunSpec:
    """Returns the request that measures a decoder's run again in another phase, with the same tokens and batch."""
    assert run.decoding
    tokens = run.decoding.cached_tokens or run.decoding.new_tokens
    # The other sizes, and real inputs, suit one phase and contradict the other.
    batch = {name: size for name, size in run.spec.dims.items() if size == run.decoding.batch and size > 1}
    return replace(run.spec, phase=phase, tokens=tokens, dims=batch, shapes={}, inputs=())
