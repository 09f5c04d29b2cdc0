"""Writes the inputs on which models are compared."""

from functools import cached_property

from rooflight.backends.context import ExecutionContext
from rooflight.execution.worker.values import save_values
from rooflight.measure.accuracy.tasks import Case, Step
from rooflight.models.prepared import PreparedModel

DRAWS = 4  # of guessed inputs, for the search and again for the check


class Cases:
    """Splits a model's inputs into those that a search may see and those that are held out for the check."""

    def __init__(self, original: PreparedModel, context: ExecutionContext) -> None:
        self._original, self._context = original, context

    @cached_property
    def for_search(self) -> list[Case]:
        return [self._draw(DRAWS + index) for index in range(DRAWS)]

    @cached_property
    def held_out(self) -> list[Case]:
        return [self._draw(index) for index in range(DRAWS)]

    def _draw(self, index: int) -> Case:
        path = self._context.new_folder() / "feeds.npz"
        save_values(path, self._original.plan.feeds(self._context.spec.seed + index))
        return Case(f"draw {index + 1}", (Step(path),), tuple(self._original.model.graph.outputs))
