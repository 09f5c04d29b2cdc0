"""What a trial of fixes found. None is unknown, or not measured."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from rooflight import units

Outcome = Literal["kept", "beaten", "no gain", "rejected", "not applicable", "failed"]


@dataclass(frozen=True)
class Gain:
    """Median latencies, measured interleaved."""

    before_ms: float
    after_ms: float
    verdict: str  # "faster", "slower" or "no clear difference"

    @property
    def saved_ms(self) -> float:
        return self.before_ms - self.after_ms

    @property
    def speedup(self) -> float:
        return self.before_ms / self.after_ms

    def __str__(self) -> str:
        times = f"{units.ms(self.before_ms)} to {units.ms(self.after_ms)}"
        return f"{times} ({self.speedup:.2f} times the speed; {self.verdict})"


@dataclass(frozen=True)
class Attempt:
    """One fix, tried on top of those that were kept before it. A fix with several variants has an attempt for each."""

    id: str
    change: str  # what was done, in a few words
    outcome: Outcome
    reason: str  # why that outcome, in a sentence
    predicted_ms: float | None = None  # what the advice said could be recovered; None if it did not name this fix
    gain: Gain | None = None
    output_error: float | None = None  # relative L2 against the model as given, of the worst output
    notes: tuple[str, ...] = ()  # what the changed model assumes, or no longer does


@dataclass(frozen=True)
class FixReport:
    model: str
    provider: str
    allowed_error: float  # the user's budget, or else the allowance for rounding
    attempts: tuple[Attempt, ...]
    out: str | None = None  # the file that was written, if any fix was kept
    files: tuple[str, ...] = ()  # `out`, and its weights if they are too large for one file
    gain: Gain | None = None  # of all the kept fixes together
    output_error: float | None = None
    warnings: tuple[str, ...] = ()

    @property
    def kept(self) -> tuple[Attempt, ...]:
        return tuple(attempt for attempt in self.attempts if attempt.outcome == "kept")

    @property
    def headline(self) -> str:
        if not self.kept:
            return "No fix was kept, so nothing was written."
        fixes = ", ".join(attempt.id for attempt in self.kept)
        return f"With {fixes}: {self.gain}, with an output error of {units.number(self.output_error, 2)}."

    def to_dict(self) -> dict[str, Any]:
        """For JSON."""
        report = {"headline": self.headline, **asdict(self)}
        for plain, gain in zip(
            (report, *report["attempts"]), (self.gain, *(a.gain for a in self.attempts)), strict=True
        ):
            if gain:
                plain["gain"] |= {"saved_ms": gain.saved_ms, "speedup": gain.speedup}
        return report
