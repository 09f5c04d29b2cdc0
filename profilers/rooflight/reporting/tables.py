"""Results as DataFrames. Unknown is missing, never zero."""

from collections.abc import Iterable, Sequence
from string import ascii_uppercase
from typing import Any

import pandas as pd

from rooflight import units
from rooflight.analysis.advice.finding import Finding
from rooflight.analysis.results import Analysis
from rooflight.experiments.compare.results import Comparison, Side, Sweep
from rooflight.reporting.blocks import Block
from rooflight.reporting.facts import Row

_TEXT, _REAL, _WHOLE = "str", "float64", "Int64"
_KERNELS = {
    "name": _TEXT,
    "op": _TEXT,
    "source_nodes": "object",
    "provider": _TEXT,
    "compute_dtype": _TEXT,
    "timing": _TEXT,
    "time_ms": _REAL,
    "bytes": _WHOLE,
    "flops": _WHOLE,
    "gbps": _REAL,
    "bound": _TEXT,
    "efficiency": _REAL,
    "pattern": _TEXT,
    "share": _REAL,
    "gflops": _REAL,
    "memory_level": _TEXT,
    "stored_dtype": _TEXT,
    "module": _TEXT,
}
_PATTERNS = {
    "kind": _TEXT,
    "form": _TEXT,
    "count": _WHOLE,
    "time_ms": _REAL,
    "bytes": _WHOLE,
    "bound": _TEXT,
    "share": _REAL,
    "gbps": _REAL,
    "efficiency": _REAL,
    "estimate": "bool",
}
_FINDINGS = {"id": _TEXT, "text": _TEXT, "recoverable_ms": _REAL, "share": _REAL, "title": _TEXT, "fix": _TEXT}


def typed(rows: Iterable[Sequence[Any]], columns: dict[str, str]) -> pd.DataFrame:
    """Columns keep their types when they are empty or wholly unknown."""
    return pd.DataFrame(list(rows), columns=list(columns), dtype=object).astype(columns)


def kernels(analysis: Analysis) -> pd.DataFrame:
    """In the order of execution."""
    rows = (
        (
            *(
                k.kernel.name,
                k.kernel.op,
                list(k.kernel.source_nodes),
                k.kernel.provider,
                k.compute_dtype,
                k.kernel.timing,
            ),
            *(k.time_ms, k.bytes, k.flops, k.gbps, k.verdict.bound, k.verdict.efficiency, k.pattern),
            analysis.share(k.time_ms) if k.counted else None,
            *(k.gflops, k.verdict.level, k.stored_dtype, k.module),
        )
        for k in analysis.kernels
    )
    return typed(rows, _KERNELS)


def patterns(analysis: Analysis) -> pd.DataFrame:
    rows = (
        (
            *(p.kind, p.form, len(p.matches), p.total.time_ms, p.total.bytes, p.total.verdict.bound),
            *(p.total.share, p.total.gbps, p.total.verdict.efficiency, p.estimate),
        )
        for p in analysis.patterns
    )
    return typed(rows, _PATTERNS)


def findings(found: Iterable[Finding]) -> pd.DataFrame:
    return typed(((f.id, f.text, f.recoverable_ms, f.share, f.title, f.fix) for f in found), _FINDINGS)


def aligned(comparison: Comparison) -> pd.DataFrame:
    """One row for each block in each run."""
    columns = {"block": _TEXT, "run": _TEXT, "time_ms": _REAL, "delta_ms": _REAL, "kernels": _WHOLE}
    columns |= {"ops": _TEXT, "providers": _TEXT, "compute_dtypes": _TEXT}
    rows = (
        (
            block.name,
            name,
            side.time_ms,
            block.delta_ms(number),
            len(side.kernels),
            *map(", ".join, (side.ops, side.providers, side.compute_dtypes)),
        )
        for block in comparison.blocks
        for number, (name, side) in enumerate(zip(comparison.names, block.sides, strict=True))
    )
    return typed(rows, columns)


def side_by_side(comparison: Comparison, side: int) -> pd.DataFrame:
    """One run's blocks beside the baseline's, under headings for people."""

    def how(each: Side) -> str:
        if not each.kernels:
            return "no kernels"
        return f"{len(each.kernels):,} × {_few(each.ops)} · {_few(each.compute_dtypes)} · {_few(each.providers)}"

    letter = ascii_uppercase[side]
    columns = {"Block": _TEXT, "A (ms)": _REAL, f"{letter} (ms)": _REAL, "Change (ms)": _REAL}
    columns |= {"Kernels in A": _TEXT, f"Kernels in {letter}": _TEXT}
    rows = (
        (b.name, b.sides[0].time_ms, b.sides[side].time_ms, b.delta_ms(side), how(b.sides[0]), how(b.sides[side]))
        for b in comparison.blocks
    )
    return typed(rows, columns)


def cells(sweep: Sweep) -> pd.DataFrame:
    columns = {"name": _TEXT, "provider": _TEXT, "dtype": _TEXT, "dims": "object", "tokens": _WHOLE, "threads": _WHOLE}
    columns |= {
        "latency_ms": _REAL,
        "output_error": _REAL,
        "peak_memory_bytes": _WHOLE,
        "on_front": "bool",
        "run": _TEXT,
        "error": _TEXT,
    }
    rows = (
        (
            *(c.name, c.spec.provider, c.spec.dtype, dict(c.spec.dims), c.spec.tokens, c.spec.threads, c.latency_ms),
            *(c.output_error, c.analysis and c.analysis.run.peak_memory_bytes, c in sweep.front),
            *(c.analysis and c.analysis.run.id, c.error),
        )
        for c in sweep.cells
    )
    return typed(rows, columns)


def sortable(blocks: Iterable[Block]) -> pd.DataFrame:
    """Blocks under headings for people, with figures that are still numbers."""
    columns = {"Name": _TEXT, "Op": _TEXT, "Kernels": _WHOLE, "Time (ms)": _REAL, "Share": _REAL, "Verdict": _TEXT}
    columns |= {"Of roof": _REAL, "GB/s": _REAL, "MB": _REAL, "MFLOP": _REAL, "Computed in": _TEXT, "Notes": _TEXT}
    rows = (
        (
            *(
                b.group.name,
                _few(m.kernel.op for m in b.members),
                len(b.members),
                b.group.time_ms,
                b.group.share,
                b.bound,
            ),
            *(b.group.verdict.efficiency, b.group.gbps, _millions(b.group.bytes), _millions(b.group.flops)),
            *(_few(m.compute_dtype for m in b.members), _notes(b)),
        )
        for b in blocks
    )
    return typed(rows, columns)


def readable(blocks: Iterable[Block]) -> list[Row]:
    """Blocks as formatted text."""
    return [
        {
            "Name": block.group.name,
            "Op": _few(member.kernel.op for member in block.members),
            "Time": units.ms(block.group.time_ms),
            "Share": units.percent(block.group.share),
            "Verdict": block.bound,
            "Of roof": units.percent(block.group.verdict.efficiency),
            "Bytes": units.size(block.group.bytes),
            "Bandwidth": units.gbps(block.group.gbps),
            "Notes": _notes(block),
        }
        for block in blocks
    ]


def _few(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:2]) + f" +{len(distinct) - 2}" * (len(distinct) > 2)


def _notes(block: Block) -> str:
    rotary = block.rotary and "rotary" not in block.group.name.casefold()
    unresolved = all(member.unresolved for member in block.members)
    return ", ".join(["rotary"] * rotary + block.flags + ["too short to time"] * unresolved)


def _millions(amount: int | None) -> float | None:
    return None if amount is None else amount / 1e6
