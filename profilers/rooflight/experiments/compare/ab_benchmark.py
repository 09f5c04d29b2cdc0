"""Measures several models now, interleaved, so that the machine's drift falls on all alike."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack

from rooflight.execution.executor import Executor
from rooflight.execution.lock import exclusive
from rooflight.execution.worker.ab_benchmark import TakeTurns
from rooflight.execution.worker.session import SessionSpec
from rooflight.experiments.compare.results import Change
from rooflight.experiments.compare.significance import NOISE_FLOOR, Turns, between_turns

MIN_ROUNDS, MAX_ROUNDS, TURNS = 3, 7, 6
MORE_ROUNDS_WITHIN_S = 60
MAX_GATE_ROUNDS, MAX_GATE_S = 30, 300


def ab_benchmark(
    sessions: Sequence[SessionSpec], executor: Executor, seconds: float = math.inf, fail_over: float | None = None
) -> list[Change]:
    """Sets each session's latency against the first one's. An undecided result gets more rounds.

    Every round has fresh processes, because each process has a speed of its own. No round starts after `seconds`.
    With `fail_over`, a percentage, rounds go on until each slowdown is clearly over or under it, or the gate's limits.
    """
    rounds_by_side: list[list[list[float]]] = [[] for _ in sessions]
    began = time.monotonic()
    with exclusive(executor.control):
        while True:
            for rounds, medians_ms in zip(rounds_by_side, run_round(sessions, executor), strict=True):
                rounds.append(medians_ms)
            baseline, *others = rounds_by_side
            changes = [_compare(baseline, rounds) for rounds in others]
            elapsed_s = time.monotonic() - began
            out_of_budget = len(baseline) >= MAX_ROUNDS or elapsed_s > MORE_ROUNDS_WITHIN_S
            is_final = len(baseline) >= MIN_ROUNDS and (out_of_budget or not any(map(_is_undecided, changes)))
            if is_final and fail_over is not None and len(baseline) < MAX_GATE_ROUNDS and elapsed_s < MAX_GATE_S:
                is_final = not any(_more_rounds_could_decide(change, fail_over) for change in changes)
            if is_final or elapsed_s > seconds:
                return changes


def screen(sessions: Sequence[SessionSpec], executor: Executor, turns: int = TURNS) -> list[Change]:
    """Sets each session's latency against the first one's in one round, which is enough to rank them."""
    baseline, *others = run_round(sessions, executor, turns)
    return [_compare([baseline], [medians_ms]) for medians_ms in others]


def run_round(sessions: Sequence[SessionSpec], executor: Executor, turns: int = TURNS) -> list[list[float]]:
    """Gives each side's median latency, in ms, in each of its turns. The order reverses from turn to turn."""
    sides = list(range(len(sessions)))
    order = [side for turn in range(turns) for side in (reversed(sides) if turn % 2 else sides)]
    turn_dir = executor.new_folder()
    with ExitStack() as stack:
        tasks = [
            stack.enter_context(executor.start(TakeTurns(session, side, order, turn_dir), session.target))
            for side, session in enumerate(sessions)
        ]
        results: dict[int, list[float]] = {}
        while len(results) < len(tasks):  # watch them all: if one fails, the others would wait for its turn for ever
            time.sleep(0.1)
            for side, task in enumerate(tasks):
                if side not in results and not task.is_running():
                    results[side] = task.wait().result
    return [results[side] for side in sides]


def _compare(before: Turns, after: Turns) -> Change:
    """With fewer than `MIN_ROUNDS` rounds, each turn is an observation, and a fixed allowance covers the process."""
    if len(before) < MIN_ROUNDS:
        before, after = ([[time_ms] for turns in side for time_ms in turns] for side in (before, after))
    return between_turns(before, after)


def _is_undecided(change: Change) -> bool:
    """Whether a difference worth knowing of could still be hiding in the noise."""
    may_hide = abs((change.ratio or 1) - 1) > 2 * NOISE_FLOOR or change.allowance > 5 * NOISE_FLOOR
    return change.verdict == "no clear difference" and may_hide


def _more_rounds_could_decide(change: Change, percent: float) -> bool:
    """Rounds narrow only the measured part of the allowance, so they stop helping once little of it is left."""
    is_decided = change.exceeds(percent) or change.is_within(percent)
    return not is_decided and change.allowance > 1.2 * NOISE_FLOOR
