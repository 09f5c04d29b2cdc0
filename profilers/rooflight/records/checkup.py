"""What `rooflight doctor` found on one device."""

from collections.abc import Iterable

from rooflight.records.base import Record
from rooflight.records.run import Environment


class Check(Record, frozen=True):
    provider: str
    name: str
    ok: bool | None  # None if it could not be judged, as on a busy machine
    detail: str  # the figures behind the outcome
    distrust: str = ""  # for a failure, which of a profile's figures not to trust
    failed_at: str | None = None  # for a failure from an earlier checkup, which this one could not judge again


class Checkup(Record, frozen=True):
    """Its text holds no paths, and no names of users or hosts."""

    provider: str
    device: str | None  # its name; None if the provider did not start
    runtime: str | None  # with its version
    created: str
    checks: tuple[Check, ...]

    device_ids: tuple[str, ...] = ()  # the values of --device that choose it; "" if it is the default
    other_devices: tuple[str, ...] = ()  # the ids of the provider's devices that were not examined
    caveats: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()  # those that are not the default, in words
    notes: tuple[str, ...] = ()  # warnings about the request itself
    environment: Environment | None = None
    duration_s: float | None = None

    @property
    def failures(self) -> tuple[Check, ...]:
        return tuple(check for check in self.checks if check.ok is False)


def find_checkup(checkups: Iterable[Checkup], provider: str, device: str | None) -> Checkup | None:
    """Returns the first checkup of the device that this value of --device chooses."""
    wanted = (device or "").casefold()
    own = (each for each in checkups if each.provider == provider)
    return next((each for each in own if wanted in map(str.casefold, each.device_ids)), None)
