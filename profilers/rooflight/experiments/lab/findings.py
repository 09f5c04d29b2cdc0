"""What a member has found out about its own devices. Any caller can ask for it, and nothing is measured."""

import time
from contextlib import suppress

import msgspec

from rooflight.backends.registry import find_provider
from rooflight.errors import RooflightError
from rooflight.records.base import Record
from rooflight.records.ceilings import Ceilings
from rooflight.records.spec import RunSpec
from rooflight.store import cache

_KIND, _KEY = "lab-ceilings", "latest"


class KnownCeilings(Record, frozen=True):
    provider: str
    device: str | None
    ceilings: Ceilings
    used_at: float  # in seconds since the epoch


class Findings(Record, frozen=True):
    ceilings: tuple[KnownCeilings, ...] = ()


def note_ceilings(spec: RunSpec, ceilings: Ceilings) -> None:
    """Notes those of a device as it comes: with all its threads, and with no option or figure of the user's."""
    if spec.threads or spec.options or spec.python or ceilings.origin != "measured":
        return
    new = KnownCeilings(find_provider(spec.provider).name, spec.device, ceilings, time.time())
    others = [each for each in _known_ceilings() if (each.provider, each.device) != (new.provider, new.device)]
    with suppress(RooflightError):  # On a full disk, they still serve this run.
        cache.save(_KIND, _KEY, [*others, new])


def report() -> bytes:
    return msgspec.json.encode(Findings(tuple(_known_ceilings())))


def _known_ceilings() -> list[KnownCeilings]:
    return cache.load(_KIND, _KEY, list[KnownCeilings]) or []
