"""A member: a Dask worker that answers one request at a time, and joins again whenever it loses the hub.

It has no nanny, whose thread and allocator settings a measurement would inherit.
"""

import asyncio
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from distributed import Worker, WorkerPlugin, get_worker
from distributed.utils import get_ip

from rooflight.errors import Cancelled, RooflightError
from rooflight.execution.control import Control
from rooflight.execution.lab import network
from rooflight.execution.lab.faults import HubUnreachable
from rooflight.execution.lab.key import Key

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,39}")
_RETRY_S = 1.0
_START_S = 30.0


@dataclass(frozen=True)
class Membership:
    key: Key
    name: str
    description: str  # JSON, which the hub shows to clients
    answer: Callable[[bytes, Control], bytes]  # does the work that a request asks for
    port: int = 0


class _Worker(network.WithoutHttp, Worker):
    pass


class _Requests(WorkerPlugin):
    """Dask cannot stop a task that has begun. This passes the news on to the measurement, which can."""

    name = "rooflight"

    def __init__(self, answer: Callable[[bytes, Control], bytes]) -> None:
        self.answer = answer
        self.running: Any = None
        self.cancel = threading.Event()

    def transition(self, key: Any, start: str, finish: str, **_: Any) -> None:
        if finish == "executing" and key != self.running:
            self.running, self.cancel = key, threading.Event()
        elif finish == "released" and key == self.running:
            self.cancel.set()

    def teardown(self, worker: Worker) -> None:
        self.cancel.set()


def answer_request(request: bytes) -> bytes:
    """The one function that clients submit."""
    worker = get_worker()
    requests = worker.plugins[_Requests.name]
    assert isinstance(requests, _Requests)
    task = worker.get_current_task()

    def report(stage: str, done: float | None, waits: bool = False) -> None:
        worker.log_event(network.PROGRESS_TOPIC, [task, worker.name, stage, done, waits])

    try:
        return requests.answer(request, Control(report, requests.cancel, on_wait=lambda why: report(why, None, True)))
    except Cancelled:
        return b""  # Nobody waits for it any more.


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise RooflightError(
            "lab-invalid-name",
            "A member's name has up to 40 letters, digits, dots, hyphens and underscores, and starts with a letter or "
            "a digit. Give another {--name} than '{name}'.",
            name=name,
        )


async def stay_joined(membership: Membership, say: Callable[[str], None]) -> None:
    """Serves until it is cancelled. A wrong key, a wrong version or a name that is taken ends it with an error."""
    has_joined = False
    while True:
        await _wait_for_place(membership, has_joined, say)
        worker = _new_worker(membership)
        try:
            if await _start(worker, has_joined):
                has_joined = True
                say(f"Joined the lab at {membership.key.hub} as {membership.name}.")
                await worker.finished()
                say("Lost the hub.")
        finally:
            await worker.close()
        await asyncio.sleep(_RETRY_S)


async def _wait_for_place(membership: Membership, has_joined: bool, say: Callable[[str], None]) -> None:
    """After a broken link, the hub takes a while to forget this member's own earlier self."""
    has_told = has_joined
    while True:
        try:
            if membership.name not in await network.list_members(membership.key):
                return
            if not has_joined:
                raise RooflightError(
                    "lab-name-taken",
                    "The lab has a member called {name} already. Give another {--name}, or stop that member. One that "
                    "lost power is forgotten within a minute.",
                    name=membership.name,
                )
        except HubUnreachable:
            if not has_told:
                say(f"Waiting for the hub to answer at {membership.key.hub}.")
                has_told = True
        await asyncio.sleep(_RETRY_S)


def _new_worker(membership: Membership) -> Worker:
    host = get_ip(membership.key.host)  # this machine's address on the way to the hub
    return _Worker(
        network.address_of(membership.key),
        name=membership.name,
        host=f"[{host}]" if ":" in host else host,
        port=membership.port,
        security=network.security_of(membership.key),
        nthreads=1,
        memory_limit=0,  # Each measurement has its own limit.
        local_directory=network.work_folder(),
        death_timeout=_START_S,
        startup_information={"description": lambda _: membership.description},
        plugins=(_Requests(membership.answer),),
    )


async def _start(worker: Worker, has_joined: bool) -> bool:
    """Joins, and has the hub call back, as it must to fetch a run. Only a first failure is an error."""
    try:
        await worker
        await worker.scheduler.broadcast(msg={"op": "ping"}, workers=[worker.address])
    except (OSError, RuntimeError) as error:
        if has_joined:
            return False
        raise RooflightError(
            "lab-member-unreachable",
            "The hub must be able to connect to this machine, and cannot: {cause}. Choose a free {--port}, and open it "
            "to the hub in the firewall.",
            cause=error.__cause__ or error,
        ) from error
    return True
