"""Compares requests in a lab: as a whole race on one member, or else as a profile on each."""

import dataclasses
from collections.abc import Sequence
from string import ascii_uppercase

from rooflight.analysis.analyse import analyse
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.experiments.compare.compare import compare_runs
from rooflight.experiments.compare.gate import Limits, with_gate
from rooflight.experiments.compare.race import failed_side, naming_stored_runs_if_cancelled, nothing_to_compare
from rooflight.experiments.compare.results import Comparison
from rooflight.experiments.lab import messages
from rooflight.experiments.lab.connection import open_lab
from rooflight.experiments.lab.machines import members_for
from rooflight.experiments.lab.refusals import refuse_metric_function
from rooflight.experiments.lab.shipment import Packer
from rooflight.experiments.profile import measure
from rooflight.records.run import Run
from rooflight.records.spec import RunSpec
from rooflight.store import history


def compare_in_lab(specs: Sequence[RunSpec], control: Control, limits: Limits) -> Comparison:
    """Stores each side's run. A side with no `on` is measured on this machine."""
    for spec in specs:
        refuse_metric_function(spec, limits.metric_function)
    if len({spec.on for spec in specs}) == 1:
        return _race_on_one(specs, control, limits)
    if limits.max_error is not None:
        raise RooflightError(
            "outputs-across-machines",
            "{--max-error} compares outputs on one machine, and these sides are on several. Name one in {--on}.",
        )
    runs: list[Run] = []
    with naming_stored_runs_if_cancelled(runs):
        outcomes = _profile_each(specs, control, runs)
    failures = [
        failed_side(s, each) for s, each in zip(specs, outcomes, strict=True) if isinstance(each, RooflightError)
    ]
    if len(runs) < 2:
        raise nothing_to_compare(failures[0], runs)
    return with_gate(compare_runs([analyse(each) for each in outcomes if isinstance(each, Run)], (), failures), limits)


def _race_on_one(specs: Sequence[RunSpec], control: Control, limits: Limits) -> Comparison:
    with open_lab(control) as lab:
        first, *others = (members_for(spec, lab.machines) for spec in specs)
        members = [machine for machine in first if all(machine in each for each in others)]
        if not members:
            template = "No one member of {place} has all these providers. Name a member for each side in {--on}."
            raise RooflightError("lab-lacks-provider", template, place=specs[0].on)
        packer = Packer()
        sides = tuple(messages.Profile(spec, packer.pack(spec)) for spec in specs)
        raced = lab.ask((messages.Race(sides, limits.fail_over, limits.max_error), members), packer, messages.Raced)
    analyses = [analyse(history.try_to_keep(run)) for run in raced.runs]
    return dataclasses.replace(compare_runs(analyses, raced.changes, raced.failures), gate=raced.gate)


def _profile_each(specs: Sequence[RunSpec], control: Control, stored: list[Run]) -> list[Run | RooflightError]:
    """The members measure at the same time. This machine follows, when it has nothing else to do."""
    outcomes: dict[int, Run | RooflightError] = {}

    def note(side: int, outcome: Run | RooflightError) -> None:
        if isinstance(outcome, Run):
            outcome = history.try_to_keep(outcome)
            stored.append(outcome)
        outcomes[side] = outcome

    remote = [side for side, spec in enumerate(specs) if spec.on is not None]
    with open_lab(control) as lab:
        members, packer = [members_for(specs[side], lab.machines) for side in remote], Packer()
        requests = [messages.Profile(specs[side], packer.pack(specs[side])) for side in remote]
        orders = list(zip(requests, members, strict=True))
        for index, answer in lab.ask_all(orders, packer, Run, lambda i, name: f"{ascii_uppercase[remote[i]]}, {name}"):
            note(remote[index], answer)
    for side, spec in enumerate(specs):
        if spec.on is None:
            try:
                note(side, measure(spec, control.within(ascii_uppercase[side])))
            except RooflightError as error:
                note(side, error)
    return [outcomes[side] for side in range(len(specs))]
