"""What a user asks of a trial of fixes, beyond how to run the model."""

import math
from dataclasses import dataclass

from rooflight.backends.registry import find_provider
from rooflight.errors import RooflightError, suggest
from rooflight.experiments.fix.fixes import REWRITES, fix_dims
from rooflight.experiments.fix.results import PRECISION, SETTINGS
from rooflight.measure.accuracy.results import MetricFunction

IDS = (*REWRITES, PRECISION, SETTINGS)
DEFAULT_TIME_BUDGET_S = 300.0


@dataclass(frozen=True)
class FixRequest:
    only: tuple[str, ...] = ()  # the ids of the fixes to apply, whether or not they are faster
    error_budget: float | None = None
    time_budget_s: float | None = None
    keep: tuple[str, ...] = ()  # patterns of the nodes and modules whose precision must stay
    other_providers: tuple[str, ...] = ()  # to try after the `RunSpec`'s own
    metric_function: MetricFunction | None = None  # it replaces the `RunSpec`'s metric

    def includes(self, fix: str) -> bool:
        # A model with fixed dimensions takes no other sizes, which nobody should find out by surprise.
        return fix in self.only if self.only else fix != fix_dims.ID

    def check(self) -> None:
        """Refuses a request that cannot be right, before any work is done for it."""
        for fix in self.only:
            if fix not in IDS:
                raise RooflightError(
                    "no-such-fix", "There is no fix '{fix}'. {suggestion}", fix=fix, suggestion=suggest(fix, IDS)
                )
        if self.error_budget is not None and not 0 <= self.error_budget < math.inf:
            raise RooflightError(
                "invalid-error-budget",
                "The error budget is an error such as 0.05, and got {budget}. Change {--error-budget}.",
                budget=str(self.error_budget),
            )
        if self.time_budget_s is not None and not 0 < self.time_budget_s < math.inf:
            raise RooflightError(
                "invalid-time-budget",
                "The time budget is a number of seconds above zero, and got {budget}. Change {--time-budget}.",
                budget=str(self.time_budget_s),
            )
        for name in self.other_providers:
            find_provider(name)
