"""Connects to the lab that ROOFLIGHT_LAB names, and has its members answer requests."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.execution.lab import extra
from rooflight.execution.lab.key import VARIABLE, named_key_file, read_key
from rooflight.experiments.lab import findings, messages
from rooflight.experiments.lab.machines import Machine
from rooflight.experiments.lab.messages import Answer, Request
from rooflight.experiments.lab.shipment import Packer

if TYPE_CHECKING:
    from rooflight.execution.lab.client import Lab

T = TypeVar("T")

Order = tuple[Request, Sequence[Machine]]  # a request, and the members of which any one may answer it


class Connection:
    def __init__(self, lab: "Lab", control: Control) -> None:
        self._lab, self._control = lab, control
        self.machines = {
            name: msgspec.json.decode(each.description, type=Machine) for name, each in lab.members.items()
        }

    def ask(self, order: Order, packer: Packer, answer_type: type[T]) -> T:
        ((_, answer),) = self.ask_all([order], packer, answer_type, lambda _, member: member)
        if isinstance(answer, RooflightError):
            raise answer
        return answer

    def ask_all(
        self, orders: Sequence[Order], packer: Packer, answer_type: type[T], step_name: Callable[[int, str], str]
    ) -> Iterator[tuple[int, T | RooflightError]]:
        """Sends all the files first, and then the requests. Yields each one's index and answer as they come.

        `step_name` gives the words before a request's progress, from its index and its member's name.
        """
        unsent = self._send_files(orders, packer)
        indices, requests = [], []
        for index, (request, machines) in enumerate(orders):
            if names := [each.name for each in machines if each.name not in unsent]:
                indices.append(index)
                requests.append((messages.encode(request), names))
            else:
                yield index, unsent[machines[0].name]
        self._control.report("Waiting for a member to be free")
        answers = self._lab.run(
            requests, lambda place, member: self._control.within(step_name(indices[place], member)), self._control
        )
        for place, data in answers:
            yield indices[place], data if isinstance(data, RooflightError) else _unwrap(data, answer_type)

    def findings(self) -> dict[str, findings.Findings]:
        """A member that does not answer is left out."""
        replies = self._lab.wait(self._lab.start_call(list(self.machines), findings.report), self._control)
        return {
            name: msgspec.json.decode(reply, type=findings.Findings)
            for name, reply in replies.items()
            if isinstance(reply, bytes)
        }

    def _send_files(self, orders: Sequence[Order], packer: Packer) -> dict[str, RooflightError]:
        """Members that need the same bundles get them together."""
        from rooflight.execution.lab.transfer import send

        needs: dict[str, set[str]] = {}
        for request, machines in orders:
            keys = {file.bundle for shipment in messages.shipments_of(request) for file in shipment.files}
            for machine in machines:
                needs.setdefault(machine.name, set()).update(keys)
        unsent: dict[str, RooflightError] = {}
        for wanted in dict.fromkeys(map(frozenset, needs.values())):
            names = [name for name in needs if needs[name] == wanted]
            unsent |= send(self._lab, [packer.bundles[key] for key in sorted(wanted)], names, self._control)
        return unsent


@contextmanager
def open_lab(control: Control) -> Iterator[Connection]:
    extra.require()
    if (key_file := named_key_file()) is None:
        raise RooflightError(
            "no-lab",
            "No lab is named. Set the environment variable {variable} to its key file, which `rooflight lab start` "
            "writes.",
            variable=VARIABLE,
        )
    key = read_key(key_file)
    control.report("Connecting to the lab")
    from rooflight.execution.lab.client import connect

    with connect(key, control) as lab:
        yield Connection(lab, control)


def _unwrap(data: bytes, answer_type: type[T]) -> T | RooflightError:
    answer: Answer[Any] = messages.decode(data, Answer[answer_type])  # type: ignore[valid-type]
    value: T = answer.value  # type: ignore[assignment]
    return RooflightError(answer.error) if answer.error else value
