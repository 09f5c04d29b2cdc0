"""Measures several requests now, interleaved."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from string import ascii_uppercase

from rooflight.analysis.analyse import analyse
from rooflight.backends.context import Workload
from rooflight.execution.control import Control
from rooflight.execution.lock import exclusive
from rooflight.experiments.compare.compare import check_count, compare_runs
from rooflight.experiments.compare.results import Change, Comparison
from rooflight.experiments.compare.significance import LEAST_DIFFERENCE, between_turns
from rooflight.experiments.profile import measure
from rooflight.measure.prepare import prepare
from rooflight.records.spec import RunSpec
from rooflight.store import history

_LEAST_ROUNDS, _MOST_ROUNDS, _TURNS = 3, 7, 6
_MORE_ROUNDS_WITHIN_S = 60


def compare_now(specs: Sequence[RunSpec], control: Control) -> Comparison:
    """Profiles each request and keeps its run, then races them for the verdict."""
    check_count(len(specs))
    with exclusive(control):
        runs = []
        for letter, spec in zip(ascii_uppercase, specs, strict=False):
            runs.append(measure(spec, control.within(letter)))
            history.keep(runs[-1])
        return compare_runs([analyse(run) for run in runs], race(specs, control))


def race(specs: Sequence[RunSpec], control: Control) -> list[Change]:
    """Each request's latency against the first one's."""
    with exclusive(control), ExitStack() as stack:
        return race_workloads([stack.enter_context(prepare(spec, control)) for spec in specs])


def race_workloads(works: Sequence[Workload]) -> list[Change]:
    """Every round has fresh processes, as each process has a speed of its own. An unclear race gets more rounds."""
    sides: list[list[list[float]]] = [[] for _ in works]
    began = time.monotonic()
    with exclusive(works[0].runner.control):
        while True:
            for side, medians_ms in zip(sides, _round(works), strict=True):
                side.append(medians_ms)
            if len(sides[0]) >= _LEAST_ROUNDS:
                changes = [between_turns(sides[0], side) for side in sides[1:]]
                spent = len(sides[0]) == _MOST_ROUNDS or time.monotonic() - began > _MORE_ROUNDS_WITHIN_S
                if spent or not any(map(_is_open, changes)):
                    return changes


def _is_open(change: Change) -> bool:
    """Whether a difference worth knowing of could still be hiding in the noise."""
    hidden = abs((change.ratio or 1) - 1) > 2 * LEAST_DIFFERENCE or change.allowance > 5 * LEAST_DIFFERENCE
    return change.verdict == "no clear difference" and hidden


def _round(works: Sequence[Workload]) -> list[list[float]]:
    sides = list(range(len(works)))
    order = [side for turn in range(_TURNS) for side in (reversed(sides) if turn % 2 else sides)]
    shared = {"baton": str(works[0].runner.folder()), "order": order}
    with ExitStack() as stack:
        workers = []
        for side, work in enumerate(works):
            request = {**shared, "side": side, "work": work.as_json()}
            workers.append(
                stack.enter_context(
                    work.runner.start("rooflight.execution.worker.ab_benchmark:take_turns", request, work.target)
                )
            )
        results: dict[int, list[float]] = {}
        while len(results) < len(workers):  # one that fails must end the others, which wait for its turn
            time.sleep(0.1)
            for side, worker in enumerate(workers):
                if side not in results and not worker.is_running():
                    results[side] = worker.wait().result["medians_ms"]
    return [results[side] for side in sides]
