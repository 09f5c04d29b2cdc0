"""Lays out a document as GitHub's Markdown, for a pull request or an issue. Text from a model stays text."""

import re
from collections.abc import Iterator, Sequence

from rooflight.reporting.export.document import Document, Section
from rooflight.reporting.facts import Row

MAX_ROWS = 60  # A comment on GitHub holds 65,536 characters.
_MARKUP = re.compile(
    r"[\\`*\[\]<>|&~#$]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # An underscore inside a word is plain.
    r"|:(?=\S)(?!\d\d)|(?<=www)\."  # These would make a link or an emoji.
    r"|^[-+](?=[ -]|$)",  # These would start a list or a rule.
    re.IGNORECASE,
)
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
_MENTION = re.compile(r"(@|#(?=\d))")  # GitHub links these even when they are escaped.
_WORD_JOINER = "&#8288;"
_OWN_COMMAND = re.compile(r"\\`(rooflight[a-z -]*)\\`")


def encode(document: Document) -> bytes:
    blocks = [f"## {escape(document.title)}", " · ".join(map(escape, document.chips))]
    blocks += [f"**{escape(headline)}**" for headline in document.headlines]
    blocks += [f"> **Warning:** {escape(str(warning))}" for warning in document.warnings]
    for section in document.sections:
        if not section.is_empty and not section.draw:
            blocks += _blocks(section)
    return ("\n\n".join(filter(None, blocks)) + "\n").encode(errors="replace")


def escape(text: str) -> str:
    """Returns Markdown that shows the text as it is, on one line."""
    escaped = _MARKUP.sub(lambda found: f"\\{found[0]}", " ".join(text.split()))
    escaped = _LIST_NUMBER.sub(r"\1\\\2", escaped)
    return _OWN_COMMAND.sub(r"`\1`", _MENTION.sub(rf"\1{_WORD_JOINER}", escaped))


def _blocks(section: Section) -> Iterator[str]:
    if section.title:
        yield f"### {escape(section.title)}"
    yield from map(escape, section.notes)
    pairs = {tile.name: f"{tile.figure} ({tile.note})" if tile.note else tile.figure for tile in section.tiles}
    yield "\n".join(f"- {escape(name)}: {escape(text)}" for name, text in (pairs | (section.facts or {})).items())
    if section.rows:
        yield _table(section.rows[:MAX_ROWS])
    if len(section.rows) > MAX_ROWS:
        yield f"And {len(section.rows) - MAX_ROWS:,} more, which the HTML report lists."
    if section.code:
        longest_run = max(map(len, re.findall("`+", section.code)), default=0)
        fence = "`" * max(3, longest_run + 1)
        yield f"{fence}\n{section.code.rstrip()}\n{fence}"


def _table(rows: Sequence[Row]) -> str:
    lines = [list(map(escape, rows[0])), ["---"] * len(rows[0]), *(list(map(escape, row.values())) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
