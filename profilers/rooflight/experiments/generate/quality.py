"""Sets a decoder's predictions against another's, on the same tokens."""

import math
import statistics

from rooflight.execution.worker.generation import Scores
from rooflight.experiments.generate.results import Quality

_MAX_LOSS = 700  # A float cannot hold the exponential of more.


def quality_of(scores: Scores, first: Scores) -> Quality:
    is_finite = bool(scores.losses) and all(map(math.isfinite, scores.losses))
    loss = statistics.fmean(scores.losses) if is_finite else math.inf
    agreeing = sum(mine == theirs for mine, theirs in zip(scores.best, first.best, strict=True))
    has_nan = -1 in scores.best or -1 in first.best
    return Quality(
        math.exp(loss) if loss < _MAX_LOSS else None,
        len(scores.losses),
        None if has_nan else agreeing / len(scores.best),
        len(scores.best),
    )
