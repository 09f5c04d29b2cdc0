"""Reads a CSV table and its numbers, even after a spreadsheet has saved it in another locale."""

import csv
import io
import re
from dataclasses import dataclass

from rooflight.errors import RooflightError

_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 50
_THOUSANDS_SPACES = re.compile(r"(?<=\d)[ '’\u00a0\u202f](?=\d{3})")  # French and Swiss thousands separators
_AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # 1,234 may mean 1234 or 1.234
_NUMBER_BY_DECIMAL_MARK = {
    ".": re.compile(r"(\d+|\d{1,3}(,\d\d\d?)*,\d{3})?(\.\d*)?([eE][-+]?\d{1,2})?"),
    ",": re.compile(r"(\d+|\d{1,3}(\.\d{3})+)?(,\d*)?([eE][-+]?\d{1,2})?"),
}


@dataclass(frozen=True)
class Table:
    delimiter: str
    columns: list[str]  # normalized headings
    rows: list[tuple[int, list[str]]]  # with their line numbers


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
                reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
                try:
                    rows = [(skipped + 1 + reader.line_num, [cell.strip() for cell in row]) for row in reader]
                except csv.Error as error:
                    raise RooflightError(
                        "trace-damaged-line",
                        "{file} is damaged at line {line}: {cause}. Export it again.",
                        file=file,
                        line=skipped + 1 + reader.line_num,
                        cause=error,
                    ) from error
                filled = [
                    row for row in rows if any(row[1]) and not required <= set(map(normalize_heading, row[1][:12]))
                ]
                return Table(delimiter, columns, filled)
    return None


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
