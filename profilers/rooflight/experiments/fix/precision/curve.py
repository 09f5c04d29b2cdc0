"""Measures candidates, and keeps the curve of speed against error that they make."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs

from rooflight.backends.context import ExecutionContext
from rooflight.execution.worker.session import SessionSpec
from rooflight.execution.worker.target import Target
from rooflight.experiments.compare.ab_benchmark import run_round
from rooflight.experiments.fix.evaluation import Evaluator
from rooflight.experiments.fix.fix import Candidate
from rooflight.experiments.fix.precision.padding import padded_copies
from rooflight.experiments.fix.precision.results import PrecisionPoint
from rooflight.models.dtypes.mixed.recipes import Plan
from rooflight.models.prepared import PreparedModel

logger = logging.getLogger(__name__)

SAFE_SHARE = 0.94  # Beside the sampling margin, this much of the budget allows for inputs of other sizes.
RACE_TURNS = 4
RACE_NOISE = 0.05
SAVING_WORTH_ERROR = 1.015  # Of two points that tie in the race, the less accurate must save this much more time.
JUDGING_SHARE = 0.4
MAX_PADDED_SAMPLES = 3


class Curve:
    """The recipes are fitted on some of the search's samples and judged on the others, which they cannot overfit."""

    def __init__(
        self,
        prepared: PreparedModel,
        context: ExecutionContext,
        evaluator: Evaluator,
        budget: float,
        on_better: Callable[[PrecisionPoint], None],
    ) -> None:
        self._prepared, self._context, self._evaluator, self._on_better = prepared, context, evaluator, on_better
        samples = evaluator.calibration_feeds
        self.judging_samples = samples[: math.ceil(JUDGING_SHARE * len(samples))]
        self.fitting_samples = samples[len(self.judging_samples) :] or list(samples)
        self.fitting_samples += self._save_padded(self.fitting_samples[:MAX_PADDED_SAMPLES])
        self._padded_evaluator = self._evaluator_on_padded(self.judging_samples[:MAX_PADDED_SAMPLES])
        self.allowed_error = SAFE_SHARE * budget
        self.points: list[PrecisionPoint] = []
        self.best: PrecisionPoint | None = None
        self._best_saved_ms: float | None = None

    def measure(self, candidate: Candidate, plan: Plan, saved_ms: float | None = None) -> float:
        """Adds a point, unless the candidate fails. Returns its error with the sampling margin, or infinity.

        `saved_ms` is the saving that the layers' own times predict. It decides between points that tie in the race.
        """
        target = self._target_for(candidate)
        if target == self._context.target:
            ((error, margin),) = self._evaluator.search_estimates([candidate.prepared.path], len(self.judging_samples))
            if self._padded_evaluator:  # What padding adds to the error is one more thing to leave a margin for.
                margin = max(margin, self._padded_evaluator.search_errors([candidate.prepared.path])[0] - error)
        else:
            report = self._evaluator.check(candidate.prepared, target=target)
            error, margin = report.error, report.margin
        if not math.isfinite(error):
            logger.debug("%s did not run, or its outputs are not finite", candidate.change)
            return math.inf
        point = PrecisionPoint(error, self._race(candidate.prepared, target), plan, candidate)
        if self._contradicts_prediction(point, saved_ms):  # One race may meet a busy moment, so the next one stands.
            point = replace(point, speedup=self._race(candidate.prepared, target))
        logger.debug("%s: error %.4g ± %.2g, %.3g times as fast", candidate.change, error, margin, point.speedup)
        self.points.append(point)
        if error + margin <= self.allowed_error and self._beats_best(point, saved_ms):
            self.best, self._best_saved_ms = point, saved_ms
            self._on_better(point)
        return error + margin

    def _save_padded(self, samples: list[Path]) -> list[Path]:
        return [self._context.save_feeds(tokens) for tokens in padded_copies(self._prepared, samples)]

    def _evaluator_on_padded(self, samples: list[Path]) -> Evaluator | None:
        folder = self._context.new_folder()
        for index, tokens in enumerate(padded_copies(self._prepared, samples)):
            for twin in "ab":  # An evaluator holds every other sample back from the search.
                np.savez(folder / f"{index}{twin}.npz", allow_pickle=False, **tokens)
        if not any(folder.iterdir()):
            return None
        spec = structs.replace(self._context.spec, inputs=(str(folder),))
        return Evaluator(self._prepared, replace(self._context, spec=spec), self._evaluator.metric)

    def _contradicts_prediction(self, point: PrecisionPoint, saved_ms: float | None) -> bool:
        if self.best is None or saved_ms is None or self._best_saved_ms is None:
            return False
        ratio = point.speedup / self.best.speedup
        return abs(ratio - 1) > RACE_NOISE and (ratio > 1) != (saved_ms > self._best_saved_ms)

    def _beats_best(self, point: PrecisionPoint, saved_ms: float | None) -> bool:
        if self.best is None:
            return point.speedup > 1
        ratio = point.speedup / self.best.speedup
        if saved_ms is None or self._best_saved_ms is None or abs(ratio - 1) > RACE_NOISE:
            return ratio > 1
        factor = SAVING_WORTH_ERROR if point.error > self.best.error else 1 / SAVING_WORTH_ERROR
        return saved_ms > factor * self._best_saved_ms and point.speedup > 1

    def _target_for(self, candidate: Candidate) -> Target:
        """Returns the target, with the hint that some providers need before they compute in a 16-bit float."""
        if candidate.computes_in is None:
            return self._context.target
        return self._context.provider.configure(structs.replace(self._context.spec, dtype=candidate.computes_in))

    def _race(self, changed: PreparedModel, target: Target) -> float:
        sessions: list[SessionSpec] = [
            self._context.session_for(self._prepared),
            self._context.on(target).session_for(changed),
        ]
        before_ms, after_ms = run_round(sessions, self._context.executor, RACE_TURNS)
        return min(before_ms) / min(after_ms)  # In so short a race, each side's best turn is the least disturbed.
