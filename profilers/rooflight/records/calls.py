"""What a run holds about the way its model was called: at a pace, or on inputs of several sizes."""

import msgspec

from rooflight.records.base import Record


class KernelSamples(Record, frozen=True):
    """The fields of a `Kernel` that give its time."""

    samples_ms: tuple[float, ...]
    tracer_ms: float = 0


class SettingTrial(Record, frozen=True):
    """One change of settings, timed in turn with the others at the run's pace."""

    name: str
    latencies_ms: tuple[float, ...]
    cpu_cores: float
    threads: int | None = None
    options: dict[str, str] = msgspec.field(default_factory=dict)


class Pacing(Record, frozen=True):
    """What a paced run measures beyond its own latencies and kernels."""

    actual_interval_ms: float  # the mean, from one call's start to the next
    idle_cores: float  # the part of `Run.cpu_cores` that was used in the pauses
    back_to_back_ms: tuple[float, ...]  # the latencies with no pause
    back_to_back_kernels: dict[str, KernelSamples]  # by name
    trials: tuple[SettingTrial, ...] = ()  # if threads spin in the pauses; the first is the run's own settings


class SizeTiming(Record, frozen=True):
    shapes: dict[str, tuple[int, ...]]  # of the inputs whose shape differs between samples
    samples: int  # how many have this size
    first_call_ms: float
    latencies_ms: tuple[float, ...]


class Sizes(Record, frozen=True):
    """One session's times on samples of several sizes."""

    timed: tuple[SizeTiming, ...]  # in the order of their first calls, so the first also bears the session's start
    distinct: int  # how many sizes the samples have, of which only some may have been timed
