"""Starts a lab, joins one, and asks after its machines. Dask is imported only when one of these is called."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from rooflight.api.addresses import is_loopback
from rooflight.api.files import File
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.execution.lab import extra
from rooflight.execution.lab.key import Key, named_key_file, new_key, read_key, write_key
from rooflight.experiments.lab.findings import Findings
from rooflight.experiments.lab.machines import Machine
from rooflight.records.checkup import Checkup
from rooflight.records.spec import RunSpec
from rooflight.store.writer import Writer

if TYPE_CHECKING:
    from rooflight.experiments.profile import DeviceCeilings

__all__ = [
    "Findings",
    "Machine",
    "as_plain_data",
    "examine",
    "is_named",
    "join",
    "list_machines",
    "measure_ceilings",
    "start",
    "survey",
]

LOOPBACK = "127.0.0.1"
_TRUST = (
    "Whoever has this file can run any code, as your user, on the hub, on every member and on every machine that uses "
    "the lab. Members can run code on each other. Copy it only to machines and people that you trust that far."
)

Say = Callable[[str], None]


def is_named() -> bool:
    """Tells whether the environment names a lab."""
    return named_key_file() is not None


def start(key_file: File, host: str | None, port: int | None, say: Say, warn: Say) -> None:
    """Runs the hub until it is interrupted.

    Args:
        key_file: It is written if it is new. If it holds a key, that lab starts again, and its members come back.
        host: The address by which the other machines reach this one. The default is loopback.
        port: The default is the key's own, or for a new key any free one.
        say: Hears where the hub is, and who joins and leaves.
        warn: Hears what a new key allows.

    Raises:
        RooflightError: The file holds something else, or the address cannot be listened on.
    """
    extra.require()
    from rooflight.execution.lab.hub import run_hub

    destination = Writer(tuple).reserve(key_file)
    old = read_key(destination.path) if destination.path.exists() else None
    if old and host is None and not is_loopback(old.host):
        raise RooflightError(
            "lab-needs-host",
            "This key's members look for the hub at {host}, and it listens beyond loopback only when asked. "
            "Give that address in {--host}.",
            host=old.host,
        )
    key = old or new_key(LOOPBACK, 0)
    key = replace(key, host=key.host if host is None else host, port=port or key.port)

    def announce(listening: Key) -> None:
        if listening != old:
            write_key(listening, destination)
            say(f"Wrote the key file {destination.path}")
            warn("The hub's address has changed, so copy the key file to the other machines again." if old else _TRUST)
        say(f"The hub is at {listening.hub}  (Ctrl-C stops it)")
        if is_loopback(listening.host):
            say("Only this machine can reach it. For others, give --host with this machine's address.")

    run_hub(key, announce, say)


def join(key_file: File, name: str, port: int | None, say: Say) -> None:
    """Makes this machine a member until it is interrupted. It waits for a hub that is not there.

    Raises:
        RooflightError: The key, the name or a version does not suit the lab, or the hub cannot reach this machine.
    """
    extra.require()
    from rooflight.api.workers import keep_worker_ready
    from rooflight.execution.lab import member, network
    from rooflight.experiments.lab.answering import Answerer
    from rooflight.experiments.lab.machines import describe_this_machine

    member.check_name(name)
    key = read_key(key_file)
    machine = describe_this_machine(name, Control())
    keep_worker_ready()
    membership = member.Membership(key, name, msgspec.json.encode(machine).decode(), Answerer(machine, say), port or 0)
    network.serve(lambda: member.stay_joined(membership, say))


def list_machines(control: Control) -> list[Machine]:
    """Lists the members of the lab that ROOFLIGHT_LAB names."""
    from rooflight.experiments.lab.connection import open_lab

    with open_lab(control) as lab:
        return list(lab.machines.values())


def as_plain_data(machines: list[Machine]) -> list[dict[str, Any]]:
    return msgspec.json.decode(msgspec.json.encode(machines), type=list[dict[str, Any]])


def survey(control: Control) -> list[tuple[Machine, Findings | None]]:
    """Lists the members, each with what it knows of its devices, or with None if it does not answer."""
    from rooflight.experiments.lab.connection import open_lab

    with open_lab(control) as lab:
        found = lab.findings()
        return [(machine, found.get(name)) for name, machine in lab.machines.items()]


def measure_ceilings(spec: RunSpec, control: Control, *, fresh: bool = False) -> "DeviceCeilings":
    """Finds the ceilings of the request's member, provider and device."""
    from rooflight.experiments.lab import remote

    return remote.measure_ceilings(spec, control, fresh)


def examine(spec: RunSpec, control: Control) -> Checkup:
    """Runs the doctor on the request's member, provider and device."""
    from rooflight.experiments.lab import remote

    return remote.examine(spec, control)
