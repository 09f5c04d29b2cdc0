"""The requests that go to a member and the answers that come back, all as gzipped JSON."""

import gzip
from typing import Generic, TypeAlias, TypeVar

import msgspec

from rooflight.experiments.compare.results import Change, FailedSide, Gate
from rooflight.experiments.lab.shipment import Shipment
from rooflight.records.base import Record
from rooflight.records.diagnostics import Diagnostic
from rooflight.records.run import Run
from rooflight.records.spec import RunSpec

T = TypeVar("T")


class Profile(Record, frozen=True, tag=True):
    """Its answer is a `Run`."""

    spec: RunSpec
    shipment: Shipment


class SweepCell(Record, frozen=True, tag=True):
    """Its answer is a `MeasuredCell`."""

    spec: RunSpec
    shipment: Shipment
    fresh: bool


class Race(Record, frozen=True, tag=True):
    """Its answer is a `Raced`."""

    sides: tuple[Profile, ...]
    fail_over: float | None
    max_error: float | None


class Confirm(Record, frozen=True, tag=True):
    """Its answer is a `Confirmation`."""

    run: Run
    shipment: Shipment
    kernels: tuple[int, ...]


class MeasureCeilings(Record, frozen=True, tag=True):
    """Its answer is a `DeviceCeilings`."""

    spec: RunSpec
    fresh: bool


class Examine(Record, frozen=True, tag=True):
    """Its answer is a `Checkup`."""

    spec: RunSpec


Request: TypeAlias = Profile | SweepCell | Race | Confirm | MeasureCeilings | Examine


class MeasuredCell(Record, frozen=True):
    run: Run
    resumed: bool


class Raced(Record, frozen=True):
    runs: tuple[Run, ...]
    changes: tuple[Change, ...]
    failures: tuple[FailedSide, ...]
    gate: Gate | None


class Answer(Record, Generic[T], frozen=True):
    value: T | None = None
    error: Diagnostic | None = None


def encode(message: object) -> bytes:
    return gzip.compress(msgspec.json.encode(message), compresslevel=1)


def decode(data: bytes, message_type: type[T]) -> T:
    return msgspec.json.decode(gzip.decompress(data), type=message_type)


def cell_key(spec: RunSpec, shipment: Shipment) -> str:
    """Is equal for cells that measure the same thing. It lists every setting, as msgspec omits only some defaults."""
    return msgspec.json.encode([msgspec.structs.asdict(spec) | {"on": None}, shipment], order="sorted").decode()


def shipments_of(request: Request) -> list[Shipment]:
    if isinstance(request, Race):
        return [side.shipment for side in request.sides]
    return [request.shipment] if isinstance(request, Profile | SweepCell | Confirm) else []
