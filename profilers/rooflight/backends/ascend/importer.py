"""Ascend msprof's op_summary CSV, as kernels. It has a row for each task that the device ran."""

import math
import re
from collections import defaultdict
from itertools import zip_longest
from typing import NamedTuple

from rooflight.backends.importing.recording import Recording
from rooflight.backends.importing.table import Table, decimal_mark, number, read_table
from rooflight.errors import RooflightError
from rooflight.records import elements
from rooflight.records.kernel import ASCEND_DOMAIN, Kernel, Tensor

_NEEDED = {"opname", "optype"}
_MS_PER_UNIT = {"taskdurationus": 1e-3, "taskduration": 1e-3, "taskdurationms": 1.0, "taskdurationns": 1e-6}
_ABSENT = {"", "n/a", "#n/a", "na", "nan", "null", "none", "-", "–", "—"}
_SHAPE = re.compile(r"(\d{1,12}(,\d{1,12})*)?")
Operands = tuple[Tensor | None, ...]


class _Op(NamedTuple):
    name: str
    op: str
    inputs: Operands
    outputs: Operands


def recognises(text: str) -> bool:
    return re.search(r"(?i)op.?name|task.?duration", text[:100_000]) is not None


def read(text: str, name: str) -> Recording:
    table = read_table(text, _NEEDED, name)
    column = next((each for each in table.columns if each in _MS_PER_UNIT), None) if table else None
    if table is None or column is None:
        raise RooflightError(
            f"{name} lacks one of the columns Op Name, OP Type and Task Duration(us). Import msprof's op_summary_*.csv."
        )
    rows, warnings = _rows(table, name, whole=text.endswith(("\n", "\r")))
    figures = [cell for _, row in rows for key, cell in row.items() if key.endswith(("us", "ratio"))]
    mark = decimal_mark([row[column] for _, row in rows], table.delimiter) or decimal_mark(figures, table.delimiter)
    tasks = []
    for line, row in rows:
        try:
            time_ms = None if row[column].lower() in _ABSENT else number(row[column], mark) * _MS_PER_UNIT[column]
        except ValueError as error:
            raise RooflightError(
                f"{name}, line {line}: '{row[column]}' {error}. Import the file as msprof wrote it, "
                "or save it with decimal points and no thousands separators."
            ) from error
        tasks.append((_Op(row["opname"], row["optype"], _operands(row, "input"), _operands(row, "output")), time_ms))
    runs = _number_runs([op for op, _ in tasks], [row.get("inferid", "") for _, row in rows])
    if not runs[-1]:
        warnings.append("The file shows no repeated inference, so each time is an op's total over the whole recording.")
    return Recording("Ascend msprof", _kernels(tasks, runs), warnings)


def _rows(table: Table, name: str, whole: bool) -> tuple[list[tuple[int, dict[str, str]]], list[str]]:
    rows, warnings, untyped = [], [], []
    width = max(index for index, column in enumerate(table.columns, 1) if column)
    for line, cells in table.rows:
        row = dict(zip_longest(table.columns, cells[: len(table.columns)], fillvalue=""))
        if len(cells) < width and not whole and line == table.rows[-1][0]:
            warnings.append(f"The file is truncated. Its last row, on line {line}, is left out.")
        elif any(cells[len(table.columns) :]):
            raise RooflightError(f"{name}, line {line}, has more cells than there are headings. Export it again.")
        elif row["optype"]:
            rows.append((line, row | {"opname": row["opname"] or row["optype"]}))
        else:  # a total or a note, most likely
            untyped.append(line)
    if untyped:
        warnings.append(f"Rows with no OP Type are left out: {len(untyped)}, from line {untyped[0]}.")
    if not rows:
        raise RooflightError(
            f"{name} has headings but no ops. Profile a run of the model with msprof, and import that."
        )
    devices = list(dict.fromkeys(row.get("deviceid", "") for _, row in rows))
    if len(devices) > 1:
        warnings.append(f"The file covers {len(devices)} devices. Only device {devices[0]} is shown.")
    return [(line, row) for line, row in rows if row.get("deviceid", "") == devices[0]], warnings


def _operands(row: dict[str, str], side: str) -> Operands:
    """Their shapes stay as they are stored: tiled and padded."""
    shapes, dtypes = (re.sub(r"[\"'\s]", "", row.get(side + each, "")) for each in ("shapes", "datatypes"))
    if dtypes.lower() in _ABSENT and shapes.lower() in _ABSENT:
        return ()
    known = side + "shapes" in row and (not dtypes or shapes.count(";") == dtypes.count(";"))
    pairs = zip_longest(shapes.split(";"), dtypes.split(";"), fillvalue="")
    return tuple(_tensor(shape if known else "?", dtype) for shape, dtype in pairs)


def _tensor(shape: str, dtype: str) -> Tensor | None:
    dtype = dtype.upper().removeprefix("DT_")
    if dtype in ("UNDEFINED", "NULL"):  # an omitted operand
        return None
    sizes = tuple(int(size) for size in shape.split(",") if size) if _SHAPE.fullmatch(shape) else None
    return Tensor("", elements.from_spelling(dtype), sizes)


def _number_runs(ops: list[_Op], ids: list[str]) -> list[int]:
    """Which inference each task belongs to: as the file says, or else by the period of the whole list."""
    numbers = {each: index for index, each in enumerate(dict.fromkeys(ids))}
    if len(numbers) > 1 and not any(each.lower() in _ABSENT for each in numbers):
        return [numbers[each] for each in ids]
    lengths = (length for length in range(1, len(ops) + 1) if len(ops) % length == 0)
    period = next(length for length in lengths if ops[length:] == ops[:-length])
    return [index // period for index in range(len(ops))]


def _kernels(tasks: list[tuple[_Op, float | None]], runs: list[int]) -> list[Kernel]:
    calls: dict[_Op, list[tuple[int, float | None]]] = defaultdict(list)
    for (op, time_ms), run in zip(tasks, runs, strict=True):
        calls[op].append((run, time_ms))
    kernels, count = [], max(runs) + 1
    for op, each in calls.items():
        totals = [0.0] * count
        for run, time_ms in each:
            totals[run] += math.nan if time_ms is None else time_ms
        samples = tuple(filter(math.isfinite, totals))
        kernel = Kernel(
            *(op.name, op.op, "cann", "device", samples, ASCEND_DOMAIN),
            inputs=op.inputs,
            outputs=op.outputs,
            calls=len(each) / count,
            note=None if samples else "the file gives no duration for it",
        )
        kernels.append(kernel)
    return kernels
