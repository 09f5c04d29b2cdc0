"""A worker task, for an interpreter that has the provider."""

import json
import re
from pathlib import Path

import numpy as np

from rooflight.backends.onnxruntime.session import OrtSession
from rooflight.execution.worker.session import start
from rooflight.execution.worker.target import Target


def compare(job):
    work, found = job.request["work"], {}
    for level in job.request["levels"]:
        target, seen = Target(**{**work["target"], "optimization": level}), []
        for source in (Path(work["model"]), Path(work["model"]).read_bytes()):
            session = OrtSession(target, source, job.folder / f"{level}{len(seen)}")
            start(session, work)
            events = json.loads(session.end_trace().read_bytes())
            # Partitions are numbered on through the life of the process.
            placed = [(re.sub(r"\d+", "", e["name"]), e["args"]["provider"]) for e in events if e["cat"] == "Node"]
            seen.append((session.outputs(), [placed, session.assignment()]))
        (by_path, path_placement), (by_bytes, bytes_placement) = seen
        equal = all(np.array_equal(by_path[name], by_bytes[name]) for name in by_path)
        found[level] = {"equal": equal, "path": path_placement, "bytes": bytes_placement}
    return found
