"""The short forms of a verdict, for tables."""

from rooflight import units
from rooflight.analysis.results import Category, Group

SHORT_NAMES: dict[Category, str] = {
    "bandwidth": "bandwidth",
    "compute": "compute",
    "slow": "slow kernel",
    "overhead": "overhead",
    "unknown": "unknown",
}
_MIN_SPLIT_SHARE = 0.05


def evidence(group: Group) -> str:
    return "" if group.verdict.bound == "unknown" else group.verdict.evidence


def verdict_label(group: Group) -> str:
    """Returns the verdict with its evidence: "slow kernel (measured)"."""
    name = SHORT_NAMES[group.verdict.category]
    return f"{name} ({evidence(group)})" if evidence(group) else name


def time_split(group: Group) -> str:
    """Returns how the members' time divides between the verdicts, or nothing if one verdict has nearly all of it."""
    total_ms = sum(group.time_by_category.values())
    parts = sorted(group.time_by_category.items(), key=lambda part: -part[1])
    large = [(category, ms) for category, ms in parts if ms >= _MIN_SPLIT_SHARE * total_ms]
    shown = [f"{units.percent(ms / total_ms)} {SHORT_NAMES[category]}" for category, ms in large]
    return ", ".join(shown) if len(shown) > 1 else ""
