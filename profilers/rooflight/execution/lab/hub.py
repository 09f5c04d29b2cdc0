"""The hub: Dask's scheduler, which hands requests to members and passes files on. It stores nothing."""

import ipaddress
import socket
from collections.abc import Callable
from typing import Any

from distributed import Scheduler, SchedulerPlugin
from msgspec.structs import replace

from rooflight.errors import RooflightError
from rooflight.execution.lab import network
from rooflight.execution.lab.extra import versions
from rooflight.execution.lab.key import Key


class _Hub(network.WithoutHttp, Scheduler):
    def identity(self, n_workers: int = -1) -> dict[str, Any]:
        return super().identity(n_workers) | {"versions": versions()}


class _Announcer(SchedulerPlugin):
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._names: dict[str, str] = {}

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self._names[worker] = str(scheduler.workers[worker].name)
        self._say(f"{self._names[worker]} joined.")

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: Any) -> None:
        self._say(f"{self._names.pop(worker, worker)} left.")


def run_hub(key: Key, on_listening: Callable[[Key], None], say: Callable[[str], None]) -> None:
    """Serves until it is interrupted. `on_listening` gets the key with its real port, as port 0 takes any free one."""
    _check_address(key)

    async def main() -> None:
        async with _Hub(
            host=network.address_of(key),
            security=network.security_of(key),
            dashboard=False,
            local_directory=network.work_folder(),
            plugins=[_Announcer(say)],
        ) as hub:
            on_listening(replace(key, port=hub.port))
            await hub.finished()

    network.serve(main)


def _check_address(key: Key) -> None:
    try:
        family, *_, address = socket.getaddrinfo(key.host or "0.0.0.0", key.port, type=socket.SOCK_STREAM)[0]
        # Members could not dial a wildcard, and Dask would look for a real address by way of a public one.
        if ipaddress.ip_address(address[0]).is_unspecified:
            raise RooflightError(
                "lab-host-is-wildcard",
                "The key file tells the other machines where the hub is, so {--host} must be the address by which they "
                "reach this one, and not '{host}'.",
                host=key.host,
            )
        socket.create_server(address, family=family).close()
    except (OSError, UnicodeError) as error:
        raise RooflightError(
            "cannot-listen",
            "Could not listen on {hub}: {cause}. If no hub runs there already, choose another {--host} or {--port}.",
            hub=key.hub,
            cause=getattr(error, "strerror", None) or error,
        ) from error
