"""What was measured of a model as it is served."""

from rooflight.records.base import Record
from rooflight.records.run import Accuracy, Conversion, ModelInfo, ProviderInfo
from rooflight.records.spec import RunSpec


class Variant(Record, frozen=True):
    """One model in one dtype, as it really ran."""

    spec: RunSpec
    model: ModelInfo
    provider: ProviderInfo
    conversion: Conversion = Conversion()
    accuracy: Accuracy | None = None


class Setting(Record, frozen=True):
    """One point of a throughput search."""

    dtype: str
    batch: int
    threads: int | None  # for one call; None if the device has none to choose
    concurrency: int  # the number of callers
    sessions: int  # 1, or one for each caller


class LoadCell(Record, frozen=True):
    """A setting under load."""

    setting: Setting
    calls: int
    seconds: float
    p50_ms: float
    p99_ms: float | None  # None with too few calls
    slowest_ms: float
    cpu_cores: float
    peak_memory_bytes: int
    python_share: float  # of the wall time, at least, in which Python made calls; only one thread at a time can
    rounds: int = 1  # each in a process of its own
    disturbed: bool = False

    @property
    def items_per_s(self) -> float:
        return self.setting.batch * self.calls / self.seconds

    @property
    def tail_ms(self) -> float:
        """What a limit is held against: p99, or the slowest call where there are too few for that."""
        return self.slowest_ms if self.p99_ms is None else self.p99_ms

    def meets(self, max_p99_ms: float | None) -> bool:
        return max_p99_ms is None or self.tail_ms <= max_p99_ms


class AnswerTimes(Record, frozen=True):
    first_token_ms: float
    steps_ms: tuple[float, ...]  # one for each later token

    @property
    def total_ms(self) -> float:
        return self.first_token_ms + sum(self.steps_ms)
