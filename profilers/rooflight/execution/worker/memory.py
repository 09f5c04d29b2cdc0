"""The memory that a worker has used."""

import ctypes
import os
import sys
from contextlib import suppress
from pathlib import Path


def peak_memory_bytes() -> int:
    """The most memory that this process has held so far. 0 if the system does not say; the parent samples it too."""
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if sys.platform == "win32":
        return _windows_counter(1)
    return _linux_status(b"VmHWM:")  # getrusage would count the parent's peak


def resident_bytes() -> int:
    """The memory that this process holds now. 0 if the system does not say."""
    if sys.platform == "darwin":
        task_info, words = 4, (ctypes.c_uint64 * 12)()  # PROC_PIDTASKINFO, whose second word is pti_resident_size
        ctypes.CDLL(None).proc_pidinfo(os.getpid(), task_info, ctypes.c_uint64(0), words, ctypes.sizeof(words))
        return int(words[1])
    if sys.platform == "win32":
        return _windows_counter(2)
    return _linux_status(b"VmRSS:")


if sys.platform == "win32":

    def _windows_counter(word: int) -> int:
        """Reads PROCESS_MEMORY_COUNTERS, where word 1 is PeakWorkingSetSize and word 2 is WorkingSetSize."""
        counters = (ctypes.c_size_t * 9)()
        ctypes.windll.kernel32.K32GetProcessMemoryInfo(ctypes.c_void_p(-1), counters, ctypes.sizeof(counters))
        return int(counters[word])


def _linux_status(field: bytes) -> int:
    with suppress(OSError, IndexError):
        return int(Path("/proc/self/status").read_bytes().split(field)[1].split()[0]) * 1024
    return 0
