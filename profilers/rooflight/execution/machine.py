"""Describes this machine. The `parse_` functions read nothing themselves, so they can be tested on any system."""

import ctypes
import platform
import re
import struct
import subprocess
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import psutil

from rooflight.records.run import Environment

_SYSFS_FILES = ("type", "level", "size", "shared_cpu_list")
# SYSTEM_LOGICAL_PROCESSOR_INFORMATION on 64-bit Windows: CPUs, relationship, and a cache's level, size and type.
_WINDOWS_ENTRY = struct.Struct("<QI4xB3xII4x")
_WINDOWS_RELATION_CACHE = 2
_WINDOWS_INSTRUCTION_CACHE = 1
_MAX_WINDOWS_ENTRIES = 4096


class CacheInstance(NamedTuple):
    """Describes one physical data cache, which one or more CPUs share."""

    level: int
    size_bytes: int
    cpus: frozenset[int]


class Cache(NamedTuple):
    """Describes all the data caches of one level."""

    level: int
    added_bytes: tuple[int, ...]  # what each further thread brings within reach, on the fastest core that is free

    def reach_bytes(self, threads: int | None) -> int:
        """Returns how much of this cache level the given number of threads can use."""
        return sum(self.added_bytes[: threads or None])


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
    except (OSError, ValueError, KeyError, subprocess.SubprocessError):
        return ()


def group_by_level(instances: Iterable[CacheInstance]) -> tuple[Cache, ...]:
    """Orders each level's caches as threads reach them.

    A system fills a hybrid CPU's performance cores first. They are those with the largest L1; their L2 may be the
    smaller one, as on Alder Lake.
    """
    caches = sorted((each for each in instances if each.size_bytes), key=lambda each: -each.size_bytes)
    levels = sorted({each.level for each in caches})
    cores = [each for each in caches if each.level == levels[0]]
    kinds = [list(kind) for _, kind in groupby(cores, key=lambda core: core.size_bytes)]
    return tuple(Cache(level, _added_bytes([c for c in caches if c.level == level], kinds)) for level in levels)


def _added_bytes(caches: list[CacheInstance], kinds: list[list[CacheInstance]]) -> tuple[int, ...]:
    """Threads on one kind of core spread over its caches, and add nothing once they have reached them all."""
    added: list[int] = []
    for cores in kinds:
        cpus = {cpu for core in cores for cpu in core.cpus}
        reached = [each.size_bytes for each in caches if each.cpus & cpus]
        added += reached + [0] * (len(cores) - len(reached))
        caches = [each for each in caches if not each.cpus & cpus]
    return tuple(added)


def parse_cpuinfo_name(cpuinfo: str) -> str | None:
    """Returns the model name in the text of /proc/cpuinfo. Most Arm systems list none."""
    names = (line.partition(":")[2].strip() for line in cpuinfo.splitlines() if line.startswith("model name"))
    return next(names, None)


def parse_sysfs_caches(folders: Iterable[Mapping[str, str]]) -> list[CacheInstance]:
    """Parses the files in Linux's cpu*/cache/index* folders, where each CPU lists a shared cache again."""
    instances = set()
    for files in folders:
        kind, level, size, shared_by = (files[name].strip() for name in _SYSFS_FILES)
        if kind != "Instruction":
            unit_bytes = 1024**2 if size.endswith("M") else 1024
            instances.add(CacheInstance(int(level), int(size.rstrip("KM")) * unit_bytes, _parse_cpu_list(shared_by)))
    return list(instances)


def _parse_cpu_list(text: str) -> frozenset[int]:
    """Parses a list such as "0-3,8"."""
    spans = [span.split("-") for span in text.split(",") if span]
    return frozenset(cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1))


def parse_sysctl_caches(listing: str) -> list[CacheInstance]:
    """Parses macOS's `sysctl hw`. It reads each kind of core, as hw.l2cachesize and its like describe the slowest."""
    values = {name: int(value) for name, value in re.findall(r"^hw\.([\w.]+): (\d+)$", listing, re.MULTILINE)}
    instances: list[CacheInstance] = []
    first_cpu = 0
    for kind in range(values.get("nperflevels", 0)):
        own = {name.partition(".")[2]: value for name, value in values.items() if name.startswith(f"perflevel{kind}.")}
        cpus = range(first_cpu, first_cpu + own["logicalcpu"])
        first_cpu = cpus.stop
        levels = {1: (own["l1dcachesize"], own["logicalcpu"] // own["physicalcpu"])}
        levels |= {n: (own[f"l{n}cachesize"], own[f"cpusperl{n}"]) for n in (2, 3) if own.get(f"cpusperl{n}")}
        for level, (size_bytes, shared_by) in levels.items():
            starts = range(0, len(cpus), shared_by)
            instances += [CacheInstance(level, size_bytes, frozenset(cpus[at : at + shared_by])) for at in starts]
    return instances


def parse_windows_caches(entries: bytes) -> list[CacheInstance]:
    """Parses the array that GetLogicalProcessorInformation fills."""
    return [
        CacheInstance(level, size_bytes, frozenset(cpu for cpu in range(mask.bit_length()) if mask >> cpu & 1))
        for mask, relationship, level, size_bytes, kind in _WINDOWS_ENTRY.iter_unpack(entries)
        if relationship == _WINDOWS_RELATION_CACHE and kind != _WINDOWS_INSTRUCTION_CACHE
    ]


def _read_cpu_name() -> str | None:
    if sys.platform == "win32":
        import winreg

        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"HARDWARE\DESCRIPTION\System\CentralProcessor\0") as key:
            return str(winreg.QueryValueEx(key, "ProcessorNameString")[0]).strip()
    if platform.system() == "Darwin":
        return _sysctl("-n", "machdep.cpu.brand_string")
    return parse_cpuinfo_name(Path("/proc/cpuinfo").read_text(encoding="utf-8"))


def _read_cache_instances() -> list[CacheInstance]:
    if sys.platform == "win32":
        length = ctypes.c_ulong(_WINDOWS_ENTRY.size * _MAX_WINDOWS_ENTRIES)
        buffer = ctypes.create_string_buffer(length.value)
        if not ctypes.windll.kernel32.GetLogicalProcessorInformation(buffer, ctypes.byref(length)):
            raise ctypes.WinError()
        return parse_windows_caches(buffer.raw[: length.value])
    if platform.system() == "Darwin":
        return parse_sysctl_caches(_sysctl("hw"))
    folders = Path("/sys/devices/system/cpu").glob("cpu[0-9]*/cache/index*")
    return parse_sysfs_caches(
        {name: (folder / name).read_text(encoding="ascii") for name in _SYSFS_FILES} for folder in folders
    )


def _sysctl(*arguments: str) -> str:
    return subprocess.run(["/usr/sbin/sysctl", *arguments], capture_output=True, text=True, check=True).stdout.strip()
