"""The worker's side of a conversion."""

from importlib import import_module
from pathlib import Path

import msgspec

from rooflight.execution.worker.job import Job, Json
from rooflight.models.dtypes.census import stored_type
from rooflight.models.dtypes.draft import Draft
from rooflight.models.dtypes.order import Order
from rooflight.models.weights import save_model


def convert(job: Job) -> Json:
    """Takes an Order and gives an Outcome."""
    order = msgspec.convert(job.request, Order)
    draft = Draft(job, order)
    job.report(f"Converting to {order.dtype}")
    stored = stored_type(draft)
    outcome = import_module(f"rooflight.models.dtypes.recipes.{order.recipe}").apply(draft)
    if outcome.converted_nodes:
        job.report("Saving the converted model")
        draft.settle()
        save_model(draft.model, draft.folder, Path(order.save_to))
        input_types = tuple(draft.input_types.items())
        outcome = msgspec.structs.replace(outcome, notes=tuple(draft.notes), input_types=input_types)
        stored = stored_type(draft)
    return dict(msgspec.to_builtins(msgspec.structs.replace(outcome, stored=stored)))
