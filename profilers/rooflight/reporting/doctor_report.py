"""Words the doctor's findings, as text for a bug report and as JSON."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from rooflight import units
from rooflight.records.checkup import Check, Checkup
from rooflight.records.diagnostics import setting_name
from rooflight.records.run import Environment

if TYPE_CHECKING:
    import pandas as pd

OUTCOMES = {True: "pass", False: "FAIL", None: "unsure"}
_WIDTH = 116


class DoctorReport:
    """What `rooflight.doctor` found. Its text holds no paths or personal names, so it can go into a bug report.

    Attributes:
        ok: Whether no check failed.
    """

    def __init__(self, checkups: Sequence[Checkup]) -> None:
        self._checkups = checkups
        self.ok = not any(checkup.failures for checkup in checkups)

    @property
    def checks(self) -> "pd.DataFrame":
        """A DataFrame with one row for each check. `ok` is None where a busy machine left it undecided."""
        import pandas as pd

        return pd.DataFrame(self.to_dict()["checks"])

    def to_dict(self) -> dict[str, Any]:
        """Converts the report to plain data, as `rooflight doctor --json` prints it."""
        environment = self._checkups[0].environment
        return {
            "ok": self.ok,
            "checks": [msgspec.structs.asdict(check) for checkup in self._checkups for check in checkup.checks],
            "devices": list(map(_device_dict, self._checkups)),
            "environment": msgspec.structs.asdict(environment) if environment else None,
        }

    def __repr__(self) -> str:
        environment = self._checkups[0].environment
        machine = [_describe_machine(environment)] if environment else []
        return "\n\n".join([*machine, *("\n".join(_lines(checkup)) for checkup in self._checkups)])


def headline(checkup: Checkup) -> str:
    total, failed = len(checkup.checks), len(checkup.failures)
    undecided = sum(check.ok is None for check in checkup.checks)
    if checkup.device is None:
        return "It did not start, so nothing else was checked."
    if not failed and not undecided:
        return f"All {total} checks passed."
    sentences = [f"{total - failed - undecided} of {total} checks passed."]
    if failed:
        sentences.append(f"{failed} failed, and profiles on this device carry a warning until a later pass.")
    if undecided:
        sentences.append(f"{undecided} could not be judged: close other programs, and check again.")
    return " ".join(sentences)


def conditions(checkup: Checkup) -> str:
    return ", ".join(filter(None, [checkup.runtime, *checkup.caveats, *checkup.settings]))


def explanation(check: Check) -> str:
    earlier = (
        f"The machine was too busy to judge it, and it failed on {check.failed_at[:10]}. " if check.failed_at else ""
    )
    advice = f" Do not trust {check.distrust}." if check.distrust else ""
    return f"{earlier}{check.detail}{advice}"


def _lines(checkup: Checkup) -> Iterator[str]:
    title = f"{checkup.provider} on {checkup.device}" if checkup.device else checkup.provider
    yield f"{title} ({conditions(checkup)})" if conditions(checkup) else title
    for check in checkup.checks:
        start = f"  {OUTCOMES[check.ok]:<7}{check.name:<14}"
        yield from textwrap.wrap(
            explanation(check),
            _WIDTH,
            initial_indent=start,
            subsequent_indent=" " * len(start),
            break_long_words=False,
            break_on_hyphens=False,
        )
    yield from (f"  warning: {note}" for note in checkup.notes)
    yield f"  {headline(checkup)}" + (f" ({checkup.duration_s:.0f} s)" if checkup.duration_s is not None else "")
    if checkup.other_devices:
        others = ", ".join(checkup.other_devices)
        yield f"  Its other devices were not checked: {others}. Name one with {setting_name('--device')}."


def _describe_machine(environment: Environment) -> str:
    cores = units.count(environment.cores, "core") if environment.cores else "unknown cores"
    return (
        f"Rooflight {environment.rooflight}, Python {environment.python}, {environment.system}\n"
        f"{environment.cpu}, {cores}, {units.size(environment.memory_bytes)} of memory"
    )


def _device_dict(checkup: Checkup) -> dict[str, Any]:
    return {
        "provider": checkup.provider,
        "device": checkup.device,
        "runtime": checkup.runtime,
        "caveats": list(checkup.caveats),
        "settings": list(checkup.settings),
        "warnings": list(checkup.notes),
        "created": checkup.created,
        "duration_s": checkup.duration_s,
    }
