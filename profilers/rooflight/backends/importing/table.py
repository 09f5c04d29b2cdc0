"""Reads a CSV table and its numbers, also as a spreadsheet saves them again."""

import csv
import io
import re
from dataclasses import dataclass

from rooflight.errors import RooflightError

_DELIMITERS = ",;\t|"
_TITLE_LINES = 50
_SPACES = re.compile(r"(?<=\d)[ '’\u00a0\u202f](?=\d{3})")  # as thousands are set apart in France and Switzerland
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # 1,234 is a thousand and more, or one and a bit
_NUMBER = {
    ".": re.compile(r"(\d+|\d{1,3}(,\d\d\d?)*,\d{3})?(\.\d*)?([eE][-+]?\d{1,2})?"),
    ",": re.compile(r"(\d+|\d{1,3}(\.\d{3})+)?(,\d*)?([eE][-+]?\d{1,2})?"),
}


@dataclass(frozen=True)
class Table:
    delimiter: str
    columns: list[str]  # see `key`
    rows: list[tuple[int, list[str]]]  # with their line numbers


def key(heading: str) -> str:
    """A heading without its case, spaces and punctuation."""
    return re.sub(r"[^a-z0-9]", "", heading.lower().replace("µ", "u").replace("μ", "u"))


def read_table(text: str, needed: set[str], name: str) -> Table | None:
    """The table under the first line that has these headings, if there is one."""
    lines = io.StringIO(text, newline="")
    for skipped in range(_TITLE_LINES):
        line = lines.readline()
        for delimiter in _DELIMITERS:
            columns = [key(heading) for heading in line.split(delimiter)]
            if needed <= set(columns):
                reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
                try:
                    rows = [(skipped + 1 + reader.line_num, [cell.strip() for cell in row]) for row in reader]
                except csv.Error as error:
                    at = skipped + 1 + reader.line_num
                    raise RooflightError(f"{name} is damaged at line {at}: {error}. Export it again.") from error
                filled = [row for row in rows if any(row[1]) and not needed <= set(map(key, row[1][:12]))]
                return Table(delimiter, columns, filled)
    return None


def decimal_mark(cells: list[str], delimiter: str) -> str | None:
    """The one that the unambiguous cells agree on. Without any, a comma-separated file has points."""
    marks = set()
    for cell in map(_plain, cells):
        fitting = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
        if len(fitting) == 1:
            marks.add(fitting[0])
    if marks:
        return marks.pop() if len(marks) == 1 else None
    return "." if delimiter == "," and not any("," in cell for cell in cells) else None


def number(cell: str, mark: str | None) -> float:
    """Raises ValueError with the rest of a sentence about the cell."""
    plain = _plain(cell)
    if mark is None and _EITHER.fullmatch(plain):
        whole, fraction = re.split("[.,]", plain)
        raise ValueError(f"is ambiguous: it may mean {whole}.{fraction} or {whole}{fraction}")
    for each in mark or ".,":
        if _NUMBER[each].fullmatch(plain) and re.match(r"[.,]?\d", plain):
            return float(plain.replace("," if each == "." else ".", "").replace(",", "."))
    raise ValueError("is not a duration")


def _plain(cell: str) -> str:
    return _SPACES.sub("", cell.strip("=\"'+"))
