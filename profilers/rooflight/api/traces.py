"""Imports a trace that was recorded elsewhere, and stores it as a run."""

from rooflight.api.files import File, SourceFiles
from rooflight.api.runs import OpenedRun, encode_run_file, saving, store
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
) -> OpenedRun:
    """Makes a run from a trace, stores it, and writes the run file if one was asked for.

    Args:
        trace: A profile from ONNX Runtime, trtexec, benchmark_app or Ascend's profilers.
        control: Hears of progress, and can cancel.
        model: The model that was traced. Without it, some bytes and FLOPs are unknown.
        dram_gbps: The DRAM bandwidth of the machine that recorded it.
        gflops: That machine's peak: one number, or one for each dtype, as in {"fp16": 3e5} or "fp16=3e5,int8=6e5".
        save: Where to write the run file too.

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
    control.check()
    opened = store(run, trace, model)
    if run_file:
        with saving(opened):
            run_file.write(encode_run_file(opened.run))
    return opened
