"""Writes out the graph that ONNX Runtime would execute, with its weights."""

from pathlib import Path

from rooflight.worker.job import Job, Json
from rooflight.worker.ort_session import OrtSession
from rooflight.worker.target import Target


def executed(job: Job) -> Json:
    job.report("Loading the model")
    OrtSession(Target(**job.request["target"]), Path(job.request["model"]), executed=job.folder / "run.onnx")
    return {"executed": str(job.folder / "run.onnx")}
