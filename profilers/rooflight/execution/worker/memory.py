"""The memory that a worker has used."""

import ctypes
import sys
from contextlib import suppress
from pathlib import Path


def peak_memory_bytes() -> int:
    """The most memory that this process has held so far. 0 if the system does not say; the parent samples it too."""
    if sys.platform == "win32":
        counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS, whose second word is PeakWorkingSetSize
        ctypes.windll.kernel32.K32GetProcessMemoryInfo(ctypes.c_void_p(-1), counters, ctypes.sizeof(counters))
        return int(counters[1])
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with suppress(OSError, IndexError):  # on Linux, getrusage would count the parent's peak
        return int(Path("/proc/self/status").read_bytes().split(b"VmHWM:")[1].split()[0]) * 1024
    return 0
