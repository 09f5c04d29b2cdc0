"""Decides how many of the ranked steps to take. Errors do not add up as estimated, so each choice is measured."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from rooflight.experiments.fix.precision.ranking import Step

MAX_TRIES = 5
_AIM = 0.98  # Aiming just under the limit makes a try more likely to pass.
_MIN_GAIN = 0.012  # A further try must promise this share of the saving so far.
# The curve also gets points at these multiples of the best one's error. The first is for a caller to step back to.
_CURVE_MULTIPLES = (0.85, 0.55, 2.0)


class Walk:
    """Proposes numbers of steps. The caller measures each, and enters the result in `errors` before it asks again."""

    def __init__(self, steps: Sequence[Step], allowed_error: float) -> None:
        self.errors: dict[int, float] = {}
        self.saved_ms = [0.0, *accumulate(step.saved_ms for step in steps)]
        self._estimates = [0.0, *accumulate(max(step.squared_error, 0) for step in steps)]
        self._allowed_error, self._last = allowed_error, len(steps)

    def toward_budget(self) -> Iterator[int]:
        """Closes in on the most steps that keep the allowed error."""
        for _ in range(MAX_TRIES):
            passed = self._most_that_passed()
            failed = min((count for count in self.errors if count > passed), default=self._last + 1)
            count = min(max(self._interpolate(passed, failed), 1), failed - 1)
            if self.saved_ms[count] <= (1 + _MIN_GAIN) * self.saved_ms[passed]:
                return
            yield count

    def along_curve(self) -> Iterator[int]:
        """Yields points on both sides of the best, so that a user can see what another budget would give."""
        best = self._estimates[self._most_that_passed()]
        counts = [self._steps_within(best * multiple**2) for multiple in _CURVE_MULTIPLES]
        for count in (*counts, self._last):
            if count and count not in self.errors:
                yield count

    def _most_that_passed(self) -> int:
        return max((count for count, error in self.errors.items() if error <= self._allowed_error), default=0)

    def _interpolate(self, passed: int, failed: int) -> int:
        """Returns the count at which the squared error would reach the limit, if it is linear in the estimate."""
        goal = (_AIM * self._allowed_error) ** 2
        low, high = self.errors.get(passed, 0.0) ** 2, self.errors.get(failed)
        if high is None and not passed:
            return self._steps_within(goal)
        if high is None:
            return self._steps_within(self._estimates[passed] * goal / low) if low else self._last
        if not math.isfinite(high):
            return (passed + failed) // 2
        share = (goal - low) / (high**2 - low)
        return self._steps_within((1 - share) * self._estimates[passed] + share * self._estimates[failed])

    def _steps_within(self, estimate: float) -> int:
        return bisect_right(self._estimates, estimate) - 1
