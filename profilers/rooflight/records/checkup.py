"""What `rooflight doctor` found on one device."""

from rooflight.records.base import Record


class Check(Record, frozen=True):
    provider: str
    name: str
    ok: bool | None  # None if it does not apply to this provider
    detail: str  # the figures behind the outcome
    distrust: str = ""  # for a failure, which of a profile's figures not to trust


class Checkup(Record, frozen=True):
    provider: str
    device: str | None
    runtime: str | None  # with its version
    created: str
    checks: tuple[Check, ...]
