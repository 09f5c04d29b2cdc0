"""Sends members the files that they lack, in pieces, while no machine on the way is measuring."""

import secrets
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from rooflight import units
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.execution.lab import bundles, turns
from rooflight.execution.lab.bundles import Bundle
from rooflight.execution.lab.client import HERE, HUB, Lab
from rooflight.execution.lock import lock_identity

T = TypeVar("T")

PIECE_BYTES = 8 << 20
_PIECES_IN_FLIGHT = 4  # so that a link with a long delay stays full
_END_S = 5.0


def send(lab: Lab, wanted: Sequence[Bundle], names: Sequence[str], control: Control) -> dict[str, RooflightError]:
    """Makes sure that these members have the bundles. Returns why, for each member that could not get them."""
    transfer = _Transfer(lab, wanted, control)
    if wanted and (receivers := transfer.find_lacking(names)):
        with transfer.machines_to_itself(list(receivers)):
            lacking = transfer.find_lacking(list(receivers))  # Someone else may have sent them meanwhile.
            transfer.send_files(lacking)
            control.report("Checking the files that were sent")
            transfer.call(list(lacking), bundles.keep, transfer.token, wanted)
    return transfer.failures


class _Transfer:
    def __init__(self, lab: Lab, wanted: Sequence[Bundle], control: Control) -> None:
        self._lab, self._wanted, self._control = lab, wanted, control
        self.token = secrets.token_hex(16)
        self.failures: dict[str, RooflightError] = {}

    def call(self, places: Sequence[str], function: Callable[..., T], *arguments: object) -> dict[str, T]:
        return self._finish(self._start(places, function, *arguments))

    def find_lacking(self, names: Sequence[str]) -> dict[str, set[str]]:
        found = self.call(names, bundles.find_lacking, self._wanted)
        return {name: digests for name, digests in found.items() if digests is not None}

    @contextmanager
    def machines_to_itself(self, receivers: Sequence[str]) -> Iterator[None]:
        """Takes the measuring locks of the sender, the hub and the receivers.

        Every sender takes them in the order of their identities, so no two can wait for each other.
        """
        locks = self.call([HERE, HUB, *receivers], lock_identity)
        is_over = threading.Event()
        threading.Thread(target=self._keep_renewing, args=(list(locks), is_over), daemon=True).start()
        try:
            held = set()
            for place in sorted(locks, key=lambda place: locks[place]):
                while (began := self.call([place], turns.take, self.token, locks[place] not in held)) == {place: False}:
                    self._control.report_waiting(f"Waiting to send files until a measurement on {place} has finished")
                if began:
                    held.add(locks[place])
            yield
        finally:
            is_over.set()
            with suppress(RooflightError, TimeoutError):  # A turn that cannot be ended runs out.
                self._lab.start_call(list(locks), turns.end, self.token).result(_END_S)

    def send_files(self, lacking: Mapping[str, set[str]]) -> None:
        """A piece goes to the hub once, however many members need it."""
        paths = {digest: Path(each.folder, name) for each in self._wanted for name, digest in each.digests.items()}
        needed = {digest: paths[digest] for digests in lacking.values() for digest in digests}
        in_flight: deque[Future[dict[str, Any]]] = deque()
        try:
            sent_bytes, total_bytes = 0, sum(path.stat().st_size for path in needed.values())
            for digest, path in needed.items():
                for offset, piece in _pieces(path):
                    names = [name for name in lacking if digest in lacking[name] and name not in self.failures]
                    if not names:
                        break
                    stage = f"Sending {path.name} ({units.size(total_bytes)} in all) to {', '.join(names)}"
                    self._control.report(stage, sent_bytes / (total_bytes or 1))
                    in_flight.append(self._start(names, bundles.write_piece, self.token, digest, offset, piece))
                    sent_bytes += len(piece)
                    if len(in_flight) == _PIECES_IN_FLIGHT:
                        self._finish(in_flight.popleft())
        except OSError as error:
            raise bundles.unreadable(error) from error
        for future in in_flight:
            self._finish(future)

    def _keep_renewing(self, places: Sequence[str], is_over: threading.Event) -> None:
        while not is_over.wait(turns.LEASE_S / 6):
            self._start(places, turns.renew, self.token)

    def _start(self, places: Sequence[str], function: Callable[..., T], *arguments: object) -> Future[dict[str, Any]]:
        return self._lab.start_call([place for place in places if place not in self.failures], function, *arguments)

    def _finish(self, future: Future[dict[str, Any]]) -> dict[str, Any]:
        """A member that fails is left out from then on. Without the sender or the hub, nothing can go on."""
        results = self._lab.wait(future, self._control)
        for place, result in results.items():
            if isinstance(result, RooflightError):
                error = RooflightError(
                    result.code, "Could not send the files. On {place}: {cause}", place=place, cause=result
                )
                if place in (HERE, HUB):
                    raise error
                self.failures.setdefault(place, error)
        return {place: result for place, result in results.items() if place not in self.failures}


def _pieces(path: Path) -> Iterator[tuple[int, bytes]]:
    """An empty file has one empty piece."""
    with path.open("rb") as file:
        for offset in range(0, path.stat().st_size or 1, PIECE_BYTES):
            yield offset, file.read(PIECE_BYTES)
