"""Builds the command and the Python call that reproduce a run."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

from msgspec.structs import asdict, replace

from rooflight.analysis.advice.finding import Finding
from rooflight.records.run import Run
from rooflight.records.spec import RunSpec

_FLAGS = {
    "dims": "dim",
    "shapes": "shape",
    "options": "option",
    "interval_ms": "interval",
    "timeout_s": "timeout",
    "memory_limit_gb": "memory-limit",
}
_SUGGESTED_ERROR_BUDGET = 0.05
_BARE_IN_POWERSHELL = re.compile(r"[\w./\\:=-]+", re.ASCII)


def command(run: Run, windows: bool = os.name == "nt") -> str:
    """Returns the command line, quoted for PowerShell on Windows and for a POSIX shell elsewhere."""
    if run.imported_from is None:
        verb, subject, settings = "profile", run.spec.model, _settings(run.spec)
    else:
        verb, subject, settings = "import", run.imported_from, _import_settings(run.spec, run)
    return _command_line(verb, subject, settings, windows)


def suggested_command(run: Run, finding: Finding, windows: bool = os.name == "nt") -> str | None:
    """Returns a command that tries the finding's remedy under the run's own settings, if there is one."""
    if run.imported_from is not None:
        return None
    if finding.fix:
        out = f"{PurePath(run.model.name).stem}.fixed.onnx"
        budget = {"error_budget": _SUGGESTED_ERROR_BUDGET} if finding.fix == "narrow-dtype" else {}
        # With --only, a fix is written even if it is no faster. A dtype adds error, so it must prove faster.
        choice: Mapping[str, object] = budget or {"only": finding.fix}
        return _command_line("fix", run.spec.model, {**_settings(run.spec), "out": out, **choice}, windows)
    if finding.settings:
        return _command_line("profile", run.spec.model, _settings(replace(run.spec, **finding.settings)), windows)
    return None


def _command_line(verb: str, subject: str, settings: dict[str, Any], windows: bool) -> str:
    subject = f"./{subject}" if subject.startswith("-") else subject
    words = ["rooflight", verb, subject, *(word for item in settings.items() for word in _flag(*item))]
    return " ".join(map(_powershell_quote if windows else shlex.quote, words))


def python_call(run: Run) -> str:
    """Returns the lines of Python, which run as they are."""
    if run.imported_from is None:
        function, subject, settings = "profile", run.spec.model, _settings(run.spec)
    else:
        function, subject, settings = "import_trace", run.imported_from, _import_settings(run.spec, run)
    arguments = [repr(subject), *(f"{name}={value!r}" for name, value in settings.items())]
    return f"import rooflight\n\nrooflight.{function}({', '.join(arguments)})"


def _settings(spec: RunSpec) -> dict[str, Any]:
    """Returns the settings that differ from their defaults."""
    defaults = asdict(RunSpec(spec.model))
    return {name: value for name, value in asdict(spec).items() if value != defaults[name]}


def _import_settings(spec: RunSpec, run: Run) -> dict[str, Any]:
    settings = {"model": spec.model if run.graph.nodes else None, "dram_gbps": spec.dram_gbps, "gflops": spec.gflops}
    if run.ceilings.gflops.keys() - {"fp32"}:
        settings["gflops"] = ",".join(f"{dtype}={peak:.12g}" for dtype, peak in run.ceilings.gflops.items())
    return {name: value for name, value in settings.items() if value is not None}


def _flag(field: str, setting: Any) -> Iterator[str]:
    flag = f"--{_FLAGS.get(field, field.replace('_', '-'))}"
    if setting is True:
        yield flag
        return
    if isinstance(setting, dict):
        values = [f"{key}={'x'.join(map(str, v)) if isinstance(v, tuple) else v}" for key, v in setting.items()]
    else:
        values = list(map(str, setting if isinstance(setting, tuple) else [setting]))
    for value in values:
        yield from [f"{flag}={value}"] if value.startswith("-") else [flag, value]


def _powershell_quote(word: str) -> str:
    # PowerShell treats typographic single quotes as plain ones, so they must be doubled too.
    return word if _BARE_IN_POWERSHELL.fullmatch(word) else "'" + re.sub("(['‘’‚‛])", r"\1\1", word) + "'"
