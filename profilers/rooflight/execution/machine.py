"""Describes this machine. The `parse_` functions read nothing themselves, so they can be tested on any system."""

import ctypes
import platform
import struct
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import psutil

from rooflight.records.run import Environment

_SYSFS_FILES = ("type", "level", "size", "shared_cpu_list")
# This is SYSTEM_LOGICAL_PROCESSOR_INFORMATION on 64-bit Windows: its relationship, and a cache's level, size and type.
_WINDOWS_ENTRY = struct.Struct("<8xI4xB3xII4x")
_WINDOWS_RELATION_CACHE = 2
_WINDOWS_INSTRUCTION_CACHE = 1
_MAX_WINDOWS_ENTRIES = 4096


class CacheInstance(NamedTuple):
    """Describes one physical data cache, which one or more CPUs share."""

    level: int
    size_bytes: int


class Cache(NamedTuple):
    """Describes all the data caches of one level."""

    level: int
    size_bytes: int  # of one instance
    instances: int

    def reach_bytes(self, threads: int | None) -> int:
        """Returns how much of this cache level the given number of threads can use."""
        return self.size_bytes * min(self.instances, threads or self.instances)


def environment() -> Environment:
    memory_bytes = psutil.virtual_memory().total
    system = f"{platform.system()} {platform.release()} {platform.machine()}"
    cores = psutil.cpu_count(logical=False)
    return Environment(system, cpu_name(), cores, memory_bytes, platform.python_version(), version("rooflight"))


@cache
def cpu_name() -> str:
    """Returns the CPU's model name, or its architecture if the system gives no name."""
    with suppress(OSError, subprocess.SubprocessError):
        if name := _read_cpu_name():
            return name
    return platform.processor() or platform.machine()


@cache
def data_caches() -> tuple[Cache, ...]:
    """Returns the data caches from L1 outwards, or () if the system does not report them."""
    try:
        return group_by_level(_read_cache_instances())
    except (OSError, ValueError, subprocess.SubprocessError):
        return ()


def group_by_level(instances: Iterable[CacheInstance]) -> tuple[Cache, ...]:
    """Counts the caches of each level. Where they differ in size, as on a hybrid CPU, the largest size is taken."""
    sizes_by_level: dict[int, list[int]] = defaultdict(list)
    for level, size_bytes in instances:
        if size_bytes:
            sizes_by_level[level].append(size_bytes)
    return tuple(Cache(level, max(sizes), len(sizes)) for level, sizes in sorted(sizes_by_level.items()))


def parse_cpuinfo_name(cpuinfo: str) -> str | None:
    """Returns the model name in the text of /proc/cpuinfo. Most Arm systems list none."""
    names = (line.partition(":")[2].strip() for line in cpuinfo.splitlines() if line.startswith("model name"))
    return next(names, None)


def parse_sysfs_caches(folders: Iterable[Mapping[str, str]]) -> list[CacheInstance]:
    """Parses the files in Linux's cpu*/cache/index* folders, where each CPU lists a shared cache again."""
    instances = {}
    for files in folders:
        kind, level, size, shared_by = (files[name].strip() for name in _SYSFS_FILES)
        if kind != "Instruction":
            unit_bytes = 1024**2 if size.endswith("M") else 1024
            instances[level, shared_by] = CacheInstance(int(level), int(size.rstrip("KM")) * unit_bytes)
    return list(instances.values())


def parse_sysctl_caches(cachesize: str, cacheconfig: str, logical_cpus: int) -> list[CacheInstance]:
    """Parses macOS's hw.cachesize and hw.cacheconfig, which list sizes and CPUs per cache: memory, L1, L2, L3."""
    instances = []
    levels = zip(cachesize.split()[1:4], cacheconfig.split()[1:4], strict=False)
    for level, (size_bytes, cpus_per_cache) in enumerate(levels, start=1):
        if int(cpus_per_cache):
            count = max(1, logical_cpus // int(cpus_per_cache))
            instances += [CacheInstance(level, int(size_bytes))] * count
    return instances


def parse_windows_caches(entries: bytes) -> list[CacheInstance]:
    """Parses the array that GetLogicalProcessorInformation fills."""
    return [
        CacheInstance(level, size_bytes)
        for relationship, level, size_bytes, kind in _WINDOWS_ENTRY.iter_unpack(entries)
        if relationship == _WINDOWS_RELATION_CACHE and kind != _WINDOWS_INSTRUCTION_CACHE
    ]


def _read_cpu_name() -> str | None:
    if sys.platform == "win32":
        import winreg

        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"HARDWARE\DESCRIPTION\System\CentralProcessor\0") as key:
            return str(winreg.QueryValueEx(key, "ProcessorNameString")[0]).strip()
    if platform.system() == "Darwin":
        return _sysctl("machdep.cpu.brand_string")
    return parse_cpuinfo_name(Path("/proc/cpuinfo").read_text(encoding="utf-8"))


def _read_cache_instances() -> list[CacheInstance]:
    if sys.platform == "win32":
        length = ctypes.c_ulong(_WINDOWS_ENTRY.size * _MAX_WINDOWS_ENTRIES)
        buffer = ctypes.create_string_buffer(length.value)
        if not ctypes.windll.kernel32.GetLogicalProcessorInformation(buffer, ctypes.byref(length)):
            raise ctypes.WinError()
        return parse_windows_caches(buffer.raw[: length.value])
    if platform.system() == "Darwin":
        return parse_sysctl_caches(_sysctl("hw.cachesize"), _sysctl("hw.cacheconfig"), psutil.cpu_count() or 1)
    folders = Path("/sys/devices/system/cpu").glob("cpu[0-9]*/cache/index*")
    return parse_sysfs_caches(
        {name: (folder / name).read_text(encoding="ascii") for name in _SYSFS_FILES} for folder in folders
    )


def _sysctl(name: str) -> str:
    return subprocess.run(["/usr/sbin/sysctl", "-n", name], capture_output=True, text=True, check=True).stdout.strip()
