"""Takes paths and the names of the user and the host out of text that is meant for a bug report."""

import getpass
import os
import platform
import re
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from rooflight.store.home import home

_SEPARATOR = r"[/\\]+"  # Messages often show a Windows path with each backslash doubled.
_NAME = r"""[^\s/\\'"`<>|*?:;,]+"""
# A folder's name may have spaces, which shows only when another separator follows it.
_REST_OF_PATH = rf"(?:{_SEPARATOR}(?:{_NAME}(?: {_NAME}){{0,3}}(?=[/\\]))?(?:{_NAME})?)*"
_ROOT = r"(?<![\w.)>/\\])(?:[A-Za-z]:|~|\.\.?)?(?=[/\\]+[^\s/\\])"
_LIBRARY = re.compile(r"[\w.+-]+\.(?:dll|dylib|pyd|so(?:\.\d+)*)(?=[.)\]]*$)", re.IGNORECASE)


def redact(text: str, given_paths: Iterable[str] = ()) -> str:
    """Returns the text with <path>, <user> and <host> in their places. A shared library keeps its file's name.

    `given_paths` are any that the user named. Like this machine's own folders, they go whole, whatever is in them.
    """
    known = sorted({*given_paths, *_own_folders()}, key=len, reverse=True)
    starts = [_spellings(path) for path in known if len(re.findall(_SEPARATOR, path.rstrip("/\\"))) > 1]
    text = re.sub(f"(?:{'|'.join([*starts, _ROOT])}){_REST_OF_PATH}", _without_folders, text, flags=re.IGNORECASE)
    for name, placeholder in sorted(_own_names().items(), key=lambda item: -len(item[0])):
        text = re.sub(rf"(?<![^\W_]|<){re.escape(name)}(?![^\W_])", placeholder, text, flags=re.IGNORECASE)
    return text


def _spellings(path: str) -> str:
    return _SEPARATOR.join(map(re.escape, re.split(_SEPARATOR, path.rstrip("/\\")))) + f"(?:{_NAME})?"


def _without_folders(path: re.Match[str]) -> str:
    library = _LIBRARY.search(path[0])
    punctuation = path[0][len(path[0].rstrip(".)]")) :]
    return f"<path>/{library[0]}{punctuation}" if library else f"<path>{punctuation}"


def _own_folders() -> list[str]:
    folders = [str(home()), tempfile.gettempdir(), sys.prefix]
    with suppress(OSError, RuntimeError):
        folders += [str(Path.home()), str(Path.cwd())]
    return folders


def _own_names() -> dict[str, str]:
    hosts = [platform.node(), platform.node().partition(".")[0], os.environ.get("USERDOMAIN", "")]
    users = []
    with suppress(OSError, KeyError, ImportError, RuntimeError):  # A container's user may have no name.
        users.append(getpass.getuser())
        users.append(Path.home().name)
    names = dict.fromkeys(hosts, "<host>") | dict.fromkeys(users, "<user>")
    return {name: placeholder for name, placeholder in names.items() if len(name) > 1}
