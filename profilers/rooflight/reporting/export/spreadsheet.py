"""Exports the kernel table as CSV that is safe to open in a spreadsheet."""

import csv
import json

from rooflight.analysis.results import Analysis
from rooflight.reporting import tables

_FORMULA_PREFIXES = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def encode(analysis: Analysis) -> bytes:
    """Writes unknown values as empty cells. The byte order mark makes Excel read the file as UTF-8."""
    frame = tables.kernels(analysis)
    frame["source_nodes"] = frame["source_nodes"].map(" | ".join)
    for column in ("input_shapes", "output_shapes"):
        frame[column] = frame[column].map(json.dumps)
    frame["source_code"] = frame["source"].map(lambda source: source["code"], na_action="ignore")
    frame["source"] = frame["source"].map(lambda source: f"{source['file']}:{source['line']}", na_action="ignore")
    for column in frame.select_dtypes(exclude=["number", "bool"]).columns:
        frame[column] = frame[column].map(escape_formula, na_action="ignore")
    return frame.to_csv(index=False, lineterminator="\r\n", quoting=csv.QUOTE_NONNUMERIC).encode("utf-8-sig")


def escape_formula(cell: str) -> str:
    """Prefixes an apostrophe to any cell that a spreadsheet would otherwise run as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_PREFIXES) or cell.startswith(("\t", "\r", "\n")) else cell
