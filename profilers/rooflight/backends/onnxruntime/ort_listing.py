"""Writes out the graph that ONNX Runtime would execute, with its weights."""

from pathlib import Path

from rooflight.backends.onnxruntime.session import OrtSession
from rooflight.execution.worker.job import Job, Json
from rooflight.execution.worker.target import Target


def executed(job: Job) -> Json:
    job.report("Loading the model")
    OrtSession(Target(**job.request["target"]), Path(job.request["model"]), executed=job.folder / "run.onnx")
    return {"executed": str(job.folder / "run.onnx")}
