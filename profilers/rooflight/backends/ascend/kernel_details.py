"""Reads the kernel_details CSV of Ascend's PyTorch and MindSpore profilers: op_summary under other headings."""

import re

from rooflight.backends.ascend.importer import read_tasks
from rooflight.backends.importing.recording import Recording
from rooflight.backends.importing.table import MISSING_VALUES, Table, read_table
from rooflight.errors import RooflightError
from rooflight.records.diagnostics import diagnostic

_OP_SUMMARY_HEADINGS = {
    "name": "opname",
    "type": "optype",
    "stepid": "inferid",
    **{f"duration{unit}": f"taskduration{unit}" for unit in ("", "us", "ms", "ns")},
}
_HEADING_LINE = re.compile(r"(?im)^(?!.*op.?name)(.*accelerator.?core|(?=.*\bname\b)(?=.*\btype\b).*duration)")


def recognises(text: str) -> bool:
    return _HEADING_LINE.search(text[:20_000]) is not None


def read(text: str, name: str) -> Recording:
    table = read_table(text, {"name", "type"}, name)
    columns = [_OP_SUMMARY_HEADINGS.get(each, each) for each in table.columns] if table else []
    if table is None or not any(f"duration{unit}" in table.columns for unit in ("", "us", "ms", "ns")):
        raise RooflightError(
            "kernel-details-columns-missing",
            "{file} lacks one of the columns Name, Type and Duration(us). Import the profiler's kernel_details.csv.",
            file=name,
        )
    rows = [(line, _as_op_summary(row)) for line, row in table.rows]
    warnings = list(table.warnings)
    in_steps = [(line, row) for line, row in rows if row.get("inferid", "").lower() not in MISSING_VALUES]
    if in_steps and (outside := sum(bool(row["optype"]) for _, row in rows) - len(in_steps)) > 0:
        template = "Kernels that ran outside every profiled step are left out: {count}."
        warnings.append(diagnostic("kernels-outside-steps", template, count=outside))
    return read_tasks(Table(table.delimiter, columns, in_steps or rows, warnings), name, "Ascend profiler")


def _as_op_summary(row: dict[str, str]) -> dict[str, str]:
    renamed = {_OP_SUMMARY_HEADINGS.get(heading, heading): cell for heading, cell in row.items()}
    if renamed["optype"] and renamed["optype"].lower() in MISSING_VALUES:
        # The lowest profiler level records no types, but a name such as aclnnMul_MulAiCore_Mul ends in one.
        renamed["optype"] = renamed["opname"].rpartition("_")[2] if renamed["opname"].startswith("aclnn") else "Unknown"
    return renamed
