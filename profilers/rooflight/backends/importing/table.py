"""Reads a CSV table and its numbers, even after a spreadsheet has saved it in another locale."""

import csv
import io
import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass

from rooflight.errors import RooflightError
from rooflight.records.diagnostics import Diagnostic, diagnostic

_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 50
MISSING_VALUES = {"", "n/a", "#n/a", "na", "nan", "null", "none", "-", "–", "—"}
Row = tuple[int, dict[str, str]]  # a line number, and the cells by their normalized headings
_THOUSANDS_SPACES = re.compile(r"(?<=\d)[ '’\u00a0\u202f](?=\d{3})")  # French and Swiss thousands separators
_AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # 1,234 may mean 1234 or 1.234
_NUMBER_BY_DECIMAL_MARK = {
    ".": re.compile(r"(\d+|[1-9]\d{0,2}(,\d\d\d?)*,\d{3})?(\.\d*)?([eE][-+]?\d{1,2})?"),
    ",": re.compile(r"(\d+|[1-9]\d{0,2}(\.\d{3})+)?(,\d*)?([eE][-+]?\d{1,2})?"),
}


@dataclass(frozen=True)
class Table:
    delimiter: str
    columns: list[str]  # normalized headings
    rows: list[Row]
    warnings: list[Diagnostic]


def normalize_heading(heading: str) -> str:
    """Returns a heading in lower case, without spaces or punctuation."""
    return re.sub(r"[^a-z0-9]", "", heading.lower().replace("µ", "u").replace("μ", "u"))


def read_table(text: str, required: set[str], file: str) -> Table | None:
    """Returns the table under the first line that has the required headings, or None if no line has."""
    lines = io.StringIO(text, newline="")
    for skipped in range(_MAX_TITLE_LINES):
        line = lines.readline()
        for delimiter in _DELIMITERS:
            columns = [normalize_heading(heading) for heading in line.split(delimiter)]
            if required <= set(columns):
                cells = _read_cells(itertools.chain([line], lines), delimiter, skipped, file)
                filled = [(number, row) for number, row in cells if any(row) and not _is_heading(row, required)]
                return _make_table(filled, columns, delimiter, text.endswith(("\n", "\r")), file)
    return None


def read_durations(table: Table, rows: list[Row], column: str, file: str) -> list[float | None]:
    """Returns a column's numbers for some of the table's rows, with None where one is missing."""
    other_numbers = [cell for _, row in table.rows for key, cell in row.items() if key.endswith(("us", "ms", "ratio"))]
    mark = find_decimal_mark([row[column] for _, row in table.rows], table.delimiter)
    mark = mark or find_decimal_mark(other_numbers, table.delimiter)
    durations = []
    for line, row in rows:
        try:
            durations.append(None if row[column].lower() in MISSING_VALUES else parse_duration(row[column], mark))
        except RooflightError as error:
            raise RooflightError(
                "trace-bad-duration",
                "{file}, line {line}: {cause}. Import the file as the profiler wrote it, "
                "or save it with decimal points and no thousands separators.",
                file=file,
                line=line,
                cause=error,
            ) from error
    return durations


def _read_cells(lines: Iterable[str], delimiter: str, skipped: int, file: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        return [(skipped + reader.line_num, [cell.strip() for cell in row]) for row in reader][1:]
    except csv.Error as error:
        raise RooflightError(
            "trace-damaged-line",
            "{file} is damaged at line {line}: {cause}. Export it again.",
            file=file,
            line=skipped + reader.line_num,
            cause=error,
        ) from error


def _is_heading(cells: list[str], required: set[str]) -> bool:
    return required <= set(map(normalize_heading, cells[:12]))


def _make_table(
    lines: list[tuple[int, list[str]]], columns: list[str], delimiter: str, ends_with_newline: bool, file: str
) -> Table:
    rows, warnings = [], []
    width = max(index for index, column in enumerate(columns, 1) if column)
    for line, cells in lines:
        if len(cells) < width and not ends_with_newline and line == lines[-1][0]:
            template = "The file is truncated. Its last row, on line {line}, is left out."
            warnings.append(diagnostic("trace-truncated", template, line=line))
        elif any(cells[len(columns) :]):
            raise RooflightError(
                "trace-extra-cells",
                "{file}, line {line}, has more cells than there are headings. Export it again.",
                file=file,
                line=line,
            )
        else:
            rows.append((line, dict(itertools.zip_longest(columns, cells[: len(columns)], fillvalue=""))))
    return Table(delimiter, columns, rows, warnings)


def find_decimal_mark(cells: list[str], delimiter: str) -> str | None:
    """Returns the decimal mark that all unambiguous cells agree on, or None if it cannot be told."""
    marks = set()
    for cell in map(_strip_formatting, cells):
        possible = [mark for mark, pattern in _NUMBER_BY_DECIMAL_MARK.items() if pattern.fullmatch(cell)]
        if len(possible) == 1:
            marks.add(possible[0])
    if marks:
        return marks.pop() if len(marks) == 1 else None
    return "." if delimiter == "," and not any("," in cell for cell in cells) else None


def parse_duration(cell: str, mark: str | None) -> float:
    """Parses a non-negative number. Its errors describe the cell alone, so that the caller can add the line."""
    plain = _strip_formatting(cell)
    if mark is None and _AMBIGUOUS_NUMBER.fullmatch(plain):
        whole, fraction = re.split("[.,]", plain)
        raise RooflightError(
            "ambiguous-number",
            "'{cell}' is ambiguous: it may mean {whole}.{fraction} or {whole}{fraction}",
            cell=cell,
            whole=whole,
            fraction=fraction,
        )
    for each in mark or ".,":
        if _NUMBER_BY_DECIMAL_MARK[each].fullmatch(plain) and re.match(r"[.,]?\d", plain):
            return float(plain.replace("," if each == "." else ".", "").replace(",", "."))
    raise RooflightError("not-a-duration", "'{cell}' is not a duration", cell=cell)


def _strip_formatting(cell: str) -> str:
    return _THOUSANDS_SPACES.sub("", cell.strip("=\"'+"))
