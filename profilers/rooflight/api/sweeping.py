"""Measures every combination of providers, dtypes, sizes and thread counts."""

from collections.abc import Mapping, Sequence

from rooflight.execution.control import Control
from rooflight.experiments import sweep as experiment
from rooflight.experiments.compare.results import Sweep
from rooflight.records.spec import RunSpec


def sweep(
    spec: RunSpec,
    control: Control,
    *,
    providers: Sequence[str] = (),
    dtypes: Sequence[str] = (),
    dims: Mapping[str, Sequence[int]] | None = None,
    threads: Sequence[int] = (),
    tokens: Sequence[int] = (),
    fresh: bool = False,
) -> Sweep:
    """Measures and stores a run for each combination. An empty list leaves that setting as it is in `spec`.

    Args:
        spec: The model, and the settings that all cells share.
        control: Hears of progress, and can cancel.
        providers: The providers' names.
        dtypes: The dtypes' names.
        dims: The sizes of each dynamic dimension.
        threads: The thread counts.
        tokens: A decoder's token counts.
        fresh: Whether to measure again the cells that an earlier sweep finished.

    Returns:
        The cells. One that could not be measured holds its error.

    Raises:
        RooflightError: The model does not open, a setting is not valid, or there are too many cells.
    """
    return experiment.sweep(spec, experiment.Axes(providers, dtypes, dims or {}, threads, tokens), control, fresh)
