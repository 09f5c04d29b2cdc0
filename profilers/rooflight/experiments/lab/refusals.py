"""Refuses what cannot be done on a member, so that it is never done on this machine in its place."""

from rooflight.errors import RooflightError
from rooflight.records.spec import RunSpec


def refuse_remote(spec: RunSpec, what: str) -> None:
    """`what` starts the sentence, as in "Fixing a model"."""
    if spec.on is not None:
        raise RooflightError(
            "not-in-a-lab",
            "{what} works only on the machine that it is asked on, and this request is for the lab's '{member}'. "
            "Do it on that machine itself, or measure here, without {--on}.",
            what=what,
            member=spec.on,
        )


def refuse_metric_function(spec: RunSpec, function: object) -> None:
    if spec.on is not None and function is not None:
        raise RooflightError(
            "metric-function-in-a-lab",
            "A request travels to a member as JSON, which cannot hold a function. With {--on}, give {--metric} a name.",
        )
