"""A worker's task: runs a decoder whose cache is shared, and says where the cache's buffers are."""

from dataclasses import dataclass

from rooflight.execution.worker.session import SessionSpec, load_and_run
from rooflight.execution.worker.task import Task


@dataclass(frozen=True)
class SharedBuffers(Task):
    session: SessionSpec

    def run(self, job) -> dict:
        session = load_and_run(job, self.session)
        session.run()
        _, *presents = session._binding.get_outputs()
        return {
            "present_is_on_host": [each.device_name() == "cpu" for each in presents],
            "logits": session.outputs()["logits"].ravel()[:200].tolist(),
        }
