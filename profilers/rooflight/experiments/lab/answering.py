"""What a member does for each request. It measures as a local command would, and adds nothing to its own history."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from rooflight.analysis.analyse import analyse
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.execution.lock import exclusive
from rooflight.experiments.compare.gate import Limits
from rooflight.experiments.compare.race import compare_here
from rooflight.experiments.compare.results import FailedSide
from rooflight.experiments.confirm.confirm import confirm
from rooflight.experiments.doctor.doctor import examine
from rooflight.experiments.lab import findings, messages
from rooflight.experiments.lab.machines import Machine
from rooflight.experiments.lab.messages import Answer, MeasuredCell, Raced, Request
from rooflight.experiments.lab.shipment import Shipment
from rooflight.experiments.profile import measure, measure_ceilings
from rooflight.models.file import open_model
from rooflight.models.fingerprint import model_info
from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.run import Run
from rooflight.records.spec import RunSpec
from rooflight.store import cache

logger = logging.getLogger(__name__)

_CELLS = "lab-measured-cells"


@dataclass(frozen=True)
class Answerer:
    machine: Machine
    say: Callable[[str], None]  # tells whoever started the member what it is asked to do

    def __call__(self, data: bytes, control: Control) -> bytes:
        request: Request = messages.decode(data, Request)  # type: ignore[arg-type]
        shipments = messages.shipments_of(request)
        if shipments:
            self.say(f"Measuring {', '.join(dict.fromkeys(each.model_name for each in shipments))}.")
        try:
            with exclusive(control, _timeout_s(request)):  # Checking a copy reads all of it.
                return messages.encode(Answer(self._answer(request, control)))
        except Exception as error:
            logger.debug("The request failed", exc_info=True)
            cause = _with_callers_paths(_explain(error), shipments)
        failure = diagnostic(cause.code, "On {member}: {cause}", member=self.machine.name, cause=cause)
        return messages.encode(Answer(error=failure))

    def _answer(self, request: Request, control: Control) -> object:
        match request:
            case messages.Profile(spec, shipment):
                return self._profile(spec, shipment, control)
            case messages.SweepCell():
                return self._measure_cell(request, control)
            case messages.Race():
                return self._race(request, control)
            case messages.Confirm(run, shipment, kernels):
                spec = shipment.for_member(run.spec)
                # The caller has checked its own file. A sample that was built here need not have the same bytes.
                run = replace(run, spec=spec, model=model_info(open_model(spec.model)))
                return confirm(analyse(run), kernels, control)
            case messages.MeasureCeilings(spec, fresh):
                found = measure_ceilings(replace(spec, on=None), control, fresh)
                findings.note_ceilings(spec, found.ceilings, found.warnings)
                return found
            case messages.Examine(spec):
                return examine(replace(spec, on=None), control)

    def _profile(self, spec: RunSpec, shipment: Shipment, control: Control, check_outputs: bool = False) -> Run:
        return self._for_caller(measure(shipment.for_member(spec), control, check_outputs), shipment)

    def _measure_cell(self, cell: messages.SweepCell, control: Control) -> MeasuredCell:
        """Keeps the run too, in case the hub or the caller is lost before it has been fetched."""
        key = f"{messages.cell_key(cell.spec, cell.shipment)} {self.machine}"
        if not cell.fresh and (earlier := cache.load(_CELLS, key, Run)):
            return MeasuredCell(earlier, resumed=True)
        run = self._profile(cell.spec, cell.shipment, control, check_outputs=True)
        cache.forget(_CELLS, key)
        if not run.was_disturbed:
            with suppress(RooflightError):  # On a full disk, the cell still serves this sweep.
                cache.save(_CELLS, key, run)
        return MeasuredCell(run, resumed=False)

    def _race(self, race: messages.Race, control: Control) -> Raced:
        found = compare_here(
            [side.shipment.for_member(side.spec) for side in race.sides],
            control,
            Limits(race.fail_over, race.max_error),
            keep=lambda index, run: self._for_caller(run, race.sides[index].shipment),
        )
        shipments = messages.shipments_of(race)
        failures = tuple(FailedSide(side.name, _with_callers_paths(side.error, shipments)) for side in found.failures)
        return Raced(tuple(analysis.run for analysis in found.analyses), found.changes, failures, found.gate)

    def _for_caller(self, run: Run, shipment: Shipment) -> Run:
        findings.note_ceilings(run.spec, run.ceilings, run.warnings)
        return shipment.run_for_caller(run, self.machine.name)


def _timeout_s(request: Request) -> float | None:
    if isinstance(request, messages.Race):
        return request.sides[0].spec.timeout_s
    return (request.run.spec if isinstance(request, messages.Confirm) else request.spec).timeout_s


def _with_callers_paths(found: Diagnostic, shipments: Sequence[Shipment]) -> Diagnostic:
    for shipment in shipments:
        found = shipment.diagnostic_for_caller(found)
    return found


def _explain(error: Exception) -> Diagnostic:
    if isinstance(error, RooflightError):
        return error.diagnostic
    return diagnostic(
        "unexpected-failure",
        "Rooflight failed unexpectedly ({type}: {cause}). Please report it, with the traceback that "
        "`rooflight lab join -v` shows there.",
        type=type(error).__name__,
        cause=str(error),
    )
