"""What a precision search finds."""

from dataclasses import dataclass, field

from rooflight.experiments.fix.fix import Candidate


@dataclass(frozen=True)
class LayerOption:
    """One recipe for one layer. A layer has a row for each recipe that was measured on it."""

    name: str  # It is the node's name.
    module: str  # It is empty if the model does not say.
    op: str
    recipe: str
    error: float | None  # This estimates the relative L2 of the outputs when only this layer is changed.
    saved_ms: float | None  # It is timed on the layer alone, and is negative if the recipe is slower.
    chosen: bool = False  # The best point uses it.


@dataclass(frozen=True)
class PrecisionPoint:
    """One model on the curve of speed against error."""

    error: float  # It is in the evaluator's metric, on the samples that the search may see.
    speedup: float  # It is measured against the model that the search was given, in a short race.
    plan: dict[str, str]  # It gives the recipe of each layer that changes.
    candidate: Candidate = field(repr=False, compare=False)  # Its files last as long as the context.


@dataclass(frozen=True)
class PrecisionSearch:
    layers: tuple[LayerOption, ...]
    points: tuple[PrecisionPoint, ...]  # They are in order of rising error. Some may be past the budget.
    best: PrecisionPoint | None  # It is the fastest that keeps the budget with a margin, if any does.
    notes: tuple[str, ...] = ()  # They are about the search. Each candidate has the notes on its own model.

    def build(self, point: PrecisionPoint) -> Candidate:
        """Returns the model of any point, so that a caller can step back from `best` or write another."""
        return point.candidate
