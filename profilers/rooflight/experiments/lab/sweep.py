"""Has the lab's members measure a sweep's cells, all at the same time, and stores each cell as it arrives."""

import time
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from rooflight.analysis.analyse import analyse
from rooflight.errors import Cancelled, RooflightError
from rooflight.execution.control import Control
from rooflight.execution.lab.faults import HubLost, HubUnreachable
from rooflight.experiments.compare.results import Cell, Sweep
from rooflight.experiments.lab.connection import Connection, Order, open_lab
from rooflight.experiments.lab.machines import Machine, members_for
from rooflight.experiments.lab.messages import MeasuredCell, SweepCell, cell_key
from rooflight.experiments.lab.shipment import Packer
from rooflight.records.run import Run
from rooflight.records.spec import RunSpec
from rooflight.store import cache, history

REJOIN_S = 60.0  # for a lost hub and its members to come back
_KIND = "lab-sweep-cells"


def sweep_in_lab(cells: Sequence[tuple[RunSpec, str]], control: Control, fresh: bool) -> Sweep:
    """Takes each cell's request and name. After a Cancel or Ctrl-C it returns the finished cells, if there are any."""
    sweep = _LabSweep(cells, control, fresh)
    try:
        sweep.measure()
    except (Cancelled, KeyboardInterrupt):
        if not any(isinstance(outcome, MeasuredCell) for outcome in sweep.outcomes.values()):
            raise
    # Analysing waits until now, because this machine may be a member too.
    finished = [_as_cell(*cells[index], outcome) for index, outcome in sorted(sweep.outcomes.items())]
    return Sweep(tuple(finished), skipped=len(cells) - len(finished))


def _as_cell(spec: RunSpec, name: str, outcome: MeasuredCell | RooflightError) -> Cell:
    if isinstance(outcome, RooflightError):
        return Cell(spec, name, error=str(outcome))
    return Cell(spec, name, analyse(outcome.run), resumed=outcome.resumed)


class _LabSweep:
    def __init__(self, cells: Sequence[tuple[RunSpec, str]], control: Control, fresh: bool) -> None:
        self._cells, self._control, self._fresh = cells, control, fresh
        self._packer = Packer()
        self._members: set[str] = set()
        self.outcomes: dict[int, MeasuredCell | RooflightError] = {}

    def measure(self) -> None:
        try:
            with open_lab(self._control) as lab:
                self._check_members(lab)
                self._measure_rest(lab)
        except HubLost as lost:
            while (unmeasured := self._unmeasured()) and self._wait_for_lab():
                with suppress(HubLost, HubUnreachable), open_lab(self._control) as lab:
                    self._measure_rest(lab)
            self.outcomes |= dict.fromkeys(unmeasured, lost)

    def _unmeasured(self) -> list[int]:
        return [index for index in range(len(self._cells)) if index not in self.outcomes]

    def _check_members(self, lab: Connection) -> None:
        """A member that lacks a provider fails only those cells, as the members may each have another."""
        refusals = []
        kinds = {(spec.on, spec.provider): spec for spec, _ in self._cells}
        for spec in kinds.values():
            try:
                self._members |= {machine.name for machine in members_for(spec, lab.machines)}
            except RooflightError as error:
                refusals.append(error)
                if error.code not in ("lab-lacks-provider", "no-such-provider") or len(refusals) == len(kinds):
                    raise

    def _wait_for_lab(self) -> bool:
        """Waits for the hub and all the sweep's members. Returns whether at least the hub came back in time."""
        deadline = time.monotonic() + REJOIN_S
        while True:
            self._control.report_waiting("Lost the hub. Waiting for it and its members to come back")
            back = None
            with suppress(RooflightError), open_lab(Control(cancel=self._control.cancel)) as lab:
                back = lab.machines.keys()
            if time.monotonic() > deadline or (back is not None and self._members <= back):
                return back is not None
            self._control.cancel.wait(0.5)

    def _measure_rest(self, lab: Connection) -> None:
        orders = self._orders(lab)
        indices = list(orders)

        def step_name(place: int, member: str) -> str:
            return f"{len(self.outcomes)} of {len(self._cells)} done; {member} has {self._cells[indices[place]][1]}"

        for place, answer in lab.ask_all(list(orders.values()), self._packer, MeasuredCell, step_name):
            index = indices[place]
            self.outcomes[index] = answer if isinstance(answer, RooflightError) else self._store(index, answer)

    def _orders(self, lab: Connection) -> dict[int, Order]:
        """Settles the cells that are refused or were finished earlier, and returns the orders for the others."""
        orders: dict[int, Order] = {}
        members_by_kind: dict[object, list[Machine]] = {}
        for index in self._unmeasured():
            spec = self._cells[index][0]
            try:
                if (kind := (spec.on, spec.provider)) not in members_by_kind:
                    members_by_kind[kind] = members_for(spec, lab.machines)
            except RooflightError as error:
                self.outcomes[index] = error
                continue
            members, run_ids = members_by_kind[kind], self._earlier_run_ids(spec)
            known = [machine for machine in members if machine.name in run_ids]
            earlier = (_still_valid(run_ids[machine.name], machine) for machine in known if not self._fresh)
            if run := next(filter(None, earlier), None):
                self.outcomes[index] = MeasuredCell(run, resumed=True)
            else:  # A member's own copy must not bring back a run that was deleted here.
                orders[index] = SweepCell(spec, self._packer.pack(spec), self._fresh or bool(known)), members
        return orders

    def _store(self, index: int, cell: MeasuredCell) -> MeasuredCell:
        spec, name = self._cells[index]
        run = history.try_to_keep(replace(cell.run, label=f"Sweep: {name}"))
        with suppress(RooflightError):  # On a full disk, the cell still serves this sweep.
            cache.save(_KIND, self._key(spec), {**self._earlier_run_ids(spec), run.spec.on: run.id})
        return MeasuredCell(run, cell.resumed)

    def _earlier_run_ids(self, spec: RunSpec) -> dict[str, str]:
        """By member."""
        return cache.load(_KIND, self._key(spec), dict[str, str]) or {}

    def _key(self, spec: RunSpec) -> str:
        return cell_key(spec, self._packer.pack(spec))


def _still_valid(run_id: str, machine: Machine) -> Run | None:
    """Returns the run if it is still stored, was undisturbed, and its machine and runtime are still the same."""
    with suppress(RooflightError):
        run = history.get(run_id)
        status = machine.provider(run.spec.provider)
        is_same = run.environment == machine.environment and status and status.runtime == run.provider.runtime
        if is_same and not run.was_disturbed:
            return run
    return None
