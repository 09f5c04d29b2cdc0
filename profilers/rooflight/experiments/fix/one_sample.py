"""Judges changed models against the original by relative L2, on the one set of inputs that is timed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rooflight.backends.context import ExecutionContext
from rooflight.execution.worker.target import Target
from rooflight.models.outputs import output_differences
from rooflight.models.prepared import PreparedModel
from rooflight.records.diagnostics import Diagnostic, diagnostic


@dataclass(frozen=True)
class ErrorReport:
    error: float  # of the worst output
    from_real_data: bool

    def why_rejected(self, budget: float) -> Diagnostic | None:
        if not math.isfinite(self.error):
            template = "An output changed its shape, or is no longer finite or no longer zero."
            return diagnostic("check-not-comparable", template)
        if self.error > budget:
            template = "Its error is {error:number}, which is past the {budget} allowed."
            return diagnostic("check-past-budget", template, error=self.error, budget=f"{budget:g}")
        return None


class Evaluator:
    def __init__(self, original: PreparedModel, context: ExecutionContext) -> None:
        self._original, self._context = original, context
        names, runs = original.model.graph.outputs, context.outputs(original, 2)
        steady = output_differences(runs, runs[0])
        self.random_outputs = [name for name in names if steady[name].status == "random"]
        self.can_check = any(steady[name].has_evidence for name in names)
        self._reference = {name: runs[0][name] for name in names if name not in self.random_outputs}

    def search_errors(self, models: Sequence[Path], max_samples: int | None = None) -> list[float]:
        return [self.check(replace(self._original, path=path), self._context.target).error for path in models]

    def check(self, candidate: PreparedModel, target: Target) -> ErrorReport:
        differences = output_differences([self._reference], self._context.on(target).outputs(candidate)[0])
        return ErrorReport(max(each.error for each in differences.values()), self._original.plan.has_given_values)
