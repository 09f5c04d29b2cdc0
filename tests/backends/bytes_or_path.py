"""A worker task, for an interpreter that has the provider."""

import json
import re
from dataclasses import dataclass, replace

import numpy as np

from rooflight.execution.worker.session import SessionSpec, first_run
from rooflight.execution.worker.task import Task


@dataclass(frozen=True)
class Compare(Task):
    session: SessionSpec
    levels: list[str]

    def run(self, job) -> dict:
        return compare(job, self.session, self.levels)


def compare(job, spec, levels):
    from rooflight.backends.onnxruntime.session import OrtSession

    found = {}
    for level in levels:
        target, seen = replace(spec.target, optimization=level), []
        for source in (spec.model, spec.model.read_bytes()):
            session = OrtSession(target, source, job.folder / f"{level}{len(seen)}")
            first_run(session, spec)
            events = json.loads(session.end_trace().read_bytes())
            # Partitions are numbered on through the life of the process.
            placed = [(re.sub(r"\d+", "", e["name"]), e["args"]["provider"]) for e in events if e["cat"] == "Node"]
            seen.append((session.outputs(), [placed, session.assignment()]))
        (by_path, path_placement), (by_bytes, bytes_placement) = seen
        equal = all(np.array_equal(by_path[name], by_bytes[name]) for name in by_path)
        found[level] = {"equal": equal, "path": path_placement, "bytes": bytes_placement}
    return found
