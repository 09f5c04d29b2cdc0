import ctypes

import pytest

from rooflight.execution import machine
from rooflight.execution.machine import Cache, CacheInstance, group_by_level

KIB, MIB = 1024, 1024 * 1024


def synthetic_sysfs_folder(kind, level, size, shared_by):
    return {"type": f"{kind}\n", "level": f"{level}\n", "size": f"{size}\n", "shared_cpu_list": f"{shared_by}\n"}


def test_linux_counts_a_shared_cache_once_and_skips_instruction_caches():
    folders = []
    for siblings in ("0,2", "1,3", "0,2", "1,3"):  # two cores with two threads each
        folders += [
            synthetic_sysfs_folder("Data", 1, "48K", siblings),
            synthetic_sysfs_folder("Instruction", 1, "64K", siblings),
            synthetic_sysfs_folder("Unified", 2, "1280K", siblings),
            synthetic_sysfs_folder("Unified", 3, "30M", "0-3"),
        ]
    assert group_by_level(machine.parse_sysfs_caches(folders)) == (
        Cache(1, 48 * KIB, 2),
        Cache(2, 1280 * KIB, 2),
        Cache(3, 30 * MIB, 1),
    )


@pytest.mark.parametrize(
    ("synthetic_cpuinfo", "name"),
    [
        (
            "processor\t: 0\nmodel\t\t: 85\nmodel name\t: Acme 9: Pro @ 2.5GHz \nmodel name\t: B\n",
            "Acme 9: Pro @ 2.5GHz",
        ),
        ("processor\t: 0\nBogoMIPS\t: 50.00\nCPU part\t: 0xd0c\n", None),
        ("", None),
    ],
)
def test_the_cpu_name_is_the_first_model_name(synthetic_cpuinfo, name):
    assert machine.parse_cpuinfo_name(synthetic_cpuinfo) == name


@pytest.mark.parametrize(
    ("synthetic_cachesize", "synthetic_cacheconfig", "cpus", "expected"),
    [
        (
            "17179869184 32768 262144 12582912 0 0",
            "12 2 2 16 0 0",
            12,
            (Cache(1, 32 * KIB, 6), Cache(2, 256 * KIB, 6), Cache(3, 12 * MIB, 1)),
        ),
        ("3616980992 65536 4194304 0 0 0", "8 1 4 0 0 0", 8, (Cache(1, 64 * KIB, 8), Cache(2, 4 * MIB, 2))),
    ],
    ids=["three levels", "no L3"],
)
def test_macos_skips_memory_and_divides_the_cpus_among_the_caches(
    synthetic_cachesize, synthetic_cacheconfig, cpus, expected
):
    assert group_by_level(machine.parse_sysctl_caches(synthetic_cachesize, synthetic_cacheconfig, cpus)) == expected


# These follow the declarations in winnt.h, so that ctypes works out the padding independently of the parser.
class CacheDescriptor(ctypes.Structure):
    _fields_ = (
        ("Level", ctypes.c_uint8),
        ("Associativity", ctypes.c_uint8),
        ("LineSize", ctypes.c_uint16),
        ("Size", ctypes.c_uint32),
        ("Type", ctypes.c_int32),
    )


class Details(ctypes.Union):
    _fields_ = (("Cache", CacheDescriptor), ("Reserved", ctypes.c_uint64 * 2))


class ProcessorInformation(ctypes.Structure):
    _fields_ = (("ProcessorMask", ctypes.c_uint64), ("Relationship", ctypes.c_int32), ("Details", Details))


def synthetic_windows_entry(relationship, level, size_bytes, kind):
    return bytes(ProcessorInformation(0b11, relationship, Details(CacheDescriptor(level, 8, 64, size_bytes, kind))))


def test_windows_keeps_only_data_and_unified_caches():
    core, cache = 0, 2
    unified, instruction, data = 0, 1, 2
    entries = [
        synthetic_windows_entry(core, 1, 999, unified),
        synthetic_windows_entry(cache, 1, 32 * KIB, data),
        synthetic_windows_entry(cache, 1, 64 * KIB, instruction),
        synthetic_windows_entry(cache, 3, 96 * MIB, unified),
    ]
    assert machine.parse_windows_caches(b"".join(entries)) == [(1, 32 * KIB), (3, 96 * MIB)]


def test_levels_are_sorted_and_take_their_largest_size():
    instances = [CacheInstance(2, MIB), CacheInstance(3, 0), CacheInstance(2, 2 * MIB), CacheInstance(1, KIB)]
    assert group_by_level(instances) == (Cache(1, KIB, 1), Cache(2, 2 * MIB, 2))


@pytest.mark.parametrize(("threads", "mebibytes"), [(1, 2), (3, 6), (16, 8), (None, 8)])
def test_each_thread_reaches_one_cache(threads, mebibytes):
    assert Cache(2, 2 * MIB, 4).reach_bytes(threads) == mebibytes * MIB


def test_caches_that_cannot_be_parsed_are_unknown(monkeypatch):
    folders = [synthetic_sysfs_folder("Data", 1, "unknown", "0")]
    monkeypatch.setattr(machine, "_read_cache_instances", lambda: machine.parse_sysfs_caches(folders))
    assert machine.data_caches.__wrapped__() == ()
