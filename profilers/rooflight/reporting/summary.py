"""Converts results to plain data for `--json` and `to_dict()`.

The keys are public: add to them, but never remove one.
"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import msgspec

from rooflight.analysis.advice.finding import Finding
from rooflight.analysis.line_profile import LineResult, line_profile
from rooflight.analysis.results import Analysis, PatternResult
from rooflight.experiments.compare.results import Cell, Change, Comparison, Sweep
from rooflight.reporting import calls, cells
from rooflight.reporting.findings import lines_of
from rooflight.reporting.kernel_rows import kernel_rows, partition_rows, source_line
from rooflight.reporting.reproduce import suggested_command

Json = dict[str, Any]


def summarise(analysis: Analysis, findings: Sequence[Finding]) -> Json:
    from rooflight.reporting.memory_view import memory_json  # It imports Jinja, which a printed report does not need.

    run, provider = analysis.run, analysis.run.provider
    return {
        "id": run.id,
        "model": run.model.name,
        "machine": run.spec.on,
        "headline": analysis.headline,
        "provider": {**_fields(provider), "caveats": list(provider.caveats)},
        "dtype": _dtype(analysis),
        "inputs": [{**_fields(info), "shape": list(info.shape)} for info in run.inputs],
        "outputs": [
            {"name": each.name, "dtype": each.dtype, "shape": None if each.shape is None else list(each.shape)}
            for each in analysis.outputs
        ],
        "decoding": run.decoding and _fields(run.decoding),
        "runs": len(run.latencies_ms),
        "latency_ms": asdict(analysis.latency),
        "cpu_cores": run.cpu_cores,
        "pacing": calls.pacing_json(analysis),
        "states": [{"input": name, "output": output} for name, output in run.states.items()],
        "sizes": calls.sizes_json(run),
        "unattributed_ms": analysis.unattributed_ms,
        "costed_share": analysis.costed_share,
        "traced_share": analysis.traced_share,
        "startup": _fields(run.startup),
        "peak_memory_bytes": run.peak_memory_bytes,
        "memory": memory_json(analysis),
        "ceilings": {
            "dram_gbps": run.ceilings.dram_gbps,
            "gflops": run.ceilings.gflops.get("fp32"),
            "gflops_by_dtype": dict(run.ceilings.gflops),
            "levels": [_fields(level) for level in run.ceilings.levels],
            "dispatch_ms": run.ceilings.dispatch_ms,
        },
        "kernels": kernel_rows(analysis),
        "partitions": partition_rows(analysis),
        "patterns": [pattern_row(pattern) for pattern in analysis.patterns],
        "lines": line_rows(analysis),
        "findings": [finding_row(analysis, finding) for finding in findings],
        "warnings": [str(warning) for warning in analysis.warnings],
    }


def summarise_comparison(comparison: Comparison) -> Json:
    """Lists inside `blocks` have an entry for each run; `changes` has one for each run after the first."""
    gate = comparison.gate
    return {
        "id": comparison.id,
        "headline": comparison.headline,
        "interleaved": comparison.interleaved,
        "runs": [
            {"id": side.run.id, "name": name, "latency_ms": asdict(side.latency), "cpu_cores": side.run.cpu_cores}
            for name, side in zip(comparison.names, comparison.analyses, strict=True)
        ],
        "changes": [_change(change) for change in comparison.changes],
        "blocks": [
            {
                "name": block.name,
                "time_ms": [side.time_ms for side in block.sides],
                "kernels": [len(side.kernels) for side in block.sides],
                "providers": [list(side.providers) for side in block.sides],
                "compute_dtypes": [list(side.compute_dtypes) for side in block.sides],
            }
            for block in comparison.blocks
        ],
        "differences": list(comparison.differences),
        "warnings": [str(warning) for warning in comparison.warnings],
        "failures": [{"name": side.name, "error": str(side.error)} for side in comparison.failures],
        "gate": gate and {"outcome": gate.outcome, "checks": [asdict(check) for check in gate.checks]},
        "gate_tripped": gate and gate.outcome == "failed",
    }


def summarise_sweep(sweep: Sweep) -> Json:
    return {
        "id": sweep.id,
        "headline": cells.headline(sweep),
        "cells": [cell_row(sweep, cell) for cell in sweep.cells],
        "skipped": sweep.skipped,
        "warnings": [str(warning) for warning in sweep.warnings],
    }


def _fields(record: msgspec.Struct) -> Json:
    return msgspec.structs.asdict(record)


def _dtype(analysis: Analysis) -> Json:
    conversion, accuracy = analysis.run.conversion, analysis.run.accuracy
    return {
        "requested": conversion.requested,
        "converted_nodes": conversion.converted_nodes,
        "output_error": accuracy and accuracy.output_error,
        "stored": conversion.stored,
        "label": conversion.label or None,
        "truth": analysis.dtype_truth,
        "conversion_ms": analysis.conversion_ms,
        "notes": list(conversion.notes),
        "accuracy": accuracy and _fields(accuracy),
    }


def _change(change: Change) -> Json:
    return {
        "before_ms": change.before_ms,
        "after_ms": change.after_ms,
        "allowance": change.allowance,
        "verdict": change.verdict,
        "ratio": change.ratio,
        "basis": change.basis,
    }


def finding_row(analysis: Analysis, finding: Finding) -> Json:
    return {
        "id": finding.id,
        "text": finding.text,
        "recoverable_ms": finding.recoverable_ms,
        "share": finding.share,
        "title": finding.title,
        "fix": finding.fix,
        "command": suggested_command(analysis.run, finding),
        "nodes": list(finding.nodes),
        "shapes": list(finding.shapes),
        "lines": [source_line(line) for line in lines_of(finding, analysis)],
    }


def line_rows(analysis: Analysis) -> list[Json]:
    """Returns the rows of the source view: each file's recorded lines, in order."""
    return [_line_row(line) for lines in line_profile(analysis).values() for line in lines]


def _line_row(line: LineResult) -> Json:
    own = line.own
    return {
        **source_line(line.frame),
        "kernels": len(own.kernels) if own else 0,
        "time_ms": own and own.time_ms,
        "share": own and own.share,
        "bytes": own and own.bytes,
        "bound": own and own.verdict.bound,
        "slow_kernel": bool(own and own.verdict.slow_kernel),
        "time_ms_with_calls": line.with_calls and line.with_calls.time_ms,
        "fused_into": [frame.location for frame in line.fused_into],
    }


def pattern_row(pattern: PatternResult) -> Json:
    return {
        "kind": pattern.kind,
        "form": pattern.form,
        "count": len(pattern.matches),
        "time_ms": pattern.total.time_ms,
        "bytes": pattern.total.bytes,
        "bound": pattern.total.verdict.bound,
        "gbps": pattern.total.gbps,
        "share": pattern.total.share,
        "efficiency": pattern.total.verdict.efficiency,
        "fused_bytes": pattern.fused_bytes,
        "estimate": pattern.estimate,
        "slow_kernel": pattern.total.verdict.slow_kernel,
        "evidence": pattern.total.verdict.evidence,
        "label": pattern.total.name,
        "time_ms_by_verdict": dict(pattern.total.time_by_category),
    }


def cell_row(sweep: Sweep, cell: Cell) -> Json:
    spec, analysis = cell.spec, cell.analysis
    return {
        "machine": cell.machine,
        "provider": spec.provider,
        "dtype": spec.dtype,
        "dims": dict(spec.dims),
        "tokens": spec.tokens,
        "threads": spec.threads,
        "error": cell.error,
        "run": analysis and analysis.run.id,
        "resumed": cell.resumed,
        "latency_ms": analysis and asdict(analysis.latency),
        "cpu_cores": analysis and analysis.run.cpu_cores,
        "output_error": cell.output_error,
        "dtype_truth": analysis and analysis.dtype_truth,
        "peak_memory_bytes": analysis and analysis.run.peak_memory_bytes,
        "on_front": cell in sweep.front,
        "best": cell is cells.best(sweep),
        "disturbed": cell.disturbed,
        "warnings": [str(warning) for warning in analysis.run.warnings] if analysis else [],
        "patterns": analysis and [pattern_row(pattern) for pattern in analysis.patterns],
    }
