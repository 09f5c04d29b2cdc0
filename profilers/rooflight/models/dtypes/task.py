"""The worker's side of a conversion."""

from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

from rooflight.execution.worker.task import Job, Task
from rooflight.models.dtypes.census import stored_type
from rooflight.models.dtypes.draft import Draft
from rooflight.models.dtypes.order import Order, Outcome
from rooflight.models.weights import save_model


@dataclass(frozen=True)
class Convert(Task[Outcome]):
    order: Order

    def run(self, job: Job) -> Outcome:
        return convert(job, self.order)


def convert(job: Job, order: Order) -> Outcome:
    draft = Draft(job, order)
    job.report(f"Converting to {order.dtype}")
    stored = stored_type(draft)
    outcome: Outcome = import_module(f"rooflight.models.dtypes.recipes.{order.recipe}").apply(draft)
    if outcome.converted_nodes:
        job.report("Saving the converted model")
        draft.settle()
        save_model(draft.model, draft.folder, Path(order.save_to))
        input_types = tuple(draft.input_types.items())
        outcome = replace(outcome, notes=tuple(draft.notes), input_types=input_types)
        stored = stored_type(draft)
    return replace(outcome, stored=stored)
