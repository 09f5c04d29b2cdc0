"""Marks temporary files with the process that made them, so that those of a killed process can be removed.

A home or an output folder may be shared between hosts, and a process id means something only on its own host.
"""

import hashlib
import os
import platform
import re
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from rooflight import limits

_TAG = re.compile(r"(?P<host>[0-9a-f]{8})\.(?P<pid>\d{1,9})-")


def owner_tag() -> str:
    """Returns the text to put in the name of a temporary file or folder of this process."""
    return f"{_host()}.{os.getpid()}-"


def owner_pid(path: Path) -> int | None:
    """Returns the id of the process whose tag is in the name, or None if that process is on another host."""
    tag = _TAG.search(path.name)
    return int(tag["pid"]) if tag and tag["host"] == _host() else None


def is_abandoned(path: Path) -> bool:
    """Tells whether the owner has ended. Another host's processes cannot be seen, so there the age decides."""
    if (pid := owner_pid(path)) is not None:
        return not psutil.pid_exists(pid)
    try:
        return time.time() - path.stat().st_mtime > limits.OTHER_HOSTS_FILES_S
    except OSError:  # Its owner has just removed it.
        return False


@cache
def _host() -> str:
    name = platform.node()
    if sys.platform == "linux":  # Cloned machines share a name, and containers with their own process ids may too.
        with suppress(OSError):
            name += str(Path("/proc/self/ns/pid").readlink())
            name += Path("/proc/sys/kernel/random/boot_id").read_text()
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
