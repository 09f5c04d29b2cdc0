"""Imports a trace that was recorded elsewhere, and stores it as a run."""

from rooflight.api.files import File, SourceFiles
from rooflight.api.runs import OpenedRun, encode_run_file, saving, store
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.experiments.import_trace import trace as experiment
from rooflight.experiments.import_trace.peaks import Peaks
from rooflight.records.spec import RunSpec
from rooflight.store.paths import user_path


def import_trace(
    trace: File,
    control: Control,
    *,
    model: str | None = None,
    dram_gbps: float | None = None,
    gflops: Peaks | None = None,
    save: File | None = None,
    must_match: bool = False,
) -> OpenedRun:
    """Makes a run from a trace, stores it, and writes the run file if one was asked for.

    Args:
        trace: A profile from ONNX Runtime, trtexec, benchmark_app or Ascend's profilers.
        control: Hears of progress, and can cancel.
        model: The model that was traced. Without it, some bytes and FLOPs are unknown.
        dram_gbps: The DRAM bandwidth of the machine that recorded it.
        gflops: That machine's peak: one number, or one for each dtype, as in {"fp16": 3e5} or "fp16=3e5,int8=6e5".
        save: Where to write the run file too.
        must_match: Whether a model that is not the traced one is an error. Otherwise it is left out, with a warning.

    Returns:
        The new run.

    Raises:
        NotSaved: The trace was imported, but the run file could not be written.
        RooflightError: The trace or the model cannot be read, or `save` would replace one of them.
    """
    writer = SourceFiles(RunSpec(model or "")).including(trace).writer()
    run_file = writer.reserve(save) if save else None
    control.report("Reading the trace")
    run = experiment.import_trace(user_path(trace), model, dram_gbps, gflops)
    if must_match and model and not run.graph.nodes:
        raise RooflightError(
            "model-does-not-match",
            "{trace} was not recorded from {model}: its ops are not that model's nodes. "
            "Give the right one as {--model}, or import the trace without one.",
            trace=user_path(trace).name,
            model=user_path(model).name,
        )
    control.check()
    opened = store(run, trace, model)
    if run_file:
        with saving(opened):
            run_file.write(encode_run_file(opened.run))
    return opened
