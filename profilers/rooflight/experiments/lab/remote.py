"""The single measurements that a member can take in place of this machine."""

from collections.abc import Sequence

from rooflight.execution.control import Control
from rooflight.experiments.confirm.results import Confirmation
from rooflight.experiments.lab import messages
from rooflight.experiments.lab.connection import open_lab
from rooflight.experiments.lab.machines import members_for
from rooflight.experiments.lab.shipment import Packer
from rooflight.experiments.profile import DeviceCeilings
from rooflight.measure.checks import check_spec
from rooflight.records.checkup import Checkup
from rooflight.records.run import Run
from rooflight.records.spec import RunSpec


def measure(spec: RunSpec, control: Control) -> Run:
    check_spec(spec)
    with open_lab(control) as lab:
        members, packer = members_for(spec, lab.machines), Packer()
        control.report("Reading the model")
        return lab.ask((messages.Profile(spec, packer.pack(spec)), members), packer, Run)


def confirm(run: Run, kernel_indices: Sequence[int], control: Control) -> Confirmation:
    """Tests a verdict on the machine that measured the run."""
    with open_lab(control) as lab:
        members, packer = members_for(run.spec, lab.machines), Packer()
        request = messages.Confirm(run, packer.pack(run.spec), tuple(kernel_indices))
        return lab.ask((request, members), packer, Confirmation)


def measure_ceilings(spec: RunSpec, control: Control, fresh: bool) -> DeviceCeilings:
    with open_lab(control) as lab:
        return lab.ask(
            (messages.MeasureCeilings(spec, fresh), members_for(spec, lab.machines)), Packer(), DeviceCeilings
        )


def examine(spec: RunSpec, control: Control) -> Checkup:
    """Runs the doctor on a member, which stores the result for its later runs."""
    with open_lab(control) as lab:
        return lab.ask((messages.Examine(spec), members_for(spec, lab.machines)), Packer(), Checkup)
