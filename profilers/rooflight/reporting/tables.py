"""Builds pandas DataFrames from results. An unknown figure is a missing value, never zero."""

from collections.abc import Iterable, Mapping
from string import ascii_uppercase
from typing import get_type_hints

import pandas as pd

from rooflight import units
from rooflight.analysis.advice.finding import Finding
from rooflight.analysis.results import Analysis
from rooflight.experiments.compare.results import Comparison, Side, Sweep
from rooflight.reporting.blocks import Block
from rooflight.reporting.facts import Row, kernel_shapes, without_empty_columns
from rooflight.reporting.kernel_rows import KernelRow, Shapes, SourceLine, kernel_rows
from rooflight.reporting.summary import cell_row, finding_row, line_rows, pattern_row
from rooflight.reporting.verdicts import SHORT_NAMES, evidence, verdict_label

_STR, _FLOAT, _INT = "str", "float64", "Int64"  # Int64 is the integer type that allows missing values
_PANDAS_DTYPES: dict[object, str] = {
    str: _STR,
    str | None: _STR,
    float: _FLOAT,
    float | None: _FLOAT,
    int | None: _INT,
    bool: "bool",
    list[str]: "object",
    Shapes: "object",
    SourceLine | None: "object",
}
_KERNEL_COLUMNS = {name: _PANDAS_DTYPES[hint] for name, hint in get_type_hints(KernelRow).items()}
_PATTERN_COLUMNS = {
    "kind": _STR,
    "form": _STR,
    "count": _INT,
    "time_ms": _FLOAT,
    "bytes": _INT,
    "bound": _STR,
    "share": _FLOAT,
    "gbps": _FLOAT,
    "efficiency": _FLOAT,
    "estimate": "bool",
    "slow_kernel": "bool",
    "evidence": _STR,
    "label": _STR,
}
_FINDING_COLUMNS = {
    "id": _STR,
    "text": _STR,
    "recoverable_ms": _FLOAT,
    "share": _FLOAT,
    "title": _STR,
    "fix": _STR,
    "command": _STR,
    "nodes": "object",
    "shapes": "object",
    "lines": "object",
}
_LINE_COLUMNS = {
    "file": _STR,
    "line": _INT,
    "code": _STR,
    "kernels": _INT,
    "time_ms": _FLOAT,
    "share": _FLOAT,
    "bytes": _INT,
    "bound": _STR,
    "slow_kernel": "bool",
    "time_ms_with_calls": _FLOAT,
    "fused_into": "object",
}
_CELL_COLUMNS = {
    "name": _STR,
    "machine": _STR,
    "provider": _STR,
    "dtype": _STR,
    "dims": "object",
    "tokens": _INT,
    "threads": _INT,
    "latency_ms": _FLOAT,
    "output_error": _FLOAT,
    "peak_memory_bytes": _INT,
    "on_front": "bool",
    "best": "bool",
    "disturbed": "bool",
    "run": _STR,
    "error": _STR,
    "p99_ms": _FLOAT,
    "cpu_cores": _FLOAT,
}


def kernels(analysis: Analysis) -> pd.DataFrame:
    """Returns the same rows as the JSON's `kernels`, with its `level` under the public column name `memory_level`."""
    return _from_records(kernel_rows(analysis), _KERNEL_COLUMNS).rename(columns={"level": "memory_level"})


def patterns(analysis: Analysis) -> pd.DataFrame:
    return _from_records(map(pattern_row, analysis.patterns), _PATTERN_COLUMNS)


def lines(analysis: Analysis) -> pd.DataFrame:
    return _from_records(line_rows(analysis), _LINE_COLUMNS)


def findings(analysis: Analysis, found: Iterable[Finding]) -> pd.DataFrame:
    return _from_records((finding_row(analysis, each) for each in found), _FINDING_COLUMNS)


def cells(sweep: Sweep) -> pd.DataFrame:
    rows = (
        cell_row(sweep, cell)
        | {"name": cell.name, "latency_ms": cell.latency_ms, "p99_ms": cell.analysis and cell.analysis.latency.p99}
        for cell in sweep.cells
    )
    return _from_records(rows, _CELL_COLUMNS)


def comparison_blocks(comparison: Comparison) -> pd.DataFrame:
    """Returns one row for each block in each run."""
    columns = {"block": _STR, "run": _STR, "time_ms": _FLOAT, "delta_ms": _FLOAT, "kernels": _INT}
    columns |= {"ops": _STR, "providers": _STR, "compute_dtypes": _STR}
    rows = (
        (
            block.name,
            run_name,
            side.time_ms,
            block.delta_ms(index),
            len(side.kernels),
            ", ".join(side.ops),
            ", ".join(side.providers),
            ", ".join(side.compute_dtypes),
        )
        for block in comparison.blocks
        for index, (run_name, side) in enumerate(zip(comparison.names, block.sides, strict=True))
    )
    return _from_tuples(rows, columns)


def side_by_side(comparison: Comparison, side: int) -> pd.DataFrame:
    """Lists one run's blocks next to the baseline's, with headings for display."""
    letter = ascii_uppercase[side]
    columns = {"Block": _STR, "A (ms)": _FLOAT, f"{letter} (ms)": _FLOAT, "Change (ms)": _FLOAT}
    columns |= {"Kernels in A": _STR, f"Kernels in {letter}": _STR}
    rows = (
        (
            block.name,
            block.sides[0].time_ms,
            block.sides[side].time_ms,
            block.delta_ms(side),
            _describe_kernels(block.sides[0]),
            _describe_kernels(block.sides[side]),
        )
        for block in comparison.blocks
    )
    return _from_tuples(rows, columns)


def sortable(blocks: Iterable[Block]) -> pd.DataFrame:
    """Lists blocks with headings for display. The figures stay numbers, so that the columns can be sorted."""
    columns = {
        "Name": _STR,
        "Op": _STR,
        "Kernels": _INT,
        "Time (ms)": _FLOAT,
        "Share": _FLOAT,
        "Verdict": _STR,
        "Evidence": _STR,
    }
    columns |= {"% of peak": _FLOAT, "GB/s": _FLOAT, "MB": _FLOAT, "MFLOP": _FLOAT, "Computed in": _STR, "Notes": _STR}
    columns |= {"Shapes": _STR, "Class": _STR, "Line": _STR, "Code": _STR}
    rows = (
        (
            block.group.name,
            _short_list(member.kernel.op for member in block.members),
            len(block.members),
            block.group.time_ms,
            _percent(block.group.share),
            SHORT_NAMES[block.category],
            evidence(block.group),
            _percent(block.group.verdict.efficiency),
            block.group.gbps,
            _millions(block.group.bytes),
            _millions(block.group.flops),
            _short_list(member.compute_dtype for member in block.members),
            _notes(block),
            _shapes(block),
            block.module_class,
            block.line.location if block.line else "",
            block.code,
        )
        for block in blocks
    )
    table = _from_tuples(rows, columns)
    return table.drop(columns=[name for name in ("Class", "Line", "Code") if not table[name].any()])


def formatted(blocks: Iterable[Block]) -> list[Row]:
    """Lists blocks with every figure formatted as text."""
    rows = [
        {
            "Name": block.group.name,
            "Op": _short_list(member.kernel.op for member in block.members),
            "Shapes": _shapes(block),
            "Line": block.line.location if block.line else "",
            "Time": units.ms(block.group.time_ms),
            "Share": units.percent(block.group.share),
            "Verdict": verdict_label(block.group),
            "% of peak": units.percent(block.group.verdict.efficiency),
            "Bytes": units.size(block.group.bytes),
            "Bandwidth": units.gbps(block.group.gbps),
            "Notes": _notes(block),
        }
        for block in blocks
    ]
    return without_empty_columns(rows)


def _from_records(rows: Iterable[Mapping[str, object]], columns: dict[str, str]) -> pd.DataFrame:
    return _from_tuples((tuple(row[name] for name in columns) for row in rows), columns)


def _from_tuples(rows: Iterable[tuple[object, ...]], columns: dict[str, str]) -> pd.DataFrame:
    """Gives every column its declared dtype, even when it is empty or all its values are unknown."""
    return pd.DataFrame(list(rows), columns=list(columns), dtype=object).astype(columns)


def _describe_kernels(side: Side) -> str:
    if not side.kernels:
        return "no kernels"
    return f"{len(side.kernels):,} × " + " · ".join(map(_short_list, (side.ops, side.compute_dtypes, side.providers)))


def _short_list(names: Iterable[str]) -> str:
    """Joins the first two distinct names and counts the rest: "Add, Mul +3"."""
    distinct = list(dict.fromkeys(names))
    shown = ", ".join(distinct[:2])
    return f"{shown} +{len(distinct) - 2}" if len(distinct) > 2 else shown


def _shapes(block: Block) -> str:
    """Returns the shapes of its slowest kernel, and counts the other distinct ones."""
    slowest_first = sorted(block.members, key=lambda member: -(member.time_ms or 0))
    first, *others = dict.fromkeys(kernel_shapes(member.kernel) for member in slowest_first)
    return f"{first} +{len(others)}" if others else first


def _notes(block: Block) -> str:
    notes = ["rotary"] if block.is_rotary and not block.is_named_rotary else []
    notes += block.flags
    if all(member.unresolved for member in block.members):
        notes.append("too short to time")
    return ", ".join(notes)


def _percent(share: float | None) -> float | None:
    return None if share is None else 100 * share


def _millions(amount: int | None) -> float | None:
    return None if amount is None else amount / 1e6
