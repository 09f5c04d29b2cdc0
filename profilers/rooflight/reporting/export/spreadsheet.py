"""The kernel table as CSV that is safe to open in a spreadsheet."""

import csv

from rooflight.analysis.results import Analysis
from rooflight.reporting import tables

_RUNS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def encode(analysis: Analysis) -> bytes:
    """Unknown is an empty cell. The byte order mark makes Excel read other scripts rightly."""
    frame = tables.kernels(analysis)
    frame["source_nodes"] = frame["source_nodes"].map(" | ".join)
    for column in frame.select_dtypes(exclude=["number", "bool"]):
        frame[column] = frame[column].map(defuse, na_action="ignore")
    return frame.to_csv(index=False, lineterminator="\r\n", quoting=csv.QUOTE_NONNUMERIC).encode("utf-8-sig")


def defuse(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(_RUNS) or cell.startswith(("\t", "\r", "\n")) else cell
