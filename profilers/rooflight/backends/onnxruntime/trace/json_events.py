"""Reads the events in an ONNX Runtime profile, even if it is truncated or not quite valid JSON."""

import json
import math
import re

import msgspec

from rooflight.backends.onnxruntime.trace.events import Event
from rooflight.errors import RooflightError

# The list may be wrapped, or follow a line of something else when it was pasted from a log.
_LIST_START = re.compile(r'\s*\{.{0,2000}?"traceEvents"\s*:\s*\[|[^{]{0,2000}\[|\s*', re.DOTALL)
_SEPARATOR = re.compile(r"[\s,]*")
# Older runtimes write a node's name as it is, with any quotes and backslashes.
_UNESCAPED_NAME = re.compile(r'(?<="name" :")(.{0,4000}?)(?=","args" : \{)', re.DOTALL)
_MAX_TRUNCATED_TOKEN_CHARS = 32
_MAX_DURATION_US = 1e18


class _Wrapped(msgspec.Struct, rename="camel"):
    trace_events: list[Event]


def read_events(text: str, name: str) -> tuple[list[Event], bool]:
    """Returns the complete events, and whether the file was truncated."""
    try:
        decoded = msgspec.json.decode(text, type=list[Event] | _Wrapped, strict=False)
        events, truncated = decoded.trace_events if isinstance(decoded, _Wrapped) else decoded, False
    except (msgspec.DecodeError, RecursionError):
        events, truncated = _read_malformed_json(text, name)
    if bad := next(
        (each for each in events if not (0 <= each.dur < _MAX_DURATION_US and math.isfinite(each.ts))), None
    ):
        raise RooflightError(
            "trace-bad-time",
            "{file} is damaged: '{event}' starts at {start_us} and lasts {duration_us}. Record it again.",
            file=name,
            event=bad.name,
            start_us=str(bad.ts),
            duration_us=str(bad.dur),
        )
    return events, truncated


def _read_malformed_json(text: str, name: str) -> tuple[list[Event], bool]:
    try:
        try:
            found, truncated = _split_objects(text)
        except json.JSONDecodeError:
            found, truncated = _split_objects(_UNESCAPED_NAME.sub(lambda match: json.dumps(match[0])[1:-1], text))
        return msgspec.json.decode(f"[{','.join(found)}]", type=list[Event], strict=False), truncated
    except json.JSONDecodeError as error:
        raise RooflightError(
            "trace-damaged-line",
            "{file} is damaged at line {line}: {cause}. Copy it again.",
            file=name,
            line=error.lineno,
            cause=error.msg,
        ) from error
    except (ValueError, RecursionError) as error:
        raise RooflightError(
            "trace-not-events",
            "{file} is JSON, but not a list of ONNX Runtime's events ({cause}). "
            "Import the file that session.end_profiling() names.",
            file=name,
            cause=error,
        ) from error


def _split_objects(text: str) -> tuple[list[str], bool]:
    """Returns the text of each event, and whether the file was truncated. Damage before the end is an error."""
    decoder = json.JSONDecoder()
    found: list[str] = []
    opening = _LIST_START.match(text)
    position = opening.end() if opening else 0
    in_list = text[:position].endswith("[")  # or else there is an event on each line
    while (gap := _SEPARATOR.match(text, position)) and (start := gap.end()) < len(text):
        if text[start] == "]":
            return found, False
        try:
            position = decoder.raw_decode(text, start)[1]
        except json.JSONDecodeError as error:
            if len(text[error.pos :].strip()) > _MAX_TRUNCATED_TOKEN_CHARS and not error.msg.startswith("Unterminated"):
                raise
            return found, True
        found.append(text[start:position])
    return found, in_list
