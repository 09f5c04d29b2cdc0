"""Gets the events out of an ONNX Runtime profile, also from one that is not quite JSON."""

import json
import math
import re

import msgspec

from rooflight.backends.onnxruntime.trace.events import Event
from rooflight.errors import RooflightError

# The list may be wrapped, or follow a line of something else when it was pasted from a log.
_START = re.compile(r'\s*\{.{0,2000}?"traceEvents"\s*:\s*\[|[^{]{0,2000}\[|\s*', re.DOTALL)
_BETWEEN = re.compile(r"[\s,]*")
# Older runtimes write a node's name as it is, with any quotes and backslashes.
_RAW_NAME = re.compile(r'(?<="name" :")(.{0,4000}?)(?=","args" : \{)', re.DOTALL)
_LAST_TOKEN = 32
_LONGEST_US = 1e18


class _Wrapped(msgspec.Struct, rename="camel"):
    trace_events: list[Event]


def read_events(text: str, name: str) -> tuple[list[Event], bool]:
    """The whole events, and whether the file was cut short."""
    try:
        decoded = msgspec.json.decode(text, type=list[Event] | _Wrapped, strict=False)
        events, cut_short = decoded.trace_events if isinstance(decoded, _Wrapped) else decoded, False
    except (msgspec.DecodeError, RecursionError):
        events, cut_short = _salvage(text, name)
    if bad := next((each for each in events if not (0 <= each.dur < _LONGEST_US and math.isfinite(each.ts))), None):
        raise RooflightError(
            f"{name} is damaged: '{bad.name}' starts at {bad.ts} and lasts {bad.dur}. Record it again."
        )
    return events, cut_short


def _salvage(text: str, name: str) -> tuple[list[Event], bool]:
    try:
        try:
            found, cut_short = _one_by_one(text)
        except json.JSONDecodeError:
            found, cut_short = _one_by_one(_RAW_NAME.sub(lambda match: json.dumps(match[0])[1:-1], text))
        return msgspec.json.decode(f"[{','.join(found)}]", type=list[Event], strict=False), cut_short
    except json.JSONDecodeError as error:
        raise RooflightError(f"{name} is damaged at line {error.lineno}: {error.msg}. Copy it again.") from error
    except (ValueError, RecursionError) as error:
        raise RooflightError(
            f"{name} is JSON, but not a list of ONNX Runtime's events ({error}). "
            "Import the file that session.end_profiling() names."
        ) from error


def _one_by_one(text: str) -> tuple[list[str], bool]:
    """Raises for damage anywhere but at the end."""
    decoder = json.JSONDecoder()
    found: list[str] = []
    opening = _START.match(text)
    at = opening.end() if opening else 0
    listed = text[:at].endswith("[")  # or else there is an event on each line
    while (gap := _BETWEEN.match(text, at)) and (start := gap.end()) < len(text):
        if text[start] == "]":
            return found, False
        try:
            at = decoder.raw_decode(text, start)[1]
        except json.JSONDecodeError as error:
            if len(text[error.pos :].strip()) > _LAST_TOKEN and not error.msg.startswith("Unterminated"):
                raise
            return found, True
        found.append(text[start:at])
    return found, listed
