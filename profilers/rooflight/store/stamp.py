"""Tells cheaply whether a file is still the one that was read before."""

import zlib
from pathlib import Path

_END_BYTES = 1 << 16


def file_stamp(path: Path) -> str:
    """Returns text that changes when the file is replaced or written to.

    Size and modification time are not enough, as `cp -p`, rsync and reproducible builds keep both. No program can set
    the inode or the change time. Windows has no change time, so both ends of the content count too.
    """
    stat = path.stat()
    with path.open("rb") as file:
        head = file.read(_END_BYTES)
        file.seek(max(0, stat.st_size - _END_BYTES))
        ends = zlib.crc32(head + file.read())
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino} {ends}"
