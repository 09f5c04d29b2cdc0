import ctypes

import pytest

from rooflight.execution import machine
from rooflight.execution.machine import CacheInstance, group_by_level

KIB, MIB = 1024, 1024 * 1024


def synthetic_sysfs_folder(kind, level, size, shared_by):
    return {"type": f"{kind}\n", "level": f"{level}\n", "size": f"{size}\n", "shared_cpu_list": f"{shared_by}\n"}


def reach(instances, threads):
    return {each.level: each.reach_bytes(threads) for each in group_by_level(instances)}


def test_linux_counts_a_shared_cache_once_and_skips_instruction_caches():
    folders = []
    for siblings in ("0,2", "1,3", "0,2", "1,3"):  # two cores with two threads each
        folders += [
            synthetic_sysfs_folder("Data", 1, "48K", siblings),
            synthetic_sysfs_folder("Instruction", 1, "64K", siblings),
            synthetic_sysfs_folder("Unified", 2, "1280K", siblings),
            synthetic_sysfs_folder("Unified", 3, "30M", "0-3"),
        ]
    assert reach(machine.parse_sysfs_caches(folders), None) == {1: 96 * KIB, 2: 2560 * KIB, 3: 30 * MIB}


@pytest.mark.parametrize(
    ("threads", "l1_kib", "l2_kib"),
    [(1, 48, 1280), (8, 8 * 48, 8 * 1280), (9, 8 * 48 + 32, 8 * 1280 + 2048), (None, 640, 14 * 1024)],
)
def test_threads_reach_a_hybrid_intel_cpu_s_performance_cores_first(threads, l1_kib, l2_kib):
    """The layout is a Core i9-12900K's, which Intel lists with 14 MB of L2 and 30 MB of L3."""
    folders = [synthetic_sysfs_folder("Unified", 3, "30M", "0-23")]
    for cpu in range(16, 24):
        cluster = "16-19" if cpu < 20 else "20-23"
        folders += [synthetic_sysfs_folder("Data", 1, "32K", cpu), synthetic_sysfs_folder("Unified", 2, "2M", cluster)]
    for pair in (f"{cpu}-{cpu + 1}" for cpu in range(0, 16, 2)):
        folders += [synthetic_sysfs_folder("Data", 1, "48K", pair), synthetic_sysfs_folder("Unified", 2, "1280K", pair)]
    assert reach(machine.parse_sysfs_caches(folders), threads) == {1: l1_kib * KIB, 2: l2_kib * KIB, 3: 30 * MIB}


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


SYNTHETIC_M1_PRO = """hw.ncpu: 10
hw.perflevel0.physicalcpu: 8
hw.perflevel0.logicalcpu: 8
hw.perflevel0.l1icachesize: 196608
hw.perflevel0.l1dcachesize: 131072
hw.perflevel0.l2cachesize: 12582912
hw.perflevel0.cpusperl2: 4
hw.perflevel0.name: Performance
hw.perflevel1.physicalcpu: 2
hw.perflevel1.logicalcpu: 2
hw.perflevel1.l1dcachesize: 65536
hw.perflevel1.l2cachesize: 4194304
hw.perflevel1.cpusperl2: 2
hw.cachesize: 3616980992 65536 4194304 0 0 0
hw.l2cachesize: 4194304
hw.nperflevels: 2"""


@pytest.mark.parametrize(("threads", "l1_kib", "l2_mib"), [(1, 128, 12), (8, 1024, 24), (None, 1152, 28)])
def test_apple_silicon_has_the_caches_of_each_kind_of_core(threads, l1_kib, l2_mib):
    assert reach(machine.parse_sysctl_caches(SYNTHETIC_M1_PRO), threads) == {1: l1_kib * KIB, 2: l2_mib * MIB}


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
    return bytes(ProcessorInformation(0b1100, relationship, Details(CacheDescriptor(level, 8, 64, size_bytes, kind))))


def test_windows_keeps_only_data_and_unified_caches():
    core, cache = 0, 2
    unified, instruction, data = 0, 1, 2
    entries = [
        synthetic_windows_entry(core, 1, 999, unified),
        synthetic_windows_entry(cache, 1, 32 * KIB, data),
        synthetic_windows_entry(cache, 1, 64 * KIB, instruction),
        synthetic_windows_entry(cache, 3, 96 * MIB, unified),
    ]
    assert machine.parse_windows_caches(b"".join(entries)) == [(1, 32 * KIB, {2, 3}), (3, 96 * MIB, {2, 3})]


@pytest.mark.parametrize(("threads", "mebibytes"), [(1, 2), (3, 6), (16, 8), (None, 8)])
def test_each_thread_reaches_one_cache_and_one_of_no_size_is_left_out(threads, mebibytes):
    instances = [CacheInstance(2, 2 * MIB, frozenset({cpu})) for cpu in range(4)]
    assert reach([*instances, CacheInstance(3, 0, frozenset(range(4)))], threads) == {2: mebibytes * MIB}


def test_caches_that_cannot_be_parsed_are_unknown(monkeypatch):
    folders = [synthetic_sysfs_folder("Data", 1, "unknown", "0")]
    monkeypatch.setattr(machine, "_read_cache_instances", lambda: machine.parse_sysfs_caches(folders))
    assert machine.data_caches.__wrapped__() == ()
