"""Describes a throughput search in words, formatted figures and JSON."""

from collections import Counter
from typing import Any

from msgspec.structs import asdict

from rooflight import units
from rooflight.experiments.throughput.results import CLOSE, PYTHON_BOUND_SHARE, Throughput, label
from rooflight.records.diagnostics import setting_name
from rooflight.records.serving import LoadCell
from rooflight.reporting import variant_facts
from rooflight.reporting.facts import Row, shape, without_empty_columns
from rooflight.reporting.tiles import Tile

WHAT_LATENCY_INCLUDES = (
    "A latency is one call to the runtime from Python, with a whole batch that is ready in memory. It leaves out "
    "preprocessing, the network, filling a batch and waiting in a queue. Each caller waits for its answer and then "
    "calls again, so requests that arrive on their own at this rate would queue, and take longer."
)
_MIN_TAIL_SAVING = 0.25


def headline(result: Throughput) -> str:
    best, limit = result.best, units.ms(result.max_p99_ms)
    if best is None:
        quickest = min(result.cells, key=lambda cell: cell.tail_ms)
        return f"No setting keeps p99 within {limit}. The nearest is {name(result, quickest)}, with {tail(quickest)}."
    within = ""
    if result.max_p99_ms is not None:
        within = f" with {'every call' if best.p99_ms is None else 'p99'} within {limit}"
    return f"The best setting{within} gives {units.number(best.items_per_s)} items a second: {name(result, best)}."


def name(result: Throughput, cell: LoadCell) -> str:
    return label(cell.setting, result.has_streams)


def tail(cell: LoadCell) -> str:
    if cell.p99_ms is None:
        return f"{units.ms(cell.slowest_ms)} for the slowest of {units.count(cell.calls, 'call')}"
    return f"a p99 of {units.ms(cell.p99_ms)}"


def tiles(result: Throughput) -> list[Tile]:
    best = result.best
    if best is None:
        return []
    calls = units.count(best.calls, "call")
    return [
        Tile("Items a second", units.number(best.items_per_s), f"in batches of {best.setting.batch:,}"),
        Tile("Median latency", units.ms(best.p50_ms), "of a batch"),
        Tile("p99", units.ms(best.p99_ms), f"of {calls}" if best.p99_ms else tail(best)),
        Tile("CPU", f"{best.cpu_cores:.1f} cores", "kept busy"),
        Tile("Peak memory", units.size(best.peak_memory_bytes), "of the process"),
    ]


def notes(result: Throughput) -> list[str]:
    """Returns what a reader must know before taking the best setting."""
    found = []
    if rival := _quicker_rival(result):
        setting = f"{name(result, rival)}, with {tail(rival)}"
        found.append(f"Within {units.percent(CLOSE)} of that rate, and quicker to answer: {setting}.")
    found += [f"{each.spec.dtype}: {text}" for each in result.variants if (text := variant_facts.conversion(each))]
    if result.inputs:
        first = result.inputs[0]
        found.append(f"A batch repeats one set of inputs. Here, {first.name} is {shape(first.shape)}.")
    return [*found, WHAT_LATENCY_INCLUDES]


def rows(result: Throughput) -> list[Row]:
    """Lists the cells, the most items a second first."""
    several_dtypes = len(result.variants) > 1
    return without_empty_columns(
        [
            {
                "Dtype": cell.setting.dtype if several_dtypes else "",
                "Batch": f"{cell.setting.batch:,}",
                "Threads": str(cell.setting.threads or ""),
                "Streams" if result.has_streams else "Callers": str(cell.setting.concurrency),
                "Sessions": "" if result.has_streams else str(cell.setting.sessions),
                "Items/s": units.number(cell.items_per_s),
                "p50": units.ms(cell.p50_ms),
                "p99": units.ms(cell.p99_ms),
                "Calls": f"{cell.calls:,}",
                "Cores": f"{cell.cpu_cores:.1f}",
                "Memory": units.size(cell.peak_memory_bytes),
                "Note": ", ".join(flags(result, cell)),
            }
            for cell in sorted(result.cells, key=lambda cell: -cell.items_per_s)
        ]
    )


def flags(result: Throughput, cell: LoadCell) -> list[str]:
    holding = {
        "best": cell is result.best,
        "over the limit": not cell.meets(result.max_p99_ms),
        "limited by Python": cell.python_share >= PYTHON_BOUND_SHARE,
        "busy machine": cell.disturbed,
    }
    return [flag for flag, holds in holding.items() if holds]


def unmeasured(result: Throughput) -> list[str]:
    counts = Counter(str(each.why) for each in result.skipped)
    found = [f"Skipped {units.count(count, 'setting')}: {why}." for why, count in counts.items()]
    found += [f"Failed at {label(each.setting, result.has_streams)}: {each.why}" for each in result.failed]
    if any(cell.p99_ms is None for cell in result.cells):
        found.append(f"p99 is unknown for a setting with under 100 calls. {setting_name('--runs')} asks for more.")
    return found


def code_notes(result: Throughput) -> list[str]:
    assert result.best
    found = [f"Give each call a batch of {result.best.setting.batch:,}."]
    if any(each.spec.dtype == result.best.setting.dtype and each.conversion.path for each in result.variants):
        found.append("The converted model is in Rooflight's cache, which may be cleared. Copy its folder.")
    return found


def summarise_cell(result: Throughput, cell: LoadCell) -> dict[str, Any]:
    return asdict(cell.setting) | {
        "items_per_s": cell.items_per_s,
        "p50_ms": cell.p50_ms,
        "p99_ms": cell.p99_ms,
        "slowest_ms": cell.slowest_ms,
        "calls": cell.calls,
        "cpu_cores": cell.cpu_cores,
        "peak_memory_bytes": cell.peak_memory_bytes,
        "within_limit": cell.meets(result.max_p99_ms),
        "python_bound": cell.python_share >= PYTHON_BOUND_SHARE,
        "disturbed": cell.disturbed,
    }


def summarise(result: Throughput) -> dict[str, Any]:
    """Returns what `rooflight throughput --json` prints."""
    return {
        "id": result.id,
        "headline": headline(result),
        "max_p99_ms": result.max_p99_ms,
        "best": summarise_cell(result, result.best) if result.best else None,
        "cells": [summarise_cell(result, cell) for cell in result.cells],
        "skipped": [asdict(each.setting) | {"reason": str(each.why)} for each in result.skipped],
        "failed": [asdict(each.setting) | {"error": str(each.why)} for each in result.failed],
        "code": result.code or None,
        "dtypes": [
            variant_facts.summarise(each) | {"output_error": each.accuracy.output_error if each.accuracy else None}
            for each in result.variants
        ],
        "notes": notes(result),
        "warnings": list(map(str, result.warnings)),
    }


def _quicker_rival(result: Throughput) -> LoadCell | None:
    best = result.best
    if best is None:
        return None
    close = (cell for cell in result.cells if cell.items_per_s >= best.items_per_s * (1 - CLOSE))
    quickest = min(close, key=lambda cell: cell.tail_ms)
    return quickest if quickest.tail_ms < best.tail_ms * (1 - _MIN_TAIL_SAVING) else None
