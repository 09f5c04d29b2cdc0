"""The types that the operations take and return, for a front end's annotations."""

from rooflight.analysis.advice.finding import Finding
from rooflight.analysis.groups import Grouping
from rooflight.analysis.results import Analysis, Group, KernelResult, PatternResult
from rooflight.backends.survey import ProviderStatus
from rooflight.execution.control import Control
from rooflight.experiments.compare.results import Cell, Comparison, Sweep
from rooflight.experiments.confirm.results import Confirmation
from rooflight.experiments.fix.results import FixReport
from rooflight.experiments.generate.results import Generation
from rooflight.experiments.throughput.results import Throughput
from rooflight.store.history import Entry
from rooflight.store.results import ResultEntry

__all__ = [
    "Analysis",
    "Cell",
    "Comparison",
    "Confirmation",
    "Control",
    "Entry",
    "Finding",
    "FixReport",
    "Generation",
    "Group",
    "Grouping",
    "KernelResult",
    "PatternResult",
    "ProviderStatus",
    "ResultEntry",
    "Sweep",
    "Throughput",
]
