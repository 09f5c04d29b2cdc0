"""A caller's connection to the lab. It talks to the hub alone, and every wait can be cancelled."""

import asyncio
import concurrent.futures
import queue
import secrets
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from distributed import Client, Future, KilledWorker
from distributed.scheduler import NoValidWorkerError, NoWorkerError
from distributed.utils import LoopRunner

from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.execution.lab import network
from rooflight.execution.lab.faults import HubLost, member_lost
from rooflight.execution.lab.key import Key
from rooflight.execution.lab.member import answer_request

T = TypeVar("T")

# Besides a member's name, these say where to call a function. No member's name has a space.
HUB, HERE = "the hub", "this machine"
_POLL_S = 0.1
_CLOSE_S = 3.0


@dataclass(frozen=True)
class _Progress:
    task: str
    member: str
    stage: str
    done: float | None
    waits: bool


@dataclass(frozen=True)
class _Ended:
    task: str
    outcome: bytes | BaseException


class Lab:
    """Dask runs in a thread of its own. Progress and answers are handed to the caller's."""

    def __init__(self, key: Key, loop: asyncio.AbstractEventLoop) -> None:
        self.members: dict[str, network.Member] = {}  # as they were when it connected
        self._key, self._loop = key, loop
        self._client: Any = None
        self._news: queue.SimpleQueue[_Progress | _Ended] = queue.SimpleQueue()

    def start_call(
        self, places: Sequence[str], function: Callable[..., T], *arguments: object
    ) -> concurrent.futures.Future[dict[str, T | RooflightError]]:
        """Calls a function in each place at once, beside whatever request runs there. A place may give an error."""
        return self._start(self._call(places, function, arguments))

    def wait(self, future: concurrent.futures.Future[T], control: Control) -> T:
        while not concurrent.futures.wait([future], _POLL_S).done:
            control.check()
            self._check_hub()
        return future.result()

    def run(
        self,
        requests: Sequence[tuple[bytes, Sequence[str]]],
        control_of: Callable[[int, str], Control],
        control: Control,
    ) -> Iterator[tuple[int, bytes | RooflightError]]:
        """Has each request answered by any one of its members, and yields its index and answer as they come.

        `control_of` gives the control that hears of a request's progress, from its index and its member's name.
        Requests that are left unanswered are cancelled when the connection closes.
        """
        batch = secrets.token_hex(8)
        pending = {f"measure-{batch}{index:06}": index for index in range(len(requests))}
        watchers = self.wait(self._start(self._submit(dict(zip(pending, requests, strict=True)))), control)
        while pending:
            control.check()
            try:
                news = self._news.get(timeout=_POLL_S)
            except queue.Empty:
                self._check_hub()
                continue
            if isinstance(news, _Progress) and news.task in pending:
                listener = control_of(pending[news.task], news.member)
                if news.waits:
                    listener.report_waiting(news.stage.replace("on this machine", f"on {news.member}"))
                else:
                    listener.report(news.stage, news.done)
            elif isinstance(news, _Ended) and news.task in pending:
                index = pending.pop(news.task)
                yield index, self._answer_or_error(news.outcome, requests[index][1])
        watchers.clear()

    def _answer_or_error(self, outcome: bytes | BaseException, names: Sequence[str]) -> bytes | RooflightError:
        if isinstance(outcome, KilledWorker | NoValidWorkerError | NoWorkerError) or outcome == b"":
            return member_lost(names)
        if isinstance(outcome, OSError | concurrent.futures.CancelledError | asyncio.CancelledError):
            raise HubLost(self._key) from outcome
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def _check_hub(self) -> None:
        if self._client is not None and self._client.status != "running":
            raise HubLost(self._key)

    def _start(self, coroutine: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    async def _connect(self) -> None:
        self.members = await network.list_members(self._key)
        address, security = network.address_of(self._key), network.security_of(self._key)
        try:
            self._client = await Client(
                address, security=security, asynchronous=True, set_as_default=False, direct_to_workers=False
            )
        except OSError as error:
            raise HubLost(self._key) from error
        self._client.subscribe_topic(network.PROGRESS_TOPIC, lambda event: self._news.put(_Progress(*event[1])))

    async def _close(self) -> None:
        for task in asyncio.all_tasks():
            if task.get_name() == "rooflight":
                task.cancel()
        if self._client is not None:
            await self._client.close(timeout=_CLOSE_S)

    async def _submit(self, requests: dict[str, tuple[bytes, Sequence[str]]]) -> list[asyncio.Task[None]]:
        by_members: dict[tuple[str, ...], dict[str, bytes]] = defaultdict(dict)
        for task, (request, names) in requests.items():
            by_members[tuple(names)][task] = request
        futures: list[Future[bytes]] = []
        for names, tasks in by_members.items():
            # Dask would look up a name that has left as a host's. A single profile goes before a sweep's many cells.
            addresses = [self.members[name].address for name in names]
            futures += self._client.map(
                answer_request, list(tasks.values()), key=list(tasks), workers=addresses, priority=-len(requests)
            )
        return [asyncio.create_task(self._watch(future), name="rooflight") for future in futures]

    async def _watch(self, future: Future[bytes]) -> None:
        try:
            self._news.put(_Ended(str(future.key), await future))
        except (Exception, asyncio.CancelledError) as error:
            self._news.put(_Ended(str(future.key), error))
        future.release()

    async def _call(
        self, places: Sequence[str], function: Callable[..., T], arguments: tuple[object, ...]
    ) -> dict[str, T | RooflightError]:
        results: dict[str, T | RooflightError] = {}
        if HERE in places:
            results[HERE] = await _in_thread(function, arguments)
        try:
            if HUB in places:
                results[HUB] = await self._client.run_on_scheduler(_in_thread, function, arguments)
            if names := {self.members[name].address: name for name in places if name in self.members}:
                replies = await self._client.run(_in_thread, function, arguments, workers=[*names], on_error="return")
                for address, reply in replies.items():
                    results[names[address]] = member_lost([names[address]]) if isinstance(reply, OSError) else reply
        except OSError as error:
            raise HubLost(self._key) from error
        for result in results.values():
            if isinstance(result, Exception) and not isinstance(result, RooflightError):
                raise result
        return results


async def _in_thread(function: Callable[..., T], arguments: tuple[object, ...]) -> T | RooflightError:
    """Keeps slow work off the event loop, which has heartbeats to send."""
    try:
        return await asyncio.to_thread(function, *arguments)
    except RooflightError as error:
        return RooflightError(error.diagnostic)


@contextmanager
def connect(key: Key, control: Control) -> Iterator[Lab]:
    """Leaving the block, like losing this process, stops whatever it had asked of the members."""
    runner = LoopRunner()
    with network.quiet_logs():
        runner.start()
        lab = Lab(key, runner.loop.asyncio_loop)
        try:
            lab.wait(lab._start(lab._connect()), control)
            yield lab
        finally:
            with suppress(OSError):  # The hub has gone.
                lab._start(lab._close()).result(2 * _CLOSE_S)
            runner.stop()
