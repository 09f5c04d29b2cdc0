"""Describes the lab's machines, and finds those that `--on` names."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from rooflight.backends.registry import find_provider
from rooflight.backends.survey import ProviderStatus, survey
from rooflight.errors import RooflightError, suggest
from rooflight.execution import machine
from rooflight.execution.control import Control
from rooflight.records.base import Record
from rooflight.records.run import Environment
from rooflight.records.spec import RunSpec


class Machine(Record, frozen=True):
    """A member, as it was when it joined."""

    name: str
    environment: Environment
    providers: tuple[ProviderStatus, ...]  # those that run on it

    def provider(self, name: str) -> ProviderStatus | None:
        wanted = find_provider(name).name
        return next((status for status in self.providers if status.name == wanted), None)


def describe_this_machine(name: str, control: Control) -> Machine:
    return Machine(name, machine.environment(), tuple(status for status in survey(control) if status.available))


def split_places(on: str) -> list[str]:
    """Commas separate the places that are each measured on."""
    places = [place.strip() for place in on.split(",")]
    if not all(places):
        raise RooflightError("lab-empty-name", "{--on} has an empty name. `rooflight lab list` shows the members.")
    return places


def members_at(place: str, machines: Mapping[str, Machine]) -> list[Machine]:
    """A place is a member's name, or else any one of several: "a+b", or a pattern such as "gpu-*"."""
    found: dict[str, Machine] = {}
    for pattern in place.split("+"):
        if not (matches := {name: each for name, each in machines.items() if fnmatchcase(name, pattern)}):
            raise RooflightError(
                "lab-no-such-member",
                "The lab has no member '{name}' now. {advice}",
                name=pattern,
                advice=suggest(pattern, machines) if machines else "Add one with `rooflight lab join`.",
            )
        found |= matches
    return list(found.values())


def members_for(spec: RunSpec, machines: Mapping[str, Machine]) -> list[Machine]:
    """Returns the members of which any may measure the request, or refuses it."""
    assert spec.on is not None
    if len(split_places(spec.on)) > 1:
        raise RooflightError(
            "lab-several-machines",
            "This measures on one machine, and {--on} names several. To set them side by side, compare or sweep.",
        )
    able = [name for name, each in machines.items() if each.provider(spec.provider)]
    try:
        named = members_at(spec.on.strip(), machines)
    except RooflightError as error:
        if not machines:
            raise
        raise RooflightError(error.code, "{cause} {others}", cause=error, others=_who_has(spec, able)) from None
    # What another interpreter can run is not known until it is tried.
    if not (chosen := [each for each in named if spec.python or each.name in able]):
        raise RooflightError(
            "lab-lacks-provider",
            "{provider} does not run on {place}. {others} A member looks for providers as it starts.",
            provider=spec.provider,
            place=spec.on,
            others=_who_has(spec, able),
        )
    _check_alike(chosen, spec.provider)
    return chosen


def _who_has(spec: RunSpec, able: Sequence[str]) -> str:
    return f"Members that have {spec.provider}: {', '.join(able) or 'none'}."


def _check_alike(machines: Sequence[Machine], provider: str) -> None:
    """Otherwise a cell's time would depend on the member that happened to be free."""
    first, *others = machines
    expected = _traits(first, provider)
    for other in others:
        for trait, value in _traits(other, provider).items():
            if value != expected[trait]:
                raise RooflightError(
                    "lab-unlike-members",
                    "Work is spread only over like machines, and {first} and {other} differ in {trait}: {expected} "
                    "against {value}. Name one in {--on}, or put a comma between them to measure on each.",
                    first=first.name,
                    other=other.name,
                    trait=trait,
                    expected=expected[trait],
                    value=value,
                )


def _traits(of: Machine, provider: str) -> dict[str, object]:
    status = of.provider(provider)
    return {
        "system": of.environment.system.partition(" ")[0],
        "CPU": of.environment.cpu,
        "cores": of.environment.cores,
        "runtime": status and status.runtime,
        "devices": status and ", ".join(device.name for device in status.devices),
    }
