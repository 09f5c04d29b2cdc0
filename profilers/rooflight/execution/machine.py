"""Facts about this machine."""

import ctypes
import platform
import struct
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import psutil

from rooflight.records.run import Environment


class Cache(NamedTuple):
    level: int
    size_bytes: int  # of one instance
    instances: int

    def reach_bytes(self, threads: int | None) -> int:
        """How much of this level so many threads can use."""
        return self.size_bytes * min(self.instances, threads or self.instances)


def environment() -> Environment:
    memory_bytes = psutil.virtual_memory().total
    system = f"{platform.system()} {platform.release()} {platform.machine()}"
    cores = psutil.cpu_count(logical=False)
    return Environment(system, cpu_name(), cores, memory_bytes, platform.python_version(), version("rooflight"))


@cache
def cpu_name() -> str:
    with suppress(OSError, StopIteration, subprocess.SubprocessError):
        if sys.platform == "win32":
            import winreg

            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"HARDWARE\DESCRIPTION\System\CentralProcessor\0") as key:
                return str(winreg.QueryValueEx(key, "ProcessorNameString")[0]).strip()
        if platform.system() == "Darwin":
            return _sysctl("machdep.cpu.brand_string")
        lines = Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines()
        return next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return platform.processor() or platform.machine()


@cache
def data_caches() -> tuple[Cache, ...]:
    """Nearest first. None at all if the system does not tell."""
    read = {"Linux": _linux_caches, "Darwin": _mac_caches, "Windows": _windows_caches}.get(platform.system(), list)
    try:
        instances = read()
    except (OSError, ValueError, subprocess.SubprocessError):
        return ()
    counts = Counter(level for level, size_bytes in instances if size_bytes)
    return tuple(Cache(level, max(s for at, s in instances if at == level), counts[level]) for level in sorted(counts))


def _linux_caches() -> list[tuple[int, int]]:
    """The level and size of each cache instance, as for the other systems."""
    found = {}
    for folder in Path("/sys/devices/system/cpu").glob("cpu[0-9]*/cache/index*"):
        kind, level, size, sharers = (
            (folder / name).read_text(encoding="ascii").strip() for name in ("type", "level", "size", "shared_cpu_list")
        )
        if kind != "Instruction":
            found[level, sharers] = int(level), int(size.rstrip("KM")) << (20 if size.endswith("M") else 10)
    return list(found.values())


def _mac_caches() -> list[tuple[int, int]]:
    sizes, sharers = (list(map(int, _sysctl(name).split()))[1:4] for name in ("hw.cachesize", "hw.cacheconfig"))
    cpus = psutil.cpu_count() or 1
    levels = enumerate(zip(sizes, sharers, strict=False), start=1)
    return [(level, size) for level, (size, sharing) in levels if sharing for _ in range(max(1, cpus // sharing))]


def _windows_caches() -> list[tuple[int, int]]:
    found: list[tuple[int, int]] = []
    if sys.platform == "win32":
        entry, relation_cache, instruction_cache = struct.Struct("<8xI4xB3xII4x"), 2, 1
        length = ctypes.c_ulong(entry.size * 4096)
        buffer = ctypes.create_string_buffer(length.value)
        if ctypes.windll.kernel32.GetLogicalProcessorInformation(buffer, ctypes.byref(length)):
            for relation, level, size, kind in entry.iter_unpack(buffer.raw[: length.value]):
                if relation == relation_cache and kind != instruction_cache:
                    found.append((level, size))
    return found


def _sysctl(name: str) -> str:
    return subprocess.run(["/usr/sbin/sysctl", "-n", name], capture_output=True, text=True, check=True).stdout.strip()
