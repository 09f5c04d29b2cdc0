"""Keeps a command going when nobody reads its output any more, as in `rooflight ... | head -1`.

Its files are then still written, and its exit status is still its result.
"""

import errno
import io
import os
import sys
from contextlib import suppress
from typing import Any, TextIO

from rooflight.errors import RooflightError

_READER_GONE = (errno.EPIPE, errno.ECONNRESET, errno.EINVAL)  # Windows reports a closed pipe as EINVAL.


def prepare_streams() -> None:
    """Makes stdout and stderr write UTF-8, and drop their output once their reader has gone."""
    sys.stdout = _Stream(sys.stdout or io.StringIO(), holds_result=True)  # A stream that was closed at start is None.
    sys.stderr = _Stream(sys.stderr or io.StringIO(), holds_result=False)


class _Stream:
    def __init__(self, stream: TextIO, holds_result: bool) -> None:
        if isinstance(stream, io.TextIOWrapper):  # On Windows, a pipe's default encoding cannot hold most names.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        self._stream, self._holds_result = stream, holds_result

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()  # A failure that was left for the interpreter's exit would change the status.
        except OSError as error:
            self._discard_from_now_on()
            if self._holds_result and error.errno not in _READER_GONE:
                raise RooflightError(
                    "cannot-print",
                    "Could not print the result: {cause}. Check where the output is redirected to.",
                    cause=error.strerror or error,
                ) from error
        return len(text)

    def _discard_from_now_on(self) -> None:
        null = os.open(os.devnull, os.O_WRONLY)
        os.dup2(null, self._stream.fileno())
        os.close(null)
        with suppress(OSError):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
