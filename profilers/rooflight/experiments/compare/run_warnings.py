"""Carries the warnings of runs into the result that is built on them."""

from collections.abc import Iterator, Mapping

from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.run import Run


def warnings_of_runs(runs: Mapping[str, Run], name_of_all: str) -> Iterator[Diagnostic]:
    """Says each warning once, after the names of the runs that have it, or after `name_of_all` if they all do."""
    found: dict[str, tuple[Diagnostic, list[str]]] = {}
    for name, run in runs.items():
        for warning in run.warnings:
            found.setdefault(str(warning), (warning, []))[1].append(name)
    for warning, names in found.values():
        side = name_of_all if len(set(names)) == len(runs) > 1 else "; ".join(dict.fromkeys(names))
        yield diagnostic("run-warning", "{side}: {warning}", side=side, warning=warning)
