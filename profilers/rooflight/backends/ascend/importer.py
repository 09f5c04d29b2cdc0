"""Reads kernels from Ascend msprof's op_summary CSV, which has a row for each task that the device ran."""

import math
import re
from collections import defaultdict
from itertools import zip_longest
from typing import NamedTuple

from rooflight.backends.importing.recording import Recording
from rooflight.backends.importing.table import MISSING_VALUES, Row, Table, read_durations, read_table
from rooflight.errors import RooflightError
from rooflight.records import elements
from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.kernel import ASCEND_DOMAIN, Kernel, Tensor

_REQUIRED_COLUMNS = {"opname", "optype"}
_MS_PER_UNIT = {"taskdurationus": 1e-3, "taskduration": 1e-3, "taskdurationms": 1.0, "taskdurationns": 1e-6}
_SHAPE = re.compile(r"(\d{1,12}(,\d{1,12})*)?")
Operands = tuple[Tensor | None, ...]


class _Op(NamedTuple):
    name: str
    op: str
    inputs: Operands
    outputs: Operands
    input_formats: tuple[str, ...]
    output_formats: tuple[str, ...]


def recognises(text: str) -> bool:
    return re.search(r"(?i)op.?name|task.?duration", text[:100_000]) is not None


def read(text: str, name: str) -> Recording:
    table = read_table(text, _REQUIRED_COLUMNS, name)
    if table is None or _MS_PER_UNIT.keys().isdisjoint(table.columns):
        raise RooflightError(
            "msprof-columns-missing",
            "{file} lacks one of the columns Op Name, OP Type and Task Duration(us). Import msprof's op_summary_*.csv.",
            file=name,
        )
    return read_tasks(table, name, "Ascend msprof")


def read_tasks(table: Table, name: str, recorder: str) -> Recording:
    """Reads a table that has op_summary's headings."""
    column = next(each for each in table.columns if each in _MS_PER_UNIT)
    rows, warnings = _task_rows(table, name)
    ops = [_parse_op(row) for _, row in rows]
    durations = read_durations(table, rows, column, name)
    times_ms = [None if duration is None else duration * _MS_PER_UNIT[column] for duration in durations]
    runs = _inference_indices(ops, [row.get("inferid", "") for _, row in rows])
    if max(runs) == 0:
        warnings.append(
            diagnostic(
                "msprof-no-repeats",
                "The file shows no repeated inference, so each time is an op's total over the whole recording.",
            )
        )
    return Recording(recorder, _build_kernels(list(zip(ops, times_ms, strict=True)), runs), warnings)


def _task_rows(table: Table, name: str) -> tuple[list[Row], list[Diagnostic]]:
    """Returns the first device's rows, and warnings about the rows left out."""
    rows, warnings = [(line, row) for line, row in table.rows if row["optype"]], list(table.warnings)
    lines_without_type = [line for line, row in table.rows if not row["optype"]]  # totals and notes, most likely
    if lines_without_type:
        warnings.append(
            diagnostic(
                "msprof-rows-without-type",
                "Rows with no OP Type are left out: {count}, from line {line}.",
                count=len(lines_without_type),
                line=lines_without_type[0],
            )
        )
    if not rows:
        raise RooflightError(
            "msprof-no-ops",
            "{file} has headings but no ops. Profile a run of the model with msprof, and import that.",
            file=name,
        )
    devices = list(dict.fromkeys(row.get("deviceid", "") for _, row in rows))
    if len(devices) > 1:
        warnings.append(
            diagnostic(
                "msprof-several-devices",
                "The file covers {count} devices. Only device {device} is shown.",
                count=len(devices),
                device=devices[0],
            )
        )
    return [(line, row) for line, row in rows if row.get("deviceid", "") == devices[0]], warnings


def _parse_op(row: dict[str, str]) -> _Op:
    return _Op(
        row["opname"] or row["optype"],
        row["optype"],
        _parse_operands(row, "input"),
        _parse_operands(row, "output"),
        _parse_formats(row, "input"),
        _parse_formats(row, "output"),
    )


def _parse_operands(row: dict[str, str], side: str) -> Operands:
    """Parses a row's inputs or outputs. Shapes stay as the device stores them: tiled and padded."""
    shapes, dtypes = (re.sub(r"[\"'\s]", "", row.get(side + each, "")) for each in ("shapes", "datatypes"))
    if dtypes.lower() in MISSING_VALUES and shapes.lower() in MISSING_VALUES:
        return ()
    known = side + "shapes" in row and (not dtypes or shapes.count(";") == dtypes.count(";"))
    pairs = zip_longest(shapes.split(";"), dtypes.split(";"), fillvalue="")
    return tuple(_parse_tensor(shape if known else "?", dtype) for shape, dtype in pairs)


def _parse_formats(row: dict[str, str], side: str) -> tuple[str, ...]:
    """Parses the memory format of each operand, such as NHWC or FRACTAL_NZ. One that is not given is empty."""
    formats = re.sub(r"[\"'\s]", "", row.get(side + "formats", "")).upper().split(";")
    return tuple("" if each.lower() in MISSING_VALUES else each.removeprefix("FORMAT_") for each in formats)


def _parse_tensor(shape: str, dtype: str) -> Tensor | None:
    dtype = dtype.upper().removeprefix("DT_")
    if dtype in ("UNDEFINED", "NULL"):  # an omitted operand
        return None
    sizes = tuple(int(size) for size in shape.split(",") if size) if _SHAPE.fullmatch(shape) else None
    return Tensor("", elements.from_spelling(dtype), sizes)


def _inference_indices(ops: list[_Op], ids: list[str]) -> list[int]:
    """Returns the inference that each task belongs to, from the file's ids or else from how the op list repeats."""
    numbers = {each: index for index, each in enumerate(dict.fromkeys(ids))}
    if len(numbers) > 1 and not any(each.lower() in MISSING_VALUES for each in numbers):
        return [numbers[each] for each in ids]
    lengths = (length for length in range(1, len(ops) + 1) if len(ops) % length == 0)
    period = next(length for length in lengths if ops[length:] == ops[:-length])
    return [index // period for index in range(len(ops))]


def _build_kernels(tasks: list[tuple[_Op, float | None]], runs: list[int]) -> list[Kernel]:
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
            op.name,
            op.op,
            "cann",
            "device",
            samples,
            ASCEND_DOMAIN,
            {"input_formats": list(op.input_formats), "output_formats": list(op.output_formats)},
            inputs=op.inputs,
            outputs=op.outputs,
            calls=len(each) / count,
            note=None if samples else "the file gives no duration for it",
        )
        kernels.append(kernel)
    return kernels
