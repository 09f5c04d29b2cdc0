"""What the check of a changed model found, and whether that is within an error budget."""

import math
from dataclasses import dataclass
from typing import Literal

from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.graph import Graph

# The relative L2 that another order of the same arithmetic can cause, by the coarsest float type in the model.
_ROUNDING = {"bfloat16": 4e-2, "float16": 5e-3}
_ROUNDING_FP32 = 1e-4
# Where the budget is not a relative L2, a variation may be this many times as far off as the worst held-out sample.
VARIATION_FACTOR = 2


def rounding_allowance(graph: Graph) -> float:
    dtypes = {value.dtype for value in graph.values.values()}
    return next((error for dtype, error in _ROUNDING.items() if dtype in dtypes), _ROUNDING_FP32)


@dataclass(frozen=True)
class SampleError:
    sample: str
    error: float


@dataclass(frozen=True)
class Variation:
    """The result on one input of a kind that the samples may not cover."""

    kind: Literal["size", "padding"]
    name: str  # such as "a mask padded on the left"
    error: float  # relative L2, or by the user's function; infinite if the model did not run
    failure: str | None = None  # what the runtime said


@dataclass(frozen=True)
class ErrorReport:
    """How far a model is from the original on inputs that the search never saw. An infinite error is a failure."""

    metric: str  # a metric's name, or "function"
    error: float  # over all the held-out samples together, for the worst output
    margin: float  # two standard errors: how much higher `error` may be on other samples like these
    output: str | None  # the worst one
    worst: SampleError
    l2: float | None
    cosine: float | None
    top1: float | None  # the share of rows of scores whose best class is the same
    samples: int
    held_out: bool  # False if there was one real sample, which the search saw too
    from_real_data: bool
    variations: tuple[Variation, ...] = ()
    variation_limit: float = 0  # the error that any variation may have, however small the budget
    failures: tuple[tuple[str, str], ...] = ()  # each input on which only the original ran, and the runtime's words
    notes: tuple[Diagnostic, ...] = ()  # what could not be checked, and what else to bear in mind

    def is_within(self, budget: float) -> bool:
        return self.why_rejected(budget) is None

    def why_rejected(self, budget: float) -> Diagnostic | None:
        """Returns the reason why the model does not keep the budget, or None if it does."""
        if self.failures:
            name, said = self.failures[0]
            template = "It does not run on {input}, and the model as given does. The runtime said: {said}"
            return diagnostic("check-did-not-run", template, input=name, said=said)
        if not math.isfinite(self.error):
            template = "On {input}, an output changed its shape, or is no longer finite or no longer zero."
            return diagnostic("check-not-comparable", template, input=self.worst.sample or "these inputs")
        if self.error > budget:
            template = "Its error is {error:number}, which is past the {budget} allowed."
            return diagnostic("check-past-budget", template, error=self.error, budget=f"{budget:g}")
        if self.error + self.margin > budget:
            return diagnostic(
                "check-near-budget",
                "Its error is {error:number} ± {margin:number}, so other samples may be past the {budget} allowed.",
                error=self.error,
                margin=self.margin,
                budget=f"{budget:g}",
            )
        # Variations are measured by L2 or by the user's function, so a budget in another metric says nothing of them.
        limit = max(self.variation_limit, budget if self.metric in ("l2", "function") else 0)
        worst = max(self.variations, key=lambda each: each.error, default=None)
        if worst and not math.isfinite(worst.error):
            template = "With {input}, an output changed its shape, or is no longer finite or no longer zero."
            return diagnostic("check-variation-not-comparable", template, input=worst.name)
        if worst and worst.error > limit:
            template = "With {input} its error is {error:number}, which is past the {limit:number} allowed there."
            return diagnostic("check-variation-wrong", template, input=worst.name, error=worst.error, limit=limit)
        return None
