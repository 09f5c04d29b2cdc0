"""What a trial of fixes found, as plain data that can be stored. None is unknown, or not measured."""

from typing import Any, Literal

import msgspec

from rooflight import units
from rooflight.experiments.compare.results import Change, Verdict
from rooflight.records.base import Record
from rooflight.records.diagnostics import Diagnostic, setting_name
from rooflight.records.run import Decoding, InputInfo
from rooflight.records.spec import Optimization, RunSpec

PRECISION, SETTINGS, PROVIDER = "narrow-dtype", "settings", "provider"  # the ids of the steps that are not rewrites
Outcome = Literal["kept", "beaten", "no gain", "rejected", "not applicable", "failed"]
Stop = Literal["cancelled", "time budget"]


class _Result(Record, frozen=True, omit_defaults=False):
    """A record whose JSON has every key, so that a script need not test for one."""


class Gain(_Result, frozen=True):
    """Median latencies, measured interleaved."""

    before_ms: float
    after_ms: float
    allowance: float  # the fraction by which the two could differ through noise alone
    verdict: Verdict

    @property
    def saved_ms(self) -> float:
        return self.before_ms - self.after_ms

    @property
    def speedup(self) -> float:
        return self.before_ms / self.after_ms

    def __str__(self) -> str:
        return str(Change(self.before_ms, self.after_ms, self.allowance, self.verdict, interleaved=True))


class Attempt(_Result, frozen=True):
    """One fix, tried on top of those that were kept before it. A fix with several variants has an attempt for each."""

    id: str
    change: str  # what was done, in a few words
    outcome: Outcome
    reason: Diagnostic
    provider: str = ""
    predicted_ms: float | None = None  # the expected gain of what really changed
    gain: Gain | None = None  # from a short race against the model before it
    output_error: float | None = None  # against the model as given, on inputs that the search never saw
    notes: tuple[str, ...] = ()  # what the changed model assumes, or no longer does


class OutputCheck(_Result, frozen=True):
    """How far a model's outputs are from the original's, on inputs that the search never saw."""

    metric: str
    error: float | None  # the figure that is held to the budget
    from_real_data: bool
    samples: int
    held_out: bool  # False if there was one real sample, which the search saw too
    worst_error: float | None = None
    worst_sample: str | None = None
    l2: float | None = None
    cosine: float | None = None
    top1: float | None = None  # the share of predictions that stay the same
    variations: dict[str, float | None] = msgspec.field(default_factory=dict)  # errors at other sizes and paddings


class Layer(_Result, frozen=True):
    """What one recipe does to one layer, when every other layer is left alone."""

    name: str
    module: str
    op: str
    recipe: str
    error: float | None
    saved_ms: float | None
    chosen: bool  # the written model uses it


class CurvePoint(_Result, frozen=True):
    """One model that the precision search measured."""

    error: float  # on the samples that the search may see
    speedup: float  # against the model after the exact rewrites
    change: str  # what was done, in a few words
    budget: float  # an error budget that admits it
    chosen: bool


class Settings(_Result, frozen=True):
    """How to run the result. All but `load_code` are options of `profile`."""

    provider: str
    device: str | None
    threads: int | None  # None leaves the choice to the runtime
    optimization: Optimization
    options: dict[str, str]
    load_code: str  # Python that loads the file at `model_path` in this way


class FixReport(_Result, frozen=True):
    model: str  # its name
    provider: str  # the one that the result is for
    allowed_error: float  # the user's budget, or else the allowance for rounding
    attempts: tuple[Attempt, ...]
    spec: RunSpec  # what was asked for
    inputs: tuple[InputInfo, ...] = ()  # the sizes that were timed
    decoding: Decoding | None = None
    converted_to: str | None = None  # the dtype of the model that the trial began with, if it was converted first
    out: str | None = None  # the file that was written, if any fix was kept
    files: tuple[str, ...] = ()  # `out`, and its weights if they are too large for one file
    gain: Gain | None = None  # of all the kept fixes together, from a fresh race
    check: OutputCheck | None = None
    settings: Settings | None = None
    layers: tuple[Layer, ...] = ()
    curve: tuple[CurvePoint, ...] = ()
    stopped: Stop | None = None  # why the search ended early
    elapsed_s: float = 0.0
    warnings: tuple[Diagnostic, ...] = ()
    id: str = ""  # in the history

    @property
    def kept(self) -> tuple[Attempt, ...]:
        return tuple(attempt for attempt in self.attempts if attempt.outcome == "kept")

    @property
    def output_error(self) -> float | None:
        return self.check.error if self.check else None

    @property
    def headline(self) -> str:
        """Says what was gained at what error, and all that a reader must know before relying on it."""
        sentences = self._result_sentences() if self.kept else ["No fix was kept, so nothing was written."]
        if self.converted_to:
            sentences.append(
                f"The model was converted to {self.converted_to} first, and speed and error are against that model."
            )
        if self.stopped == "cancelled":
            sentences.append("The search was cancelled, so this is the best so far.")
        elif self.stopped:
            sentences.append(f"Time ran out before everything was tried; {setting_name('--time-budget')} allows more.")
        return " ".join(sentences)

    def _result_sentences(self) -> list[str]:
        fixes = ", ".join(self.provider if attempt.id == PROVIDER else attempt.id for attempt in self.kept)
        metric = f" by {self.check.metric}" if self.check and self.check.metric != "l2" else ""
        sentences = [
            f"With {fixes}: {self.gain}, with an output error of {units.number(self.output_error, 2)}{metric}."
        ]
        if self.check and not self.check.from_real_data:
            sentences.append(
                f"The error is not from real data: give a folder of samples in {setting_name('--inputs')}."
            )
        elif self.check and not self.check.held_out and self.layers:
            sentences.append("The error is from the one sample that the search saw too, so others may be further off.")
        if all(attempt.id in (SETTINGS, PROVIDER) for attempt in self.kept):
            sentences.append("Only settings gain: the model is unchanged, and is faster only if loaded with them.")
        return [*sentences, *dict.fromkeys(note for attempt in self.kept for note in attempt.notes)]

    def code(self, model_path: str | None = None) -> str | None:
        """Returns Python that loads the result with its settings, from `model_path` or else from `out`."""
        if self.settings is None:
            return None
        return f"model_path = {model_path or self.out!r}\n\n{self.settings.load_code}"

    def to_dict(self) -> dict[str, Any]:
        """Returns what `rooflight fix --json` prints: the fields, with messages as text and the derived figures."""
        plain: dict[str, Any] = msgspec.to_builtins(self)
        for attempt, row in zip(self.attempts, plain["attempts"], strict=True):
            row |= {"reason": str(attempt.reason), "reason_code": attempt.reason.code, "gain": _plain(attempt.gain)}
        if self.settings:
            del plain["settings"]["load_code"]
        return {
            "headline": self.headline,
            **plain,
            "gain": _plain(self.gain),
            "output_error": self.output_error,
            "code": self.code(),
            "warnings": [str(warning) for warning in self.warnings],
        }


def _plain(gain: Gain | None) -> dict[str, Any] | None:
    if gain is None:
        return None
    return {**msgspec.to_builtins(gain), "saved_ms": gain.saved_ms, "speedup": gain.speedup}
