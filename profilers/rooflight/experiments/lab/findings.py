"""What a member has found out about its own devices. Any caller can ask for it, and nothing is measured."""

import time
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from rooflight.backends.registry import find_provider
from rooflight.errors import RooflightError
from rooflight.experiments.doctor.checkups import stored_checkups
from rooflight.records.base import Record
from rooflight.records.ceilings import Ceilings
from rooflight.records.checkup import Checkup, find_checkup
from rooflight.records.diagnostics import Diagnostic
from rooflight.records.spec import RunSpec
from rooflight.store import cache

_KIND, _KEY = "lab-ceilings", "latest"


class KnownCeilings(Record, frozen=True):
    provider: str
    device: str | None
    ceilings: Ceilings
    were_disturbed: bool
    used_at: float  # in seconds since the epoch


class Findings(Record, frozen=True):
    ceilings: tuple[KnownCeilings, ...] = ()
    checkups: tuple[Checkup, ...] = ()

    def ceilings_of(self, spec: RunSpec) -> KnownCeilings | None:
        return next(
            (each for each in self.ceilings if (each.provider, each.device) == (spec.provider, spec.device)), None
        )

    def checkup_of(self, spec: RunSpec) -> Checkup | None:
        return find_checkup(self.checkups, spec.provider, spec.device)


def note_ceilings(spec: RunSpec, ceilings: Ceilings, warnings: Sequence[Diagnostic]) -> None:
    """Notes those of a device as it comes: with all its threads, and with no option or figure of the user's."""
    if spec.threads or spec.options or spec.python or ceilings.origin != "measured":
        return
    were_disturbed = any(warning.code == "ceilings-busy" for warning in warnings)
    new = KnownCeilings(find_provider(spec.provider).name, spec.device, ceilings, were_disturbed, time.time())
    others = [each for each in _known_ceilings() if (each.provider, each.device) != (new.provider, new.device)]
    with suppress(RooflightError):  # On a full disk, they still serve this run.
        cache.save(_KIND, _KEY, [*others, new])


def report() -> bytes:
    return msgspec.json.encode(Findings(tuple(_known_ceilings()), tuple(stored_checkups())))


def _known_ceilings() -> list[KnownCeilings]:
    return cache.load(_KIND, _KEY, list[KnownCeilings]) or []
