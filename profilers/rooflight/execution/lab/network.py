"""What the hub, a member and a client share: TLS, Dask's settings, and the first word with the hub."""

import asyncio
import logging
import signal
import ssl
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import dask
from distributed import Security
from distributed.comm.core import FatalCommClosedError
from distributed.compatibility import asyncio_run
from distributed.config import get_loop_factory
from distributed.core import rpc

from rooflight.errors import RooflightError
from rooflight.execution.lab.extra import check_versions
from rooflight.execution.lab.faults import HubUnreachable
from rooflight.execution.lab.key import Key
from rooflight.store.home import home

logger = logging.getLogger(__name__)

PROGRESS_TOPIC = "rooflight-progress"
CONNECT_S = 3.0
_ANSWER_S = 15.0
_DASK_LOGGERS = ("distributed", "distributed.client", "tornado")
_SERVER_SETTINGS = {
    # These would all wake up many times a second, beside a measurement.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.cycle": "10s",
    "distributed.admin.system-monitor.interval": "60s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.diagnostics.nvml": False,
    # A task whose members have all left would wait for ever, and a silent member would hold its tasks for 5 minutes.
    "distributed.scheduler.no-workers-timeout": "200ms",
    "distributed.scheduler.worker-ttl": "60s",
    "distributed.comm.timeouts.connect": "10s",
    "distributed.scheduler.work-stealing-interval": "250ms",
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


@dataclass(frozen=True)
class Member:
    name: str
    address: str
    description: str  # the JSON that it joined with


class WithoutHttp:
    """Even with no dashboard, a Dask server opens an HTTP port that asks for no key."""

    def start_http_server(self, *_: object, **__: object) -> None:
        pass


def work_folder() -> str:
    """Dask keeps a folder in it for each running server, and removes those of dead ones."""
    return str(home() / "lab")


def address_of(key: Key) -> str:
    return f"tls://{key.hub}"


def security_of(key: Key) -> Security:
    """Both ends of every connection must hold the key."""
    roles = ("client", "scheduler", "worker")
    return Security(
        require_encryption=True,
        tls_min_version=ssl.TLSVersion.TLSv1_3,
        tls_ca_file=key.certificate,
        **{f"tls_{role}_cert": key.certificate for role in roles},
        **{f"tls_{role}_key": key.private_key for role in roles},
    )


async def list_members(key: Key) -> dict[str, Member]:
    """Asks the hub who has joined. Nothing in the exchange is pickled, so it works between any versions."""
    arguments = security_of(key).get_connection_args("client")
    try:
        async with rpc(address_of(key), connection_args=arguments, timeout=CONNECT_S) as hub:
            identity = await asyncio.wait_for(hub.identity(n_workers=-1), _ANSWER_S)
    except FatalCommClosedError as error:
        raise RooflightError(
            "lab-wrong-key",
            "This key is not the one of the hub at {hub}. Copy the hub's key file again.",
            hub=key.hub,
        ) from error
    except OSError as error:
        raise HubUnreachable(key) from error
    check_versions(identity["versions"])
    members = (Member(each["name"], address, each["description"]) for address, each in identity["workers"].items())
    return {member.name: member for member in sorted(members, key=lambda member: member.name)}


def serve(main: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Runs a hub or members in the main thread, under the settings that keep Dask quiet, until a signal ends them."""

    async def until_stopped() -> None:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task
        # A handler that raised would do so inside whichever of Dask's tasks was running, and skip the closing.
        for number in [signal.SIGTERM] if sys.platform == "win32" else [signal.SIGTERM, signal.SIGHUP]:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(task.cancel))
        with suppress(asyncio.CancelledError):
            await main()

    with dask.config.set(_SERVER_SETTINGS), quiet_logs():
        asyncio_run(until_stopped(), loop_factory=get_loop_factory())


@contextmanager
def quiet_logs() -> Iterator[None]:
    """Dask logs a traceback for each fault that Rooflight words itself. Those show only with -v."""
    levels = {each: each.level for each in map(logging.getLogger, _DASK_LOGGERS)}
    for each in levels:
        each.setLevel(logging.WARNING if logger.isEnabledFor(logging.DEBUG) else logging.CRITICAL)
    try:
        yield
    finally:
        for each, level in levels.items():
            each.setLevel(level)
